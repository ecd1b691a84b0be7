using System.Diagnostics.CodeAnalysis;
using System.Reflection;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Capstan.Interop;

/// <summary>Finds the native library, and says where it looked if it cannot.</summary>
internal static class NativeLoader
{
    private const string LibraryName = "libcapstan";
    private const string DirectoryVariable = "CAPSTAN_LIBRARY_PATH";

    private static nint s_library;

    private static string FileName =>
        OperatingSystem.IsWindows() ? $"{LibraryName}.dll"
        : OperatingSystem.IsMacOS() ? $"{LibraryName}.dylib"
        : $"{LibraryName}.so";

    [ModuleInitializer]
    [SuppressMessage(
        "Usage", "CA2255", Justification = "The resolver must be in place before any entry point is called.")]
    internal static void Register() => NativeLibrary.SetDllImportResolver(typeof(NativeLoader).Assembly, Resolve);

    private static nint Resolve(string name, Assembly assembly, DllImportSearchPath? searchPath)
    {
        if (name != LibraryName)
        {
            return 0;
        }

        return s_library != 0 ? s_library : s_library = Load();
    }

    private static nint Load()
    {
        var failures = new List<string>();
        foreach (var path in Candidates())
        {
            try
            {
                return NativeLibrary.Load(path);
            }
            catch (Exception error) when (error is DllNotFoundException or BadImageFormatException)
            {
                // The first line is .NET's general advice, and the system loader's own error is the last.
                failures.Add($"  {path}: {error.Message.Trim().Split('\n')[^1]}");
            }
        }

        throw new DllNotFoundException(
            $"Capstan's native library could not be loaded on {RuntimeInformation.RuntimeIdentifier}. "
            + $"Set {DirectoryVariable} to the directory that holds it. These were tried:\n"
            + string.Join('\n', failures));
    }

    private static IEnumerable<string> Candidates()
    {
        if (Environment.GetEnvironmentVariable(DirectoryVariable) is { Length: > 0 } chosen)
        {
            return [Path.GetFullPath(Path.Combine(chosen, FileName))];
        }

        var fromPackages = AppContext.GetData("NATIVE_DLL_SEARCH_DIRECTORIES") as string ?? "";
        string[] directories =
        [
            AppContext.BaseDirectory,
            Path.Combine(AppContext.BaseDirectory, "runtimes", RuntimeInformation.RuntimeIdentifier, "native"),
            .. fromPackages.Split(Path.PathSeparator, StringSplitOptions.RemoveEmptyEntries),
        ];

        // The bare name leaves the search to the system.
        return directories.Select(directory => Path.Combine(directory, FileName)).Distinct().Append(FileName);
    }
}
