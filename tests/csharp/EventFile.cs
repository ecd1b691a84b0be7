using System.Buffers.Binary;
using System.Text;

namespace Capstan.Tests;

/// <summary>One record of an event file: its header, or one summary with its tensor's elements.</summary>
internal sealed record Event(string? FileVersion, long Step, string? Tag, byte[] Content);

/// <summary>Reads event files without the library's help.</summary>
internal static class EventFile
{
    public static List<Event> Read(string path)
    {
        var events = new List<Event>();

        // On Windows, a file that a writer has open can be read only by those who allow for that.
        using var file = new FileStream(path, FileMode.Open, FileAccess.Read, FileShare.ReadWrite | FileShare.Delete);
        var bytes = new byte[file.Length];
        file.ReadExactly(bytes);

        // A record is a length, its checksum, an Event message and its checksum.
        for (var rest = bytes; rest.Length > 0;)
        {
            var length = (int)BinaryPrimitives.ReadInt64LittleEndian(rest);
            var record = Fields(rest[12..(12 + length)]);
            var value = Fields(Fields(record.GetValueOrDefault(5)).GetValueOrDefault(1));
            var tensor = Fields(value.GetValueOrDefault(8));
            var step = record.TryGetValue(2, out var number) ? BitConverter.ToInt64(number) : 0;
            var content = tensor.GetValueOrDefault(4) ?? tensor.GetValueOrDefault(5)
                ?? tensor.GetValueOrDefault(8) ?? [];
            events.Add(new Event(Text(record, 3), step, Text(value, 1), content));
            rest = rest[(16 + length)..];
        }

        return events;
    }

    private static string? Text(Dictionary<int, byte[]> fields, int number) =>
        fields.TryGetValue(number, out var bytes) ? Encoding.UTF8.GetString(bytes) : null;

    private static Dictionary<int, byte[]> Fields(byte[]? message)
    {
        var fields = new Dictionary<int, byte[]>();
        using var reader = new BinaryReader(new MemoryStream(message ?? []));
        while (reader.BaseStream.Position < reader.BaseStream.Length)
        {
            var key = reader.Read7BitEncodedInt();
            fields[key >> 3] = (key & 7) switch
            {
                0 => BitConverter.GetBytes(reader.Read7BitEncodedInt64()),
                1 => reader.ReadBytes(8),
                2 => reader.ReadBytes(reader.Read7BitEncodedInt()),
                _ => reader.ReadBytes(4),
            };
        }

        return fields;
    }
}
