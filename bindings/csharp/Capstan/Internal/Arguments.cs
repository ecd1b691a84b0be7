using System.Globalization;
using System.Text;

namespace Capstan.Internal;

internal static class Arguments
{
    /// <summary>The text in which the C API takes a built-in's arguments. A null one is left to its default.</summary>
    public static string Text(params ReadOnlySpan<(string Name, object? Value)> arguments)
    {
        var text = new StringBuilder();
        foreach (var (name, value) in arguments)
        {
            if (value is not null)
            {
                text.Append(text.Length > 0 ? "," : "").Append(name).Append('=').Append(Format(value));
            }
        }

        return text.ToString();
    }

    private static string? Format(object value) => value switch
    {
        Size2D size => Format(new[] { size.Height, size.Width }),
        Size3D size => Format(new[] { size.Depth, size.Height, size.Width }),
        Array items => $"[{string.Join(',', items.Cast<object>().Select(Format))}]",
        _ => Convert.ToString(value, CultureInfo.InvariantCulture),
    };
}
