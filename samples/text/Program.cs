// Sorts texts of any length into classes. They come from a CSV file with the columns "label" and "text".
using System.Globalization;
using System.Text;
using System.Text.RegularExpressions;

using Capstan;

using CsvHelper;
using CsvHelper.Configuration;

if (args is not [var path])
{
    Console.Error.WriteLine("Usage: TextClassifier FILE.csv");
    return 2;
}

AppDomain.CurrentDomain.UnhandledException += (_, failure) =>
{
    Console.Error.WriteLine(((Exception)failure.ExceptionObject).Message);
    Environment.Exit(1);
};

var format = new CsvConfiguration(CultureInfo.InvariantCulture)
{
    PrepareHeaderForMatch = column => column.Header.ToLowerInvariant(),
    TrimOptions = TrimOptions.Trim,
    DetectColumnCountChanges = true,  // A comma outside quotes would otherwise cut a text short.
};
var contents = File.ReadAllText(path, new UTF8Encoding(false, throwOnInvalidBytes: true)).Normalize();
using var csv = new CsvReader(new StringReader(contents), format);
var rows = csv.GetRecords<Row>().Where(row => row.Label != "").ToList();
var classes = rows.Select(row => row.Label).Distinct().ToList();
Console.WriteLine($"{rows.Count} texts of {classes.Count} classes: {string.Join(", ", classes)}");

// Token 0 is padding, and 1 is any word that is not in the vocabulary.
var vocabulary = rows.SelectMany(row => Words(row.Text)).Distinct().Index().ToDictionary(w => w.Item, w => w.Index + 2);
Tensor Tokens(string text) => Tensor.From(Words(text).Select(word => vocabulary.GetValueOrDefault(word, 1)).ToArray());

using var examples = Dataset.From(rows, row => [Tokens(row.Text), Tensor.Scalar(classes.IndexOf(row.Label))]);
var (training, validation) = examples.Split(0.2);

// Each batch is padded to its longest text. The embedding's mask keeps the padding out of the mean.
RandomTensors.SetSeed(1);
using var model = new Sequential(
    new Embedding(vocabulary.Count + 2, 32, maskZero: true), new GlobalAveragePool(), new Dense(classes.Count));
using var optimizer = new Adam(0.01);
var loss = new SparseCategoricalCrossEntropy();
model.Fit(training.Cache().Shuffle().PaddedBatch(32), optimizer, loss, new()
{
    Epochs = 20,
    Validation = validation.PaddedBatch(32),
    Metrics = [new Accuracy()],
    EarlyStopping = new() { Patience = 2, MinDelta = 0.01 },
    Progress = Progress.Console,
});

const string Question = "Will the judge hear my lawyer?";
Console.WriteLine($"{Question} {classes[model.Call(Tokens(Question).ExpandDims(0)).ArgMax().ToScalar<int>()]}");
var figures = model.Evaluate(validation.PaddedBatch(32), loss, new() { Metrics = [new Accuracy()] });
Console.WriteLine($"validation accuracy {figures["accuracy"]:F4}");
return 0;

static IEnumerable<string> Words(string text) =>
    Regex.Matches(text.ToLowerInvariant(), @"[\p{L}\p{N}]+").Select(match => match.Value);

internal sealed record Row(string Label, string Text);
