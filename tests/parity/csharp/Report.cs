global using static Capstan.Parity.Report;

using System.Collections;
using System.Reflection;
using System.Text;

namespace Capstan.Parity;

/// <summary>Runs the programs, and prints what they report for run_both.py.</summary>
internal static class Report
{
    private const int LargestShownWhole = 100;

    public static void Main(string[] args)
    {
        Console.OutputEncoding = new UTF8Encoding(encoderShouldEmitUTF8Identifier: false);
        var programs = typeof(Report).Assembly.GetTypes()
            .Where(type => type.Name.EndsWith("Programs", StringComparison.Ordinal))
            .SelectMany(type => type.GetMethods(BindingFlags.Public | BindingFlags.Static))
            .Where(program => program.Name.StartsWith("Load", StringComparison.Ordinal) == (args[0] == "load"));
        foreach (var program in programs)
        {
            Console.WriteLine($"\f{program.Name}");
            RandomTensors.SetSeed(1);
            using var scope = new TensorScope();
            program.Invoke(null, program.GetParameters().Length == 0 ? [] : [args[1]]);
        }
    }

    /// <summary>Reports each value, or each item of a list. Tensors are shown to the last bit.</summary>
    public static void Show(params object?[] values)
    {
        foreach (var value in values)
        {
            switch (value)
            {
                case Operand { ElementCount: > LargestShownWhole } large:
                    Show(large.Shape, large.Reshape(-1)[..LargestShownWhole], large.Reshape(-1)[LargestShownWhole..]);
                    break;
                case IEnumerable items and not (string or Shape):
                    Show([.. items.Cast<object?>()]);
                    break;
                default:
                    Console.WriteLine(value is bool flag ? (flag ? "true" : "false") : value ?? "null");
                    break;
            }
        }
    }

    /// <summary>Reports the error of each call, which must fail.</summary>
    public static void Refuse(params Func<object?>[] calls)
    {
        foreach (var call in calls)
        {
            Console.WriteLine(ErrorOf(call) ?? throw new InvalidOperationException($"Call {calls.IndexOf(call)} worked."));
        }
    }

    private static string? ErrorOf(Func<object?> call)
    {
        try
        {
            call();
            return null;
        }
        catch (CapstanException error)
        {
            return $"{error.Code.ToString().ToUpperInvariant()}: {error.Message}";
        }
        catch (ArgumentException error)
        {
            return $"bad argument: {error.Message}";
        }
        catch (InvalidOperationException error)
        {
            return $"bad state: {error.Message}";
        }
    }
}
