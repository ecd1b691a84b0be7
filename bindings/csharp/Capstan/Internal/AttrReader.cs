using System.Runtime.InteropServices;

namespace Capstan.Internal;

/// <summary>Reads the words of an <see cref="AttrKey"/> back, and sets them on a <c>TFE_Op</c>.</summary>
internal sealed class AttrReader(long[] words)
{
    private int _position;

    public void SetNext(nint op, string name)
    {
        using var status = new Status();
        switch ((AttrKey.Kind)Next())
        {
            case AttrKey.Kind.Int:
                TFE_OpSetAttrInt(op, name, Next());
                break;
            case AttrKey.Kind.Float:
                TFE_OpSetAttrFloat(op, name, NextFloat());
                break;
            case AttrKey.Kind.Bool:
                TFE_OpSetAttrBool(op, name, Next() != 0);
                break;
            case AttrKey.Kind.Type:
                TFE_OpSetAttrType(op, name, (TF_DataType)Next());
                break;
            case AttrKey.Kind.String:
                var text = NextText();
                TFE_OpSetAttrString(op, name, text, (nuint)text.Length);
                break;
            case AttrKey.Kind.Shape:
                var dims = NextShape();
                TFE_OpSetAttrShape(op, name, dims, dims?.Length ?? -1, status);
                break;
            case AttrKey.Kind.IntList:
                var integers = NextList(Next);
                TFE_OpSetAttrIntList(op, name, integers, integers.Length);
                break;
            case AttrKey.Kind.FloatList:
                var floats = NextList(NextFloat);
                TFE_OpSetAttrFloatList(op, name, floats, floats.Length);
                break;
            case AttrKey.Kind.BoolList:
                var bools = NextList(() => Next() != 0);
                TFE_OpSetAttrBoolList(op, name, bools, bools.Length);
                break;
            case AttrKey.Kind.TypeList:
                var types = NextList(() => (TF_DataType)Next());
                TFE_OpSetAttrTypeList(op, name, types, types.Length);
                break;
            case AttrKey.Kind.StringList:
                SetStrings(op, name, NextList(NextText));
                break;
            case AttrKey.Kind.ShapeList:
                SetShapes(op, name, NextList(NextShape), status);
                break;
        }

        status.Check();
    }

    private static void SetStrings(nint op, string name, byte[][] texts)
    {
        var joined = Join(texts, out var addresses);
        TFE_OpSetAttrStringList(op, name, addresses, Array.ConvertAll(texts, text => (nuint)text.Length), texts.Length);
        GC.KeepAlive(joined);
    }

    private static void SetShapes(nint op, string name, long[]?[] shapes, nint status)
    {
        var joined = Join(Array.ConvertAll(shapes, dims => dims ?? []), out var addresses);
        TFE_OpSetAttrShapeList(
            op, name, addresses, Array.ConvertAll(shapes, dims => dims?.Length ?? -1), shapes.Length, status);
        GC.KeepAlive(joined);
    }

    /// <summary>Copies the parts into one array that never moves, and gives the address of each.</summary>
    private static T[] Join<T>(T[][] parts, out nint[] addresses)
        where T : unmanaged
    {
        var joined = GC.AllocateArray<T>(parts.Sum(part => part.Length) + 1, pinned: true);
        addresses = new nint[parts.Length];
        for (int i = 0, offset = 0; i < parts.Length; offset += parts[i++].Length)
        {
            parts[i].CopyTo(joined, offset);
            addresses[i] = Marshal.UnsafeAddrOfPinnedArrayElement(joined, offset);
        }

        return joined;
    }

    private long Next() => words[_position++];

    private float NextFloat() => BitConverter.Int32BitsToSingle((int)Next());

    private byte[] NextText() => Utf8.Encode(new string(NextList(() => (char)Next())));

    private long[]? NextShape()
    {
        if (words[_position] >= 0)
        {
            return NextList(Next);
        }

        _position++;
        return null;
    }

    private T[] NextList<T>(Func<T> next)
    {
        var items = new T[Next()];
        for (var i = 0; i < items.Length; i++)
        {
            items[i] = next();
        }

        return items;
    }
}
