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
        using var classifier = new Sequential(backbone, new Flatten(), new Dense(10));
        using var model = new Sequential(
            new Resizing(64), new ImageNetScaling(PixelStyle.Caffe), new ChannelsFirst(), classifier);
        var loss = new SparseCategoricalCrossEntropy();

        backbone.Trainable = false;
        Train("head", epochs: 1, rate: 1e-3);
        backbone.Trainable = true;
        beforeLastBlock.Trainable = false;  // They share their variables.
        Train("last block", epochs: 3, rate: 2e-4);

        var figures = model.Evaluate(test.Images, test.Labels, loss, new() { Metrics = [new Accuracy()] });
        Console.WriteLine($"test accuracy {figures["accuracy"]:F4}");

        // SavedModel.Export does this in one call, if the names do not matter.
        using var classify = new TracedFunction(
            x => [classifier.Call(x[0])], signature: [new(DataType.Float32, [-1, 3, 64, 64])]);
        using var saved = new SavedModel();
        saved.AddFunction("classify", classify, ["images"], ["logits"]);
        saved.Save(destination);

        void Train(string part, int epochs, double rate)
        {
            Console.WriteLine($"training the {part}");
            using var optimizer = new Adam(rate) { Schedule = LearningRateSchedule.Exponential(63, decayRate: 0.4) };
            model.Fit(train.Images, train.Labels, optimizer, loss, new()
            {
                Epochs = epochs,
                Progress = Progress.Console,
            });
        }
    }
}
