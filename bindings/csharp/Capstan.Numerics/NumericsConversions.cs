using System.Numerics.Tensors;

namespace Capstan;

/// <summary>Copies tensors to and from those of <c>System.Numerics.Tensors</c>.</summary>
public static class NumericsConversions
{
    /// <summary>Copies the elements out, converted to <typeparamref name="T"/>, in the same shape.</summary>
    /// <remarks>That library has no rank 0, so a scalar becomes a vector of one.</remarks>
    public static Tensor<T> ToNumerics<T>(this Operand value)
        where T : unmanaged
    {
        ArgumentNullException.ThrowIfNull(value);
        var elements = value.ToArray<T>();
        nint[] lengths = value.Rank == 0 ? [1] : [.. value.Shape.Select(length => (nint)length)];
        return System.Numerics.Tensors.Tensor.Create(elements, lengths);
    }

    /// <inheritdoc cref="ToCapstan{T}(ReadOnlyTensorSpan{T})"/>
    public static Tensor ToCapstan<T>(this Tensor<T> tensor)
        where T : unmanaged
    {
        ArgumentNullException.ThrowIfNull(tensor);
        return tensor.AsReadOnlyTensorSpan().ToCapstan();
    }

    /// <inheritdoc cref="ToCapstan{T}(ReadOnlyTensorSpan{T})"/>
    public static Tensor ToCapstan<T>(this TensorSpan<T> tensor)
        where T : unmanaged => tensor.AsReadOnlyTensorSpan().ToCapstan();

    /// <summary>Copies the elements, whatever their strides, into a tensor of the same shape and type.</summary>
    public static Tensor ToCapstan<T>(this ReadOnlyTensorSpan<T> tensor)
        where T : unmanaged
    {
        Shape shape = tensor.Rank == 0 ? [0] : [.. tensor.Lengths.ToArray().Select(length => (long)length)];
        var count = checked((int)tensor.FlattenedLength);
        if (count > 0 && tensor.IsDense)
        {
            return Tensor.From(tensor.GetSpan(new nint[tensor.Rank], count), shape);
        }

        var elements = new T[count];
        tensor.FlattenTo(elements);
        return Tensor.From(elements, shape);
    }
}
