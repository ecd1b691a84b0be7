using Capstan;
using Capstan.Samples;

const string Usage = """
    Usage: Samples [COMMAND] [OPTIONS]

      train (the default)   Trains a classifier on Fashion-MNIST.
        --model mlp|cnn     The network; mlp by default.
        --data DIR          Where the four IDX files are, gzipped or not.
        --epochs N          How many epochs in all; 5 for the mlp and 3 for the cnn.
        --seed N            The seed of the first weights and the shuffling.
        --logdir DIR        Writes summaries for TensorBoard.
        --save DIR          Writes a checkpoint after each epoch, and a SavedModel at the end.
        --resume DIR        Goes on from the last checkpoint that --save wrote.
      rnn                   Trains a recurrent network whose loop is traced.
      transformer           Trains a character-level transformer, saves and reloads it, and generates text.
        --text FILE         What to learn. The generated text goes on from its beginning.
        --checkpoint PREFIX Where to save the model.
        --steps N           How long to train; 600 by default. 0 only reloads and generates.
      fine-tune             Trains a Keras model further, and saves it for Python.
        --model DIR         A SavedModel that maps rows of features to class probabilities.
        --save DIR          Where to write the result.
      fine-tune-onnx        Teaches a pretrained ResNet-18 Fashion-MNIST, and saves it as ONNX.
        --model FILE        ResNet18.onnx, of the package Microsoft.ML.DnnImageFeaturizer.ResNet18.
        --save FILE         Where to write the result. Its name ends in .onnx.
        --data DIR          As for train.
    """;

if (args.Contains("--help"))
{
    Console.WriteLine(Usage);
    return 0;
}

var (command, rest) = args is [var first, ..] && !first.StartsWith('-') ? (first, args[1..]) : ("train", args);
try
{
    switch (command)
    {
        case "train":
            Training.Run(new Options(rest, "model", "data", "epochs", "seed", "logdir", "save", "resume"));
            break;
        case "rnn" when rest is []:
            TracedRnn.Run();
            break;
        case "transformer":
            TextGeneration.Run(new Options(rest, "text", "checkpoint", "steps"));
            break;
        case "fine-tune":
            FineTuning.Run(new Options(rest, "model", "save"));
            break;
        case "fine-tune-onnx":
            var files = new Options(rest, "model", "data", "save");
            OnnxFineTuning.Run(
                files.Required("model"), files.Text("data") ?? Examples.FashionMnist, files.Required("save"));
            break;
        default:
            throw new UsageException($"Unknown command: {string.Join(' ', args)}");
    }

    return 0;
}
catch (UsageException error)
{
    Console.Error.WriteLine($"{error.Message}\n\n{Usage}");
    return 2;
}
catch (Exception error) when (error is CapstanException or DllNotFoundException
    or IOException or InvalidDataException or UnauthorizedAccessException)
{
    Console.Error.WriteLine(error.Message);
    return 1;
}
