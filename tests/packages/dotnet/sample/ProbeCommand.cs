using System.Runtime.CompilerServices;

/// <summary>Adds the command "probe" to the unchanged sample.</summary>
internal static class ProbeCommand
{
    [ModuleInitializer]
    internal static void RunIfAsked()
    {
        if (Environment.GetCommandLineArgs() is [_, "probe"])
        {
            Probe.Run();
            Console.WriteLine("the probe passed");
            Environment.Exit(0);
        }
    }
}
