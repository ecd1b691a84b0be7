namespace Capstan.Tests;

/// <summary>The base of the tests that tests/docs/extract.py makes from the docs' examples.</summary>
public abstract class DocExampleRunner : TestBase
{
    /// <summary>Runs an example in an empty directory, and compares all that it prints.</summary>
    protected async Task Prints(string expected, Func<Task> example)
    {
        var (console, directory) = (Console.Out, Environment.CurrentDirectory);
        using var printed = new StringWriter { NewLine = "\n" };
        Console.SetOut(printed);
        Environment.CurrentDirectory = TempPath("");
        try
        {
            await example();
        }
        finally
        {
            Environment.CurrentDirectory = directory;
            Console.SetOut(console);
            CapstanRuntime.ThreadCount = 0;
            CapstanRuntime.SetLogCallback(null);
        }

        Assert.Equal(expected, printed.ToString().TrimEnd());
    }
}
