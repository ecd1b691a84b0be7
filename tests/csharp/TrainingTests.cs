namespace Capstan.Tests;

/// <summary>
/// The native tests check the formulas against Keras. These check that each argument reaches its place.
/// </summary>
public sealed class TrainingTests : TestBase
{
    [Fact]
    public void LayersMakeVariablesOfTheRightNamesAndShapes()
    {
        static void Check(Layer layer, Tensor input, Shape output, params string[] variables)
        {
            using (layer)
            {
                Assert.Equal(variables.Length == 0, layer.IsBuilt && layer.Variables.Count == 0);
                Assert.Equal(output, layer.Call(input, training: true).Shape);
                Assert.Equal(variables, layer.NamedVariables.Select(named => $"{named.Path}{named.Variable.Shape}"));
            }
        }

        var (images, sequences) = (Tensor.Ones([2, 8, 9, 3]), Tensor.Ones([2, 5, 6]));
        Check(new Dense(4, useBias: false), sequences, [2, 5, 4], "kernel[6,4]");
        Check(
            new Conv2D(5, (3, 2), strides: (1, 3), padding: Padding.Same),
            images,
            [2, 8, 3, 5],
            "kernel[3,2,3,5]",
            "bias[5]");
        Check(new MaxPool2D((2, 3)), images, [2, 4, 3, 3]);
        Check(new AveragePool2D((2, 3), strides: 1), images, [2, 7, 7, 3]);
        Check(new GlobalAveragePool(), images, [2, 3]);
        Check(
            new Sequential(new Flatten(), new ActivationLayer(Activation.Gelu), new Dense(1)),
            images,
            [2, 1],
            "2/kernel[216,1]",
            "2/bias[1]");
        Check(
            new BatchNormalization(), images, images.Shape, "gamma[3]", "beta[3]", "moving_mean[3]",
            "moving_variance[3]");
        Check(new LayerNormalization(), sequences, sequences.Shape, "gamma[6]", "beta[6]");
        Check(new Embedding(10, 4), Tensor.From([1, 2, 3]), [3, 4], "embeddings[10,4]");
        Check(
            new Lstm(3, returnSequences: true),
            sequences,
            [2, 5, 3],
            "kernel[6,12]",
            "recurrent_kernel[3,12]",
            "bias[12]");
    }

    [Fact]
    public void EnumsHaveTheValuesOfTheirNativeNamesakes()
    {
        static void Check<T>(string nativeName, string prefix)
            where T : struct, Enum => Assert.Equal(
                Enum.GetValues(typeof(T).Assembly.GetType($"Capstan.Interop.{nativeName}", throwOnError: true)!)
                    .Cast<Enum>().Select(value => $"{value}"[prefix.Length..].Replace("_", "") + $"{value:D}"),
                Enum.GetValues<T>().Select(value => $"{value}{value:D}".ToUpperInvariant()));

        Check<Optimization>("Capstan_Optimization", "CAPSTAN_OPTIMIZATION_");
        Check<Unconnected>("Capstan_Unconnected", "CAPSTAN_UNCONNECTED_");
        Check<StatusCode>("TF_Code", "TF_");
    }

    [Fact]
    public void TrainingModeReachesInnerLayers()
    {
        using var model = new Sequential(new Dropout(0.5), new BatchNormalization(momentum: 0, epsilon: 1e-9));
        var ones = Tensor.Ones([1000, 1]);
        Near(1, model.Call(ones).Min());
        Near(0, model.Call(ones, training: true).Mean(), tolerance: 1e-4);
        Near([1], model.Variables[3], tolerance: 0.1);
        Assert.Equal(model.Variables.Take(2), model.TrainableVariables);
    }

