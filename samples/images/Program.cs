// Teaches a pretrained ResNet-18 the classes of a folder of images, saves it, and uses the saved model.
using Capstan;

if (args is not [var folder, var pretrained, var destination])
{
    Console.Error.WriteLine("Usage: ImageClassifier FOLDER ResNet18.onnx RESULT.onnx");
    return 2;
}

AppDomain.CurrentDomain.UnhandledException += (_, failure) =>
{
    Console.Error.WriteLine(((Exception)failure.ExceptionObject).Message);
    Environment.Exit(1);
};

RandomTensors.SetSeed(1);
using var images = Dataset.FromImageFolder(folder, size: 224);
var (training, validation) = images.Split(0.2);

using var file = SavedModel.Load(pretrained);
using var resnet = file.WithAnyBatch();
resnet.Trainable = false;
using var model = new Sequential(
    new RandomFlip(),
    new ImageNetScaling(PixelStyle.Caffe),
    new ChannelsFirst(),
    resnet,
    new Flatten(),
    new Dense(images.ClassNames.Count));

using var optimizer = new Adam(0.003);
var loss = new SparseCategoricalCrossEntropy();
var options = new FitOptions { BatchSize = 16, Metrics = [new Accuracy()] };
var history = model.Fit(
    training, optimizer, loss, options with { Epochs = 3, Validation = validation, Progress = Progress.Console });

// The file takes images as Images.Read gives them. The labels are not in it, so they go beside it.
SavedModel.Export(model, destination, new TensorSpec(DataType.Float32, [-1, 224, 224, 3]));
File.WriteAllLines(Path.ChangeExtension(destination, "txt"), images.ClassNames);
history.SaveSvg(Path.ChangeExtension(destination, "svg"));

using var saved = SavedModel.Load(destination);
Console.WriteLine($"validation accuracy as saved {saved.Evaluate(validation, loss, options)["accuracy"]:F4}");
return 0;
