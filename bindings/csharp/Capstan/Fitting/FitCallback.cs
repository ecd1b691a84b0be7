namespace Capstan;

/// <summary>Code of your own in a fit. It may change the rate, freeze layers, evaluate, or stop the run.</summary>
/// <remarks>Each method runs on the fit's thread, in a scope of its own. What it throws, Fit throws.</remarks>
public abstract class FitCallback
{
    internal bool HearsSteps => ((Action<FitContext>)OnStepEnd).Method.DeclaringType != typeof(FitCallback);

    /// <summary>A callback that only overrides <see cref="OnEpochEnd"/>.</summary>
    public static FitCallback AfterEpoch(Action<FitContext> action) =>
        new EpochAction(action ?? throw new ArgumentNullException(nameof(action)));

    /// <summary>A callback that only overrides <see cref="OnStepEnd"/>.</summary>
    public static FitCallback AfterStep(Action<FitContext> action) =>
        new StepAction(action ?? throw new ArgumentNullException(nameof(action)));

    /// <summary>Runs once the model is built, and before any checkpoint is restored.</summary>
    protected virtual void OnBegin(FitContext context)
    {
    }

    /// <summary>Runs before an epoch's first step.</summary>
    protected virtual void OnEpochBegin(FitContext context)
    {
    }

    /// <summary>Runs after each step. Unless it is overridden, steps make no call.</summary>
    protected virtual void OnStepEnd(FitContext context)
    {
    }

    /// <summary>Runs after an epoch's validation, and before its checkpoint.</summary>
    protected virtual void OnEpochEnd(FitContext context)
    {
    }

    /// <summary>Runs last, after the best weights are restored.</summary>
    protected virtual void OnEnd(FitContext context)
    {
    }

    /// <summary>What each checkpoint is to keep for this callback.</summary>
    protected virtual string SaveState() => "";

    /// <summary>Takes that back, when a run is resumed.</summary>
    protected virtual void RestoreState(string state)
    {
    }

    internal Operand[] Hear(Tensor[] report)
    {
        var context = new FitContext(report);
        Action<FitContext> handler = context.Stage switch
        {
            FitStage.Begin => OnBegin,
            FitStage.EpochBegin => OnEpochBegin,
            FitStage.Training => OnStepEnd,
            FitStage.EpochEnd => OnEpochEnd,
            _ => OnEnd,
        };
        handler(context);
        return [Tensor.Scalar(context.Stops)];
    }

    internal Operand[] Save() => [Tensor.Scalar(SaveState())];

    internal void Restore(Tensor state) => RestoreState(state.ToStrings()[0]);

    private sealed class EpochAction(Action<FitContext> action) : FitCallback
    {
        protected override void OnEpochEnd(FitContext context) => action(context);
    }

    private sealed class StepAction(Action<FitContext> action) : FitCallback
    {
        protected override void OnStepEnd(FitContext context) => action(context);
    }
}