    [Fact]
    public void SequenceLayersTakeStatesAndMasks()
    {
        var sequence = RandomTensors.Normal([1, 4, 3]);
        using var lstm = new Lstm(2);
        var (_, hidden, cell) = lstm.CallWithState(sequence[.., ..2]);
        Near(lstm.Call(sequence).ToArray<double>(), lstm.CallWithState(sequence[.., 2..], hidden, cell).Output);

        using var attention = new MultiHeadAttention(headCount: 2, headSize: 5);
        var masked = attention.Attend(sequence, mask: Tensor.From([true, true, false, false], [1, 1, 4]));
        Near(masked.ToArray<double>(), attention.Attend(sequence, value: sequence[.., ..2]), tolerance: 1e-5);
        Assert.Equal(Shape.Create(3, 2, 5), attention.Variables[0].Shape);
    }

    [Fact]
    public void AUserLayerListsASharedVariableOnceAndOwnsItsParts()
    {
        var layer = new Tied();
        using (var tape = new GradientTape())
        {
            layer.Call(Tensor.Ones([1, 2]));
            Assert.Equal(["first/kernel", "first/bias", "gain"], layer.NamedVariables.Select(named => named.Path));
            Assert.Equal(tape.WatchedVariables, layer.TrainableVariables);
        }

        var variables = layer.Variables;
        layer.Dispose();
        Assert.Throws<ObjectDisposedException>(() => layer.Variables);
        Assert.All(variables, variable => Assert.Throws<ObjectDisposedException>(variable.Read));
    }

    [Fact]
    public void LossesTakeLabelsFirst()
    {
        var (labels, outputs) = (Tensor.From([0f, 1f], [1, 2]), Tensor.From([0f, 3f], [1, 2]));
        var softplus = Math.Log(1 + Math.Exp(-3));
        Near(2, Losses.MeanSquaredError(labels, outputs));
        Near([1], Losses.MeanAbsoluteError(labels, outputs, Reduction.None));
        Near(0.4375, Losses.Huber(labels, outputs, delta: 0.5));
        Near((Math.Log(2) + softplus) / 2, Losses.BinaryCrossEntropy(labels, outputs));
        Near(softplus, Losses.CategoricalCrossEntropy(labels, outputs));
        Near(softplus, Losses.SparseCategoricalCrossEntropy(Tensor.From([1]), outputs));
    }

    [Fact]
    public void OptimizersTakeTheirSettings()
    {
        static void Check(Optimizer optimizer, double first, double second)
        {
            using var w = new Variable(Tensor.From([10.0, 10.0]));
            using (optimizer)
            {
                optimizer.Apply([Tensor.From([3.0, 4.0])], [w]);
                Assert.Equal(1, optimizer.Iterations);
                Assert.Throws<ArgumentException>(() => optimizer.Apply(Array.Empty<Tensor>(), [w]));
            }

            Near([first, second], w, tolerance: 1e-5);
        }

        Check(new Sgd(1, momentum: 0.5, nesterov: true), 5.5, 4);
        Check(new Sgd { LearningRate = 2 }, 4, 2);
        Check(new Sgd(1) { Clipping = GradientClipping.ByValue(3.5) }, 7, 6.5);
        Check(new Sgd(1) { Clipping = GradientClipping.ByNorm(1) }, 9.4, 9.2);
        Check(new AdamW(1, weightDecay: 0.25), 6.5, 6.5);
        Check(new RmsProp(1, rho: 0.75), 8, 8);
        Assert.Throws<InvalidArgumentException>(() => new Adam(beta1: 2));
    }

    [Fact]
    public void SchedulesScaleTheRate()
    {
        static void Check(LearningRateSchedule schedule, params double[] rates)
        {
            using var w = new Variable(0f);
            using var optimizer = new Sgd(8) { Schedule = schedule };
            foreach (var rate in rates)
            {
                Assert.Equal(rate, optimizer.ScheduledRate, tolerance: 1e-5);
                optimizer.Apply([Tensor.Scalar(1f)], [w]);
            }

            Near(-rates.Sum(), w);
        }

        Check(LearningRateSchedule.Exponential(2, 0.5, staircase: true), 8, 8, 4, 4, 2);
        Check(LearningRateSchedule.Piecewise([1], [1, 0.25]), 8, 8, 2);
        Check(LearningRateSchedule.Cosine(decaySteps: 2, warmupSteps: 4, finalFactor: 0.5), 0, 2, 4, 6, 8, 6, 4, 4);
    }

