namespace Capstan.Tests;

/// <summary>
/// A training run that uses every kind of checkpoint key. It calls only what the first release had, so that any release
/// can write its files; see tests/data/README.md. StoredRun.java is the same run.
/// </summary>
internal sealed class StoredRun : IDisposable
{
    private readonly Sequential _model;
    private readonly Adam _adam = new(0.01) { Schedule = LearningRateSchedule.Exponential(2, 0.5) };
    private readonly RmsProp _rmsProp = new(0.05, 0.9, 0.5, 1e-7, centered: true);
    private readonly Variable _offset = new(0.25f);
    private readonly Variable _steps = new(0);

    public StoredRun()
    {
        var shared = new Gated();
        _model = new Sequential(
            new Embedding(5, 4), new MultiHeadAttention(2, 2), new LayerNormalization(), new Lstm(3), shared,
            new BatchNormalization(0.5, 0.001), shared, new Dense(1));
        _model.Call(Words);
        _model.Variables[0].Trainable = false;
        Checkpoint = new Checkpoint()
            .Add("model", _model)
            .Add("adam", _adam, _model)
            .Add("offset", _offset)
            .Add("rms", _rmsProp, [_offset])
            .Add("steps", _steps);
    }

    public static Tensor Words => Tensor.From([0, 1, 2, 3, 4, 0, 2, 2], [4, 2]);

    public Checkpoint Checkpoint { get; }

    /// <summary>Writes the checkpoints after steps 3 and 4, and then the model.</summary>
    public static void Write(string directory)
    {
        RandomTensors.SetSeed(1);
        using var scope = new TensorScope();
        using var run = new StoredRun();
        for (var step = 1; step <= 4; step++)
        {
            run.Step();
            if (step >= 3)
            {
                run.Checkpoint.Save(Path.Combine(directory, $"step{step}"));
            }
        }

        using var predict = new TracedFunction(x => [run.Predict(x[0])], signature: [new(DataType.Int32, [-1, 2])]);
        using var saved = new SavedModel();
        saved.AddVariables("model", run._model);
        saved.AddFunction("predict", predict);
        saved.Save(Path.Combine(directory, "saved"));
    }

    public Tensor Predict(Tensor words) => _model.Call(words);

    public void Step()
    {
        using var tape = new GradientTape(persistent: true);
        var labels = Tensor.From([1f, -1f, 0.5f, 2f], [4, 1]);
        var loss = Losses.MeanSquaredError(labels, _model.Call(Words, training: true) + _offset);
        _adam.Minimize(tape, loss, _model.TrainableVariables);
        _rmsProp.Minimize(tape, loss, [_offset]);
        _steps.AssignAdd(1);
    }

    public void Dispose()
    {
        _model.Dispose();
        _adam.Dispose();
        _rmsProp.Dispose();
        _offset.Dispose();
        _steps.Dispose();
    }

    private sealed class Gated : Layer
    {
        private readonly Dense _inner;
        private readonly Variable _gain;

        public Gated()
        {
            _inner = AddLayer("inner", new Dense(3, Activation.Tanh));
            _gain = AddVariable("gain", new Variable(Tensor.Ones([3])));
        }

        public override Tensor Call(Operand input, bool training = false) => input + (_inner.Call(input) * _gain);
    }
}
