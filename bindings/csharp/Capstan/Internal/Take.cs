using System.Text;

namespace Capstan.Internal;

/// <summary>Each method copies out what the library returned, and deletes the original.</summary>
internal static unsafe class Take
{
    public static byte[] Bytes(nint buffer)
    {
        using var owner = new Buffer(buffer);
        return owner.ToArray();
    }

    public static string Text(nint buffer) => Encoding.UTF8.GetString(Bytes(buffer));

    /// <summary>The items of a <c>Capstan_TensorList</c>, which the caller then owns.</summary>
    public static nint[] Handles(nint list)
    {
        var handles = new nint[Capstan_TensorListSize(list)];
        Capstan_TensorListGet(list, handles, handles.Length);
        Capstan_DeleteTensorList(list);
        return handles;
    }

    public static string[] Names(nint handle)
    {
        using var tensor = Tensor.Unmanaged(handle);
        return Array.ConvertAll(tensor.ToByteStrings(), Encoding.UTF8.GetString);
    }

    /// <summary>Owns a <c>TF_Buffer</c>.</summary>
    public readonly ref struct Buffer(nint handle)
    {
        public nint Handle => handle;

        public byte[] ToArray()
        {
            var buffer = (TF_Buffer*)handle;
            return new ReadOnlySpan<byte>((void*)buffer->Data, checked((int)buffer->Length)).ToArray();
        }

        public void Dispose() => TF_DeleteBuffer(handle);
    }
}
