namespace Capstan.Samples;

/// <summary>Teaches a ResNet-18 that was trained on ImageNet to sort Fashion-MNIST, and saves it as ONNX.</summary>
internal static class OnnxFineTuning
{
    public static void Run(string source, string data, string destination)
    {
        RandomTensors.SetSeed(1);
        using var scope = new TensorScope();
        var (train, test) = (Examples.Load(data, "train").First(2000), Examples.Load(data, "t10k").First(2000));

        // The file takes one image of 224 x 224. Without its last pooling, it can take many smaller ones.
        using var file = SavedModel.Load(source);
        using var resnet = file.WithInputShape("Input247", [-1, 3, 64, 64]);
        using var beforeLastBlock = resnet.WithOutputs("ReLU347_Output_0");
        using var backbone = resnet.WithOutputs("ReLU393_Output_0");
        using var model = new Sequential(backbone, new Flatten(), new Dense(10));

        backbone.Trainable = false;
        Train("head", model, train, epochs: 1, rate: 1e-3);
        backbone.Trainable = true;
        beforeLastBlock.Trainable = false;  // They share their variables.
        Train("last block", model, train, epochs: 3, rate: 2e-4);
        Console.WriteLine($"test accuracy {test.Accuracy(images => model.Call(Prepare(images))):F4}");

        using var classify = new TracedFunction(
            x => [model.Call(x[0])], signature: [new(DataType.Float32, [-1, 3, 64, 64])]);
        using var saved = new SavedModel();
        saved.AddFunction("classify", classify, ["images"], ["logits"]);
        saved.Save(destination);
    }

    // The network wants planes of blue, green and red from 0 to 255, less their means in ImageNet.
    private static Tensor Prepare(Tensor images) =>
        Ops.ResizeBilinear(images, Tensor.From([64, 64]), halfPixelCenters: true).Transpose(0, 3, 1, 2)
            - Tensor.From([103f, 116f, 123f], [3, 1, 1]);

    private static void Train(string part, Layer model, Examples data, int epochs, double rate)
    {
        using var optimizer = new Adam(rate) { Schedule = LearningRateSchedule.Exponential(63, decayRate: 0.4) };
        for (var epoch = 1; epoch <= epochs; epoch++)
        {
            Console.WriteLine($"training the {part}, epoch {epoch}/{epochs}");
            foreach (var (images, labels) in Batches.Shuffled(data.Images, data.Labels, 32))
            {
                using var step = new TensorScope();
                using var tape = new GradientTape();
                var loss = Losses.SparseCategoricalCrossEntropy(labels, model.Call(Prepare(images), training: true));
                optimizer.Minimize(tape, loss, model.TrainableVariables);
            }
        }
    }
}
