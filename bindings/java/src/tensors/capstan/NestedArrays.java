package capstan;

import java.lang.reflect.Array;
import java.nio.ByteBuffer;
import java.nio.ShortBuffer;
import java.util.ArrayList;
import java.util.List;

/** Copies elements between tensors and arrays of arrays. */
final class NestedArrays {
  private NestedArrays() {}

  /** A tensor of a rectangular array of any depth. */
  static Tensor toTensor(Object array) {
    List<Long> sizes = new ArrayList<>();
    Class<?> type = array.getClass();
    for (Object first = array; type.isArray(); type = type.getComponentType()) {
      int length = first == null ? 0 : Array.getLength(first);
      sizes.add((long) length);
      first = length == 0 ? null : Array.get(first, 0);
    }
    if (sizes.isEmpty()) {
      throw new IllegalArgumentException("not an array: " + type.getTypeName());
    }
    long[] dims = sizes.stream().mapToLong(Long::longValue).toArray();
    requireRectangular(array, dims, new int[dims.length], 0);
    Object flat = Array.newInstance(type, Math.toIntExact(Shape.of(dims).elementCount()));
    flatten(array, dims.length, flat, 0);
    if (flat instanceof float[] floats) {
      return Tensor.of(floats, dims);
    } else if (flat instanceof double[] doubles) {
      return Tensor.of(doubles, dims);
    } else if (flat instanceof int[] ints) {
      return Tensor.of(ints, dims);
    } else if (flat instanceof long[] longs) {
      return Tensor.of(longs, dims);
    } else if (flat instanceof short[] shorts) {
      return Elements.toTensor(DataType.INT16, ShortBuffer.wrap(shorts), dims);
    } else if (flat instanceof byte[] bytes) {
      return Elements.toTensor(DataType.INT8, ByteBuffer.wrap(bytes), dims);
    } else if (flat instanceof boolean[] flags) {
      return Tensor.of(flags, dims);
    } else if (flat instanceof String[] strings) {
      return Tensor.of(strings, dims);
    }
    throw new IllegalArgumentException("a tensor cannot hold " + type.getTypeName());
  }

  /** An array of {@code type}, which has as many dimensions as the tensor. */
  static <T> T of(Tensor tensor, Class<T> type) {
    Class<?> element = type;
    int depth = 0;
    for (; element.isArray(); element = element.getComponentType()) {
      depth++;
    }
    Object flat = flatArray(tensor, element);
    if (depth == 0 || depth != tensor.rank()) {
      throw new IllegalArgumentException(
          "a tensor of shape " + tensor.shape() + " does not fit " + type.getTypeName());
    }
    return type.cast(nest(flat, 0, tensor.shape().dims(), 0, type));
  }

  private static Object flatArray(Tensor tensor, Class<?> element) {
    int count = Elements.count(tensor);
    return switch (element.getName()) {
      case "float" -> tensor.toFloatArray();
      case "double" -> tensor.toDoubleArray();
      case "int" -> tensor.toIntArray();
      case "long" -> tensor.toLongArray();
      case "short" -> Elements.read(tensor, DataType.INT16, ShortBuffer.allocate(count)).array();
      case "byte" -> Elements.read(tensor, DataType.INT8, ByteBuffer.allocate(count)).array();
      case "boolean" -> tensor.toBooleanArray();
      case "java.lang.String" -> tensor.toStrings();
      default -> throw new IllegalArgumentException("no tensor holds " + element.getTypeName());
    };
  }

  /** The {@code row}th of the arrays that lie along an axis. */
  private static Object nest(Object flat, int row, long[] dims, int axis, Class<?> type) {
    int length = Math.toIntExact(dims[axis]);
    Object array = Array.newInstance(type.getComponentType(), length);
    if (axis == dims.length - 1) {
      System.arraycopy(flat, row * length, array, 0, length);
      return array;
    }
    for (int i = 0; i < length; i++) {
      Array.set(array, i, nest(flat, row * length + i, dims, axis + 1, type.getComponentType()));
    }
    return array;
  }

  /** The first {@code axis} numbers of {@code path} lead to {@code array}. */
  private static void requireRectangular(Object array, long[] dims, int[] path, int axis) {
    if (array == null || Array.getLength(array) != dims[axis]) {
      String fault =
          array == null
              ? "is null"
              : "has length "
                  + Array.getLength(array)
                  + (", but " + rowAt(new int[axis], axis) + " has length " + dims[axis]);
      throw new IllegalArgumentException(
          "the array is ragged: " + rowAt(path, axis) + " " + fault);
    }
    for (int i = 0; axis < dims.length - 1 && i < dims[axis]; i++) {
      path[axis] = i;
      requireRectangular(((Object[]) array)[i], dims, path, axis + 1);
    }
  }

  private static String rowAt(int[] path, int depth) {
    StringBuilder text = new StringBuilder("row ");
    for (int axis = 0; axis < depth; axis++) {
      text.append(depth == 1 ? path[axis] : "[" + path[axis] + "]");
    }
    return text.toString();
  }

  /** Returns the position after what it wrote. */
  private static int flatten(Object array, int depth, Object flat, int position) {
    if (depth == 1) {
      int length = Array.getLength(array);
      System.arraycopy(array, 0, flat, position, length);
      return position + length;
    }
    int next = position;
    for (Object row : (Object[]) array) {
      next = flatten(row, depth - 1, flat, next);
    }
    return next;
  }
}
