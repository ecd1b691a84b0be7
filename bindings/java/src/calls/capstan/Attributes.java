package capstan;

import static capstan.interop.NativeMethods.TFE_OpSetAttrBool;
import static capstan.interop.NativeMethods.TFE_OpSetAttrBoolList;
import static capstan.interop.NativeMethods.TFE_OpSetAttrFloat;
import static capstan.interop.NativeMethods.TFE_OpSetAttrFloatList;
import static capstan.interop.NativeMethods.TFE_OpSetAttrInt;
import static capstan.interop.NativeMethods.TFE_OpSetAttrIntList;
import static capstan.interop.NativeMethods.TFE_OpSetAttrShape;
import static capstan.interop.NativeMethods.TFE_OpSetAttrShapeList;
import static capstan.interop.NativeMethods.TFE_OpSetAttrString;
import static capstan.interop.NativeMethods.TFE_OpSetAttrStringList;
import static capstan.interop.NativeMethods.TFE_OpSetAttrTensor;
import static capstan.interop.NativeMethods.TFE_OpSetAttrType;
import static capstan.interop.NativeMethods.TFE_OpSetAttrTypeList;
import static capstan.interop.NativeMethods.TF_SetAttrBool;
import static capstan.interop.NativeMethods.TF_SetAttrBoolList;
import static capstan.interop.NativeMethods.TF_SetAttrFloat;
import static capstan.interop.NativeMethods.TF_SetAttrFloatList;
import static capstan.interop.NativeMethods.TF_SetAttrInt;
import static capstan.interop.NativeMethods.TF_SetAttrIntList;
import static capstan.interop.NativeMethods.TF_SetAttrShape;
import static capstan.interop.NativeMethods.TF_SetAttrShapeList;
import static capstan.interop.NativeMethods.TF_SetAttrString;
import static capstan.interop.NativeMethods.TF_SetAttrStringList;
import static capstan.interop.NativeMethods.TF_SetAttrTensor;
import static capstan.interop.NativeMethods.TF_SetAttrType;
import static capstan.interop.NativeMethods.TF_SetAttrTypeList;

import capstan.interop.Utf8;
import java.lang.reflect.Array;
import java.nio.ByteBuffer;
import java.util.Arrays;

/** Sets an attr from a Java value, whose class gives the attr's kind. */
final class Attributes {
  private Attributes() {}

  static void setOnEagerOp(NativeCall call, long op, String name, Object given) {
    Object value = normalize(name, given);
    if (value instanceof Long number) {
      TFE_OpSetAttrInt(op, name, number);
    } else if (value instanceof Float number) {
      TFE_OpSetAttrFloat(op, name, number);
    } else if (value instanceof Boolean flag) {
      TFE_OpSetAttrBool(op, name, flag);
    } else if (value instanceof DataType type) {
      TFE_OpSetAttrType(op, name, type.code());
    } else if (value instanceof byte[] bytes) {
      TFE_OpSetAttrString(op, name, ByteBuffer.wrap(bytes));
    } else if (value instanceof Shape shape) {
      TFE_OpSetAttrShape(op, name, shape.dims(), shape.rawRank(), call.status());
    } else if (value instanceof Tensor tensor) {
      TFE_OpSetAttrTensor(op, name, call.resolved(tensor), call.status());
    } else if (value instanceof long[] numbers) {
      TFE_OpSetAttrIntList(op, name, numbers, numbers.length);
    } else if (value instanceof float[] numbers) {
      TFE_OpSetAttrFloatList(op, name, numbers, numbers.length);
    } else if (value instanceof boolean[] flags) {
      TFE_OpSetAttrBoolList(op, name, flags, flags.length);
    } else if (value instanceof DataType[] types) {
      TFE_OpSetAttrTypeList(op, name, codes(types), types.length);
    } else if (value instanceof byte[][] strings) {
      TFE_OpSetAttrStringList(op, name, strings);
    } else {
      TFE_OpSetAttrShapeList(op, name, dims((Shape[]) value), call.status());
    }
    call.check();
  }

  static void setOnNode(NativeCall call, long node, String name, Object given) {
    Object value = normalize(name, given);
    if (value instanceof Long number) {
      TF_SetAttrInt(node, name, number);
    } else if (value instanceof Float number) {
      TF_SetAttrFloat(node, name, number);
    } else if (value instanceof Boolean flag) {
      TF_SetAttrBool(node, name, flag);
    } else if (value instanceof DataType type) {
      TF_SetAttrType(node, name, type.code());
    } else if (value instanceof byte[] bytes) {
      TF_SetAttrString(node, name, ByteBuffer.wrap(bytes));
    } else if (value instanceof Shape shape) {
      TF_SetAttrShape(node, name, shape.dims(), shape.rawRank());
    } else if (value instanceof Tensor tensor) {
      TF_SetAttrTensor(node, name, call.resolved(tensor), call.status());
    } else if (value instanceof long[] numbers) {
      TF_SetAttrIntList(node, name, numbers, numbers.length);
    } else if (value instanceof float[] numbers) {
      TF_SetAttrFloatList(node, name, numbers, numbers.length);
    } else if (value instanceof boolean[] flags) {
      TF_SetAttrBoolList(node, name, flags, flags.length);
    } else if (value instanceof DataType[] types) {
      TF_SetAttrTypeList(node, name, codes(types), types.length);
    } else if (value instanceof byte[][] strings) {
      TF_SetAttrStringList(node, name, strings);
    } else {
      TF_SetAttrShapeList(node, name, dims((Shape[]) value));
    }
    call.check();
  }

  /** A value of one of the classes above, which shares no array with {@code value}. */
  static Object normalize(String name, Object value) {
    if (value instanceof Integer || value instanceof Long) {
      return ((Number) value).longValue();
    } else if (value instanceof Float || value instanceof Double) {
      return ((Number) value).floatValue();
    } else if (value instanceof String text) {
      return Utf8.bytesOf(text);
    } else if (value instanceof String[] texts) {
      return Elements.utf8(texts);
    } else if (value instanceof int[] numbers) {
      return Arrays.stream(numbers).asLongStream().toArray();
    } else if (value instanceof Boolean
        || value instanceof DataType
        || value instanceof Shape
        || value instanceof Tensor
        || value instanceof byte[]
        || value instanceof byte[][]
        || value instanceof long[]
        || value instanceof float[]
        || value instanceof boolean[]
        || value instanceof DataType[]
        || value instanceof Shape[]) {
      return snapshot(value);
    }
    String found = value == null ? "null" : "a " + value.getClass().getTypeName();
    throw new IllegalArgumentException("the attr " + name + " cannot be " + found);
  }

  /** A copy of an array, or any other value itself. */
  static Object snapshot(Object value) {
    if (value == null || !value.getClass().isArray()) {
      return value;
    }
    int length = Array.getLength(value);
    Object copy = Array.newInstance(value.getClass().getComponentType(), length);
    System.arraycopy(value, 0, copy, 0, length);
    return copy;
  }

  private static int[] codes(DataType[] types) {
    return Arrays.stream(types).mapToInt(DataType::code).toArray();
  }

  private static long[][] dims(Shape[] shapes) {
    return Arrays.stream(shapes).map(Shape::dims).toArray(long[][]::new);
  }
}
