namespace Capstan;

/// <summary>Ways to print the progress of Fit, Evaluate and Predict.</summary>
public static class Progress
{
    /// <summary>Gets a bar on a terminal, and <see cref="Lines"/> where the output is redirected.</summary>
    public static IProgress<FitProgress> Console { get; } = new Printer(null);

    /// <summary>A line for each epoch, and one every ten seconds in between.</summary>
    public static IProgress<FitProgress> Lines(TextWriter writer) =>
        new Printer(writer ?? throw new ArgumentNullException(nameof(writer)));

    /// <summary>The library composes its text. Null stands for the console.</summary>
    internal sealed class Printer(TextWriter? writer) : IProgress<FitProgress>
    {
        public int Columns => writer is null && !System.Console.IsOutputRedirected ? System.Console.WindowWidth : 0;

        public void Write(string text)
        {
            var target = writer ?? System.Console.Out;
            target.Write(text.Replace("\n", target.NewLine, StringComparison.Ordinal));
            target.Flush();
        }

        /// <summary>For a listener of the user's that passes its reports on.</summary>
        public void Report(FitProgress value)
        {
            if (value.Stage >= FitStage.EpochEnd)
            {
                Write($"{value}\n");
            }
        }
    }
}
