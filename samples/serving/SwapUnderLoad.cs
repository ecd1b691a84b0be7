namespace Capstan.Samples;

/// <summary>Starts the server, keeps it busy from several clients, and gives it one new model after another.</summary>
internal static class SwapUnderLoad
{
    private const int Clients = 8;
    private const int Versions = 10;

    public static async Task<int> RunAsync()
    {
        var folder = Directory.CreateTempSubdirectory("capstan-serving-");
        try
        {
            var path = Path.Combine(folder.FullName, "model");
            Publish(1, path);
            await using var server = Server.Create(path, port: 0, LogLevel.Warning);
            await server.StartAsync();
            using var http = new HttpClient(new SocketsHttpHandler { UseProxy = false });
            http.BaseAddress = new Uri(server.Urls.Single());

            var clients = Task.WhenAll(Enumerable.Range(0, Clients).Select(_ => AskUntilTheLastVersionAsync(http)));
            for (var version = 2; version <= Versions; version++)
            {
                await Task.Delay(100);
                Publish(version, path);
                (await http.PostAsync("/reload", null)).EnsureSuccessStatusCode();
            }

            var requests = await clients.WaitAsync(TimeSpan.FromMinutes(2));
            Console.WriteLine($"{requests.Sum()} requests were answered rightly over {Versions - 1} swaps");
            return 0;
        }
        finally
        {
            folder.Delete(recursive: true);
        }
    }

    /// <summary>Saves a model that answers a row of ones with its version. A save is atomic.</summary>
    private static void Publish(int version, string path)
    {
        using var scope = new TensorScope();
        using var model = new Dense(2, useBias: false);
        var input = new TensorSpec(DataType.Float32, [-1, 4]);
        model.Build(input);
        model.TrainableVariables[0].Assign(Tensor.Full([4, 2], version / 4f));
        SavedModel.Export(model, path, input);
    }

    /// <summary>Counts its requests. One that fails, or meets a mixed or an older model, ends the program.</summary>
    private static async Task<int> AskUntilTheLastVersionAsync(HttpClient http)
    {
        float[][] rows = [[1, 1, 1, 1]];
        var requests = 0;
        for (var version = 1f; version < Versions; requests++)
        {
            using var response = await http.PostAsJsonAsync("/predict", rows);
            var answer = (await response.EnsureSuccessStatusCode().Content.ReadFromJsonAsync<float[][]>())![0];
            version = answer[0] == answer[1] && answer[0] >= version
                ? answer[0]
                : throw new InvalidDataException($"After version {version} came {answer[0]} and {answer[1]}.");
        }

        return requests;
    }
}
