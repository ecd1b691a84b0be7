using System.Reflection;
using System.Runtime.CompilerServices;
using System.Runtime.Loader;

// Loads a plug-in that uses Capstan, which this program knows nothing of.
const long Forgotten = 4 << 20;
var path = args[0];
var lasting = new PlugIn(path, isCollectible: false, fromMemory: false);
lasting.Run();
for (var round = 0; round < 3; round++)
{
    var unloaded = RunTwo(path);
    for (var tries = 0; unloaded.Any(context => context.IsAlive); tries++)
    {
        if (tries == 100)
        {
            throw new InvalidOperationException("A plug-in cannot be unloaded.");
        }

        GC.Collect();
        GC.WaitForPendingFinalizers();
    }
}

if (lasting.Run() >= 3 * Forgotten)
{
    throw new InvalidOperationException("The tensors of an unloaded plug-in were not freed.");
}

Console.WriteLine("every plug-in was unloaded");

[MethodImpl(MethodImplOptions.NoInlining)]
static WeakReference[] RunTwo(string path)
{
    PlugIn[] both = [new(path, true, fromMemory: false), new(path, true, fromMemory: true)];
    Array.ForEach(both, plugIn => plugIn.Run());
    both[1].Unload();
    both[0].Run();
    both[0].Unload();
    return [.. both.Select(plugIn => new WeakReference(plugIn, trackResurrection: true))];
}

/// <summary>One that loads from files helps with no native library. One that loads from memory must.</summary>
internal sealed class PlugIn(string path, bool isCollectible, bool fromMemory) : AssemblyLoadContext(isCollectible)
{
    private readonly AssemblyDependencyResolver _resolver = new(path);

    public long Run() =>
        (long)LoadFromAssemblyName(new("PlugIn")).GetType("Probe")!.GetMethod("Run")!.Invoke(null, null)!;

    protected override Assembly? Load(AssemblyName name) => _resolver.ResolveAssemblyToPath(name) switch
    {
        null => null,
        var file => fromMemory ? LoadFromStream(new MemoryStream(File.ReadAllBytes(file))) : LoadFromAssemblyPath(file),
    };

    protected override nint LoadUnmanagedDll(string name) =>
        fromMemory && _resolver.ResolveUnmanagedDllToPath(name) is { } file ? LoadUnmanagedDllFromPath(file) : 0;
}
