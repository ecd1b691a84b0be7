namespace Capstan.Samples;

/// <summary>A bar that redraws itself on a terminal, and prints nothing to a file or a pipe.</summary>
internal sealed class ProgressBar(string title, long total) : IDisposable
{
    private const int Width = 40;

    // Under mpirun the output looks like a terminal wherever it goes.
    private readonly bool _visible = !Console.IsOutputRedirected && Distributed.Size == 1;

    private int _filled = -1;

    public void Show(long done)
    {
        var filled = (int)(done * Width / total);
        if (filled != _filled && _visible)
        {
            _filled = filled;
            Console.Write($"\r{Line(done)}");
        }
    }

    public void Dispose()
    {
        if (_filled >= 0)
        {
            // Spaces, since not every console of Windows knows the escape code that clears a line.
            Console.Write($"\r{new string(' ', Line(total).Length)}\r");
        }
    }

    private string Line(long done) => $"{title} [{new string('#', _filled),-Width}] {done}/{total}";
}