    [Fact]
    public void ShuffledBatchesCoverEachExampleOnceAndAreFreedInTurn()
    {
        RandomTensors.SetSeed(1);
        var numbers = Tensor.Range(0, 10);
        var (seen, batches, sums) = (new List<int>(), new List<Tensor>(), new List<Tensor>());
        foreach (var (features, labels) in Batches.Shuffled(numbers, -numbers, 4))
        {
            Assert.All(batches, earlier => Assert.True(earlier.IsDisposed));
            seen.AddRange(features.ToArray<int>());
            batches.Add(features);
            sums.Add(features + labels);
        }

        Assert.NotEqual(Enumerable.Range(0, 10), seen);
        Assert.Equal(Enumerable.Range(0, 10), seen.Order());
        Near(new double[10], Tensor.Concat(sums));
        Assert.Equal([4, 4, 2], Batches.InOrder([numbers], 4).Select(batch => batch[0].ElementCount));
        Assert.Throws<ArgumentException>(() => Batches.Shuffled(numbers, numbers[1..], 4));
    }

    [Theory]
    [InlineData(false)]
    [InlineData(true)]
    public void AModelLearnsInFlatMemory(bool traced)
    {
        RandomTensors.SetSeed(1);
        using var model = new Sequential(
            new Embedding(20, 8), new Flatten(), new Dense(16, Activation.Tanh), new Dense(2));
        using var optimizer = new Adam(0.02);
        var words = RandomTensors.Integers([64, 2], 0, 20);
        var labels = (words[.., 0] > words[.., 1]).Cast(DataType.Int32);
        Tensor[] Step(Tensor[] inputs)
        {
            using var tape = new GradientTape();
            var loss = Losses.SparseCategoricalCrossEntropy(labels, model.Call(inputs[0], training: true));
            optimizer.Minimize(tape, loss, model.TrainableVariables);
            return [loss];
        }

        using var function = new TracedFunction(Step);
        var (losses, counters) = (new List<float>(), new HashSet<(long, long)>());
        for (var i = 0; i < 100; i++)
        {
            using var scope = new TensorScope();
            losses.Add((traced ? function.Call(words) : Step([words]))[0].ToScalar<float>());
            counters.Add(Counters);
        }

        Assert.InRange(losses[^1], 0, losses[0] / 20);
        Assert.InRange(counters.Count, 1, 2);
    }

    [Fact]
    public void TheThreadCountCanBeSetAndRestored()
    {
        var usual = CapstanRuntime.ThreadCount;
        CapstanRuntime.ThreadCount = 1;
        Assert.Equal(1, CapstanRuntime.ThreadCount);
        Assert.Throws<InvalidArgumentException>(() => CapstanRuntime.ThreadCount = -1);
        CapstanRuntime.ThreadCount = 0;
        Assert.Equal(usual, CapstanRuntime.ThreadCount);
    }

    [Fact]
    public void OptimizationCanBeSwitchedOff()
    {
        var usual = CapstanRuntime.Optimization;
        CapstanRuntime.Optimization = Optimization.Never;
        Assert.Throws<InvalidArgumentException>(() => CapstanRuntime.Optimization = (Optimization)3);
        Assert.Equal(Optimization.Never, CapstanRuntime.Optimization);
        CapstanRuntime.Optimization = usual;
    }

    private sealed class Tied : Layer
    {
        private readonly Dense _dense = new(2);
        private readonly Variable _gain = new(2f);

        public Tied()
        {
            AddLayer("first", _dense);
            AddLayer("second", _dense);
            AddVariable("gain", _gain);
            Assert.Throws<ArgumentException>(() => AddVariable("gain", _gain));
            Assert.Throws<ArgumentException>(() => AddLayer("loop", this));
        }

        public override Tensor Call(Operand input, bool training = false) => _dense.Call(_dense.Call(input)) * _gain;
    }
}
