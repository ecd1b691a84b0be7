// Serves a model over HTTP on this machine. With no model, it shows that a swap under load loses no request.
using Capstan.Samples;

switch (args)
{
    case []:
        return await SwapUnderLoad.RunAsync();
    case [var model] when !model.StartsWith('-'):
        await Server.Create(model, port: 5000, LogLevel.Information).RunAsync();
        return 0;
    default:
        Console.Error.WriteLine("Usage: Serving [MODEL]");
        return 2;
}
