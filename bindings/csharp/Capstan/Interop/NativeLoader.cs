using System.Diagnostics.CodeAnalysis;
using System.Reflection;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Capstan.Interop;

/// <summary>Finds the native library, and says where it looked if it cannot.</summary>
internal static class NativeLoader
{
    // With the prefix on Windows too, where capstan.dll would be this assembly.
    private const string LibraryName = "libcapstan";
    private const string DirectoryVariable = "CAPSTAN_LIBRARY_PATH";

    private static readonly string[] s_packaged =
        ["linux-x64", "linux-musl-x64", "linux-arm64", "win-x64", "osx-arm64"];

    private static nint s_library;

    private static string FileName =>
        LibraryName + (OperatingSystem.IsWindows() ? ".dll" : OperatingSystem.IsMacOS() ? ".dylib" : ".so");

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

        return s_library != 0 ? s_library : s_library = Load(assembly);
    }

    private static nint Load(Assembly assembly)
    {
        var platform = Platform();
        var failures = new List<string>();
        foreach (var path in Candidates(assembly, platform))
        {
            try
            {
                // The bare name goes to a plug-in's load context, the program's packages and the system.
                return path == LibraryName ? NativeLibrary.Load(path, assembly, null) : NativeLibrary.Load(path);
            }
            catch (Exception error) when (error is DllNotFoundException or BadImageFormatException)
            {
                // Where there are several lines, the first is .NET's general advice.
                var lines = error.Message.Split('\n', StringSplitOptions.RemoveEmptyEntries);
                failures.Add($"  {path}: {string.Join("\n    ", lines.Length > 1 ? lines[1..] : lines)}");
            }
        }

        var problem = s_packaged.Contains(platform)
            ? $"Capstan's native library could not be loaded on {platform}."
            : $"Capstan has no native library for {platform}, only for {string.Join(", ", s_packaged)}. "
                + "In a 64-bit process, one that is built from source may work.";
        throw new DllNotFoundException(
            $"{problem} Set {DirectoryVariable} to the directory that holds {FileName}. These were tried:\n"
            + string.Join('\n', failures));
    }

    /// <summary>The portable runtime identifier. A distribution's own .NET reports one like ubuntu.24.04-x64.</summary>
    private static string Platform()
    {
        var reported = RuntimeInformation.RuntimeIdentifier;
        var isMusl = reported.Contains("musl") || reported.StartsWith("alpine", StringComparison.Ordinal);
        var system = OperatingSystem.IsWindows() ? "win"
            : OperatingSystem.IsMacOS() ? "osx"
            : !OperatingSystem.IsLinux() ? null
            : isMusl ? "linux-musl" : "linux";
        return system is null
            ? reported
            : $"{system}-{RuntimeInformation.ProcessArchitecture.ToString().ToLowerInvariant()}";
    }

    [UnconditionalSuppressMessage("SingleFile", "IL3000", Justification = "An empty location is skipped.")]
    private static IEnumerable<string> Candidates(Assembly assembly, string platform)
    {
        if (Environment.GetEnvironmentVariable(DirectoryVariable) is { Length: > 0 } chosen)
        {
            return [Path.GetFullPath(Path.Combine(chosen, FileName))];
        }

        // The assembly's own come first, since a plug-in's version may differ from its host's.
        var packaged = Path.Combine("runtimes", platform, "native", FileName);
        List<string> paths = [];
        if (Path.GetDirectoryName(assembly.Location) is { Length: > 0 } own)
        {
            paths.AddRange([Path.Combine(own, FileName), Path.Combine(own, packaged)]);

            // A script host runs the assembly from lib/FRAMEWORK in NuGet's cache.
            if (Directory.GetParent(own) is { Name: "lib", Parent: { } package })
            {
                paths.Add(Path.Combine(package.FullName, packaged));
            }
        }

        return paths.Append(LibraryName).Append(Path.Combine(AppContext.BaseDirectory, packaged)).Distinct();
    }
}
