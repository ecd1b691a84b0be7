namespace Capstan.Tests;

/// <summary>Training steps: traces, failures, losses and resuming. StepTest.java has the same.</summary>
public sealed class StepTests : TestBase
{
    private static Tensor Pair => Tensor.From([2f, 6f], [2, 1]);

    [Fact]
    public void ATracedStepFollowsLaterFreezingClippingAndSchedules()
    {
        using var model = new Sequential(Unit(), Unit());
        using var optimizer = new Sgd(1);
        using var step = Traced(x => Step(model, optimizer, x[0]));
        void Check(float first, float second)
        {
            model.Call(Pair);
            model.Variables.ToList().ForEach(variable => variable.Assign(Tensor.Ones([1, 1])));
            step.Call(Pair);
            Assert.Equal([first, second], model.Variables.Select(variable => variable.ToArray<float>()[0]));
        }

        Check(-7, -7);
        model.Layers[0].Trainable = false;
        Check(1, -7);
        model.Trainable = true;
        Check(-7, -7);
        Assert.Equal(2, step.TraceCount);
        optimizer.Clipping = GradientClipping.ByValue(2);
        Check(-1, -1);
        optimizer.Clipping = GradientClipping.ByValue(4);
        Check(-3, -3);
        Assert.Equal(3, step.TraceCount);
        optimizer.Schedule = LearningRateSchedule.Piecewise([], [0.5]);
        Check(-1, -1);
    }

    [Theory]
    [InlineData(false)]
    [InlineData(true)]
    public void AStepWithABadGradientNamesTheVariableAndChangesNothing(bool traced)
    {
        using var model = new Sequential(new BatchNormalization(), Unit());
        using var optimizer = new Adam();
        using var step = Traced(x => Step(model, optimizer, x[0], x[1]));
        void Run(Tensor x, float factor)
        {
            var before = model.Variables.Select(variable => variable.ToArray<float>()).ToList();
            Action run = traced ? () => step.Call(x, factor) : () => Step(model, optimizer, x, factor);
            Assert.Matches(@"variable \d \('\d/\w+'\)", Assert.Throws<InvalidArgumentException>(run).Message);
            Assert.Equal(before, model.Variables.Select(variable => variable.ToArray<float>()));
        }

        model.Call(Pair);
        Run(Tensor.From([1, float.NaN], [2, 1]), 1);

        // Eagerly, the forward pass is a call of its own, and has moved the statistics before the step begins.
        model.Layers[0].Trainable = traced;
        Run(Pair, float.PositiveInfinity);
        Run(Pair, 1e25f);
        Assert.Equal(0, optimizer.Iterations);
    }

    [Fact]
    public void ClippingByNormShortensAHugeGradient()
    {
        using var w = new Variable(Tensor.Zeros([2]));
        using var optimizer = new Sgd(1) { Clipping = GradientClipping.ByGlobalNorm(5) };
        optimizer.Apply([Tensor.From([3e30f, 4e30f])], [w]);
        Near([-3, -4], w);
    }

    [Fact]
    public void Scenario17SlotsThatACheckpointNeverHadStartFresh()
    {
        using Sequential saved = new(Unit(), Unit()), model = new(Unit(), Unit());
        using Adam first = new(), second = new();
        saved.Layers[0].Trainable = false;
        Step(saved, first, Pair);
        new Checkpoint().Add("model", saved).Add("adam", first, saved).Save(TempPath("head"));

        Step(model, second, Pair * 3);
        var checkpoint = new Checkpoint().Add("model", model).Add("adam", second, model);
        checkpoint.Restore(TempPath("head"));
        checkpoint.Save(TempPath("all"));
        Near([0], Checkpoint.ReadTensor(TempPath("all"), "adam/0/kernel/m"));
        Near([0.8], Checkpoint.ReadTensor(TempPath("all"), "adam/1/kernel/m"));

        using var other = new Sgd(momentum: 0.5);
        var mismatched = new Checkpoint().Add("adam", other, model);
        var error = Assert.Throws<NotFoundException>(() => mismatched.Restore(TempPath("all")));
        Assert.Contains("another optimizer", error.Message);
    }

    [Fact]
    public void AnOptimizerLetsGoOfTheSlotsOfVariablesThatAreGone()
    {
        using var optimizer = new Adam();
        var before = Counters;
        using (new TensorScope())
        {
            using var model = new Dense(100);
            Step(model, optimizer, Pair);
        }

        Assert.Equal(before, Counters);
    }

    [Theory]
    [InlineData(false)]
    [InlineData(true)]
    public void ACustomOptimizerHasSlotsThatAreSavedAndFailsWhole(bool traced)
    {
        using var model = new Sequential(Unit(), Unit());
        using Summing first = new(), second = new();
        using var step = Traced(x => Step(model, first, x[0]));
        Action run = traced ? () => step.Call(Pair) : () => Step(model, first, Pair);
        run();
        Near([0.5], model.Variables[0]);
        new Checkpoint().Add("sums", first, model).Save(TempPath("one"));
        Near([8], Checkpoint.ReadTensor(TempPath("one"), "sums/1/kernel/total"));

        new Checkpoint().Add("sums", second, model).Restore(TempPath("one"));
        second.Refused = "1/kernel";
        Assert.Throws<TimeoutException>(() => Step(model, second, Pair));
        second.Refused = null;
        Step(model, second, Pair);
        Near([-0.25], model.Variables[0]);
        Assert.Equal(2, second.Iterations);
    }

