using System.Text.Json.Serialization;

namespace Capstan.Samples;

/// <summary>Serves a model that maps rows of numbers to rows of numbers, and can load it again while it does.</summary>
internal static class Server
{
    public static WebApplication Create(string path, int port, LogLevel logLevel)
    {
        var builder = WebApplication.CreateSlimBuilder(
            new WebApplicationOptions { ContentRootPath = AppContext.BaseDirectory });
        builder.Logging.SetMinimumLevel(logLevel);
        builder.Services.ConfigureHttpJsonOptions(
            json => json.SerializerOptions.NumberHandling = JsonNumberHandling.AllowNamedFloatingPointLiterals);

        // Requests share the model. A replaced one is disposed when the last request that uses it ends.
        builder.Services.AddSingleton(_ => new Swappable<SavedModel>(SavedModel.Load(path)));
        var app = builder.Build();
        var current = app.Services.GetRequiredService<Swappable<SavedModel>>();

        // Anyone who can reach these can use them, so it listens on the loopback address alone.
        app.Urls.Add($"http://127.0.0.1:{port}");
        app.MapPost("/predict", (List<float[]> rows, CancellationToken aborted) =>
        {
            using var scope = new TensorScope();
            using var cancellation = Cancellation.On(aborted);
            try
            {
                return Results.Ok(current.Use(model => model.Call(Tensor.From(rows.ToArray())).ToJagged2D<float>()));
            }
            catch (Exception error) when (error is InvalidArgumentException or ArgumentException)
            {
                return Results.BadRequest(error.Message);
            }
        });
        app.MapPost("/reload", () =>
        {
            try
            {
                current.Replace(SavedModel.Load(path));
                return Results.NoContent();
            }
            catch (CapstanException error)
            {
                return Results.Problem($"The earlier model goes on serving. {error.Message}");
            }
        });
        return app;
    }
}
