using System.Text;

namespace Capstan.Interop;

internal static class Utf8
{
    /// <summary>Throws on half of a surrogate pair, which would otherwise change a name silently.</summary>
    private static readonly UTF8Encoding s_strict = new(encoderShouldEmitUTF8Identifier: false, throwOnInvalidBytes: true);

    public static byte[] Encode(string text)
    {
        try
        {
            return s_strict.GetBytes(text);
        }
        catch (EncoderFallbackException error)
        {
            throw new ArgumentException("The text has half of a surrogate pair, which UTF-8 cannot hold.", error);
        }
    }

    public static byte[]? Terminated(string? text)
    {
        if (text is null)
        {
            return null;
        }

        if (text.Contains('\0'))
        {
            throw new ArgumentException(
                $"A name or path cannot hold a NUL character: \"{text.Replace("\0", "\\0")}\".");
        }

        return [.. Encode(text), 0];
    }
}
