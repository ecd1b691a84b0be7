namespace Capstan.Tests;

/// <summary>A test that needs something of Linux's. Elsewhere it is reported as skipped.</summary>
public sealed class LinuxFactAttribute : FactAttribute
{
    public LinuxFactAttribute(string needs)
    {
        Needs = needs;
        Skip = OperatingSystem.IsLinux() ? null : $"It needs {needs}.";
    }

    public string Needs { get; }
}

/// <summary>A test that makes symbolic links, which Windows allows only some accounts.</summary>
public sealed class LinkFactAttribute : FactAttribute
{
    public LinkFactAttribute() => Skip = OperatingSystem.IsWindows() ? "It needs symbolic links." : null;
}