    [Fact]
    public void Scenario20LossesAreByExampleAndTakeWeights()
    {
        var (labels, predictions) = (Tensor.From([1f, 2f, 3f]), Tensor.From([2f, 2f, 5f]));
        Near([1, 0, 4], Losses.MeanSquaredError(labels, predictions, Reduction.None));
        Near(4.3333335, Losses.MeanSquaredError(labels, predictions, weights: Tensor.From([1, 1, 3])));
        var weighted = Losses.SparseCategoricalCrossEntropy(
            Tensor.Zeros([2, 2], DataType.Int32), Tensor.Zeros([2, 2, 2]), Reduction.None, Tensor.From([0f, 1f]));
        Near([0, 0, Math.Log(2), Math.Log(2)], weighted);
        Assert.Throws<InvalidArgumentException>(() => Losses.Huber(labels, predictions, weights: Tensor.Ones([2])));
    }

    [Fact]
    public void ARunWithDropoutAndShufflingResumesBitForBit()
    {
        float[] Run(int epochs, string? from, string to)
        {
            RandomTensors.SetSeed(7);
            using var model = new Sequential(new Dense(8), new Dropout(0.5), new Dense(1));
            using var optimizer = new Adam(0.01);
            var data = RandomTensors.Normal([10, 3]);
            model.Call(data);
            var checkpoint = new Checkpoint().Add("model", model).Add("adam", optimizer, model);
            if (from is not null)
            {
                checkpoint.Restore(TempPath(from));
            }

            for (var epoch = 0; epoch < epochs; epoch++)
            {
                foreach (var batch in Batches.Shuffled([data], 4))
                {
                    Step(model, optimizer, batch[0]);
                }
            }

            checkpoint.Save(TempPath(to));
            return model.Variables[0].ToArray<float>();
        }

        Run(2, null, "half");
        Assert.Equal(Run(4, null, "whole"), Run(2, "half", "resumed"));
    }

    [Theory]
    [InlineData("csharp")]
    [InlineData("java")]
    public void TheFirstReleasesCheckpointsResumeAndItsModelsRun(string writer)
    {
        var directory = ModelPath($"../data/training/{writer}");
        using var run = new StoredRun();
        run.Checkpoint.Restore($"{directory}/step3");
        run.Step();
        run.Checkpoint.Save(TempPath("step4"));
        var keys = Checkpoint.ReadKeys($"{directory}/step4");
        Assert.Equal(["adam/random_state", "rms/random_state"], Checkpoint.ReadKeys(TempPath("step4")).Except(keys));

        // Nothing depends on the keys' bias, so its gradient is rounding noise, which Adam magnifies.
        Assert.All(keys.Where(key => key != "model/1/key/bias"), key => Near(
            Checkpoint.ReadTensor($"{directory}/step4", key).ToArray<double>(),
            Checkpoint.ReadTensor(TempPath("step4"), key),
            tolerance: 1e-4));

        using var saved = SavedModel.Load($"{directory}/saved");
        Near(run.Predict(StoredRun.Words).ToArray<double>(), saved.Call(StoredRun.Words), tolerance: 1e-4);
    }

    [Fact]
    public void ManyLengthsMakeFewTracesOrAtLeastKeepFew()
    {
        using var general = new TracedFunction(x => [x[0].Sum()]);
        using var exact = new TracedFunction(x => [x[0].Sum() + Tensor.Zeros([x[0].Shape[0], 1000]).Sum()]);
        var handles = 0L;
        for (var length = 1; length <= 200; length++)
        {
            using var scope = new TensorScope();
            Near(length, general.Call(Tensor.Ones([length]))[0]);
            Near(length, exact.Call(Tensor.Ones([length]))[0]);
            handles = length == 100 ? Counters.Handles : handles;
            Assert.True(length < 100 || Counters.Handles <= handles);
        }

        Assert.Equal(9, general.TraceCount);
    }

    private static Dense Unit() => new(1, useBias: false, initializer: Initializer.Ones);

    private static TracedFunction Traced(Action<Tensor[]> body) => new(inputs =>
    {
        body(inputs);
        return [];
    });

    private static void Step(Layer model, Optimizer optimizer, Tensor x, Operand? factor = null)
    {
        using var tape = new GradientTape();
        optimizer.Minimize(tape, model.Call(x, training: true).Sum() * (factor ?? 1), model.TrainableVariables);
    }

    /// <summary>Steps by the sum of all gradients so far.</summary>
    private sealed class Summing() : CustomOptimizer(1.0 / 16, "total")
    {
        public string? Refused { get; set; }

        protected override IReadOnlyList<Operand> Update(OptimizerUpdate update)
        {
            var total = update.Name == Refused ? throw new TimeoutException() : update.Slots[0] + update.Gradient;
            return [update.Value - (update.LearningRate * total), total];
        }
    }
}
