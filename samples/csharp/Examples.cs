using System.Buffers.Binary;
using System.IO.Compression;

namespace Capstan.Samples;

/// <summary>Images [count, height, width, 1] and their labels [count], as bytes, from a pair of IDX files.</summary>
internal sealed record Examples(Tensor Images, Tensor Labels)
{
    public const string FashionMnist = "/usr/share/datasets/fashion-mnist";

    public long Count => Labels.ElementCount;

    public static Examples Load(string directory, string part)
    {
        var images = ReadIdx(Path.Combine(directory, $"{part}-images-idx3-ubyte"), rank: 3);
        var labels = ReadIdx(Path.Combine(directory, $"{part}-labels-idx1-ubyte"), rank: 1);
        return images.Shape[0] == labels.Shape[0]
            ? new Examples(images.ExpandDims(-1), labels)
            : throw new InvalidDataException(
                $"The {part} files in {directory} have {images.Shape[0]} images but {labels.Shape[0]} labels.");
    }

    public Examples First(int count) => count < Count ? new Examples(Images[..count], Labels[..count]) : this;

    private static Tensor ReadIdx(string plainPath, int rank)
    {
        var path = File.Exists(plainPath) ? plainPath : $"{plainPath}.gz";
        if (!File.Exists(path))
        {
            throw new FileNotFoundException(
                $"{path} is missing. Install Debian's dataset-fashion-mnist, or name another directory with --data.");
        }

        using var file = File.OpenRead(path);
        using Stream stream = path == plainPath ? file : new GZipStream(file, CompressionMode.Decompress);
        try
        {
            const int UnsignedBytes = 0x800;
            if (ReadInt32(stream) != UnsignedBytes + rank)
            {
                throw new InvalidDataException($"It is not an IDX file of bytes with {rank} dimensions.");
            }

            long[] dims = [.. Enumerable.Range(0, rank).Select(_ => ReadInt32(stream))];
            if (dims.Min() < 1 || dims.Aggregate(1.0, (product, dim) => product * dim) > Array.MaxLength)
            {
                throw new InvalidDataException($"Its dimensions, {string.Join(" x ", dims)}, are out of range.");
            }

            Shape shape = [.. dims];
            var data = new byte[shape.ElementCount];
            stream.ReadExactly(data);
            return Tensor.From<byte>(data, shape);
        }
        catch (EndOfStreamException)
        {
            throw new InvalidDataException($"{path} is truncated.");
        }
        catch (InvalidDataException error)
        {
            throw new InvalidDataException($"{path} is damaged. {error.Message}");
        }
    }

    private static int ReadInt32(Stream stream)
    {
        Span<byte> bytes = stackalloc byte[sizeof(int)];
        stream.ReadExactly(bytes);
        return BinaryPrimitives.ReadInt32BigEndian(bytes);
    }
}
