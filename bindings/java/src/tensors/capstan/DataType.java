package capstan;

import static capstan.interop.NativeMethods.TF_BFLOAT16;
import static capstan.interop.NativeMethods.TF_BOOL;
import static capstan.interop.NativeMethods.TF_COMPLEX128;
import static capstan.interop.NativeMethods.TF_COMPLEX64;
import static capstan.interop.NativeMethods.TF_DOUBLE;
import static capstan.interop.NativeMethods.TF_FLOAT;
import static capstan.interop.NativeMethods.TF_HALF;
import static capstan.interop.NativeMethods.TF_INT16;
import static capstan.interop.NativeMethods.TF_INT32;
import static capstan.interop.NativeMethods.TF_INT64;
import static capstan.interop.NativeMethods.TF_INT8;
import static capstan.interop.NativeMethods.TF_RESOURCE;
import static capstan.interop.NativeMethods.TF_STRING;
import static capstan.interop.NativeMethods.TF_UINT16;
import static capstan.interop.NativeMethods.TF_UINT32;
import static capstan.interop.NativeMethods.TF_UINT64;
import static capstan.interop.NativeMethods.TF_UINT8;
import static capstan.interop.NativeMethods.TF_VARIANT;

import java.util.Locale;

/** The type of a tensor's elements. */
public enum DataType {
  /** IEEE half precision. */
  FLOAT16(TF_HALF, 2),
  /** The upper half of a float. */
  BFLOAT16(TF_BFLOAT16, 2),
  /** A float. */
  FLOAT32(TF_FLOAT, 4),
  /** A double. */
  FLOAT64(TF_DOUBLE, 8),
  /** A byte. */
  INT8(TF_INT8, 1),
  /** A short. */
  INT16(TF_INT16, 2),
  /** An int. */
  INT32(TF_INT32, 4),
  /** A long. */
  INT64(TF_INT64, 8),
  /** An unsigned 8-bit integer. */
  UINT8(TF_UINT8, 1),
  /** An unsigned 16-bit integer. */
  UINT16(TF_UINT16, 2),
  /** An unsigned 32-bit integer. */
  UINT32(TF_UINT32, 4),
  /** An unsigned 64-bit integer. */
  UINT64(TF_UINT64, 8),
  /** True or false, in one byte. */
  BOOL(TF_BOOL, 1),
  /** Two floats: the real part, then the imaginary. */
  COMPLEX64(TF_COMPLEX64, 8),
  /** Two doubles: the real part, then the imaginary. */
  COMPLEX128(TF_COMPLEX128, 16),
  /** Any sequence of bytes. */
  STRING(TF_STRING, 0),
  /** A reference to state, such as a variable. */
  RESOURCE(TF_RESOURCE, 0),
  /** An opaque value, such as a list of tensors. */
  VARIANT(TF_VARIANT, 0);

  private static final DataType[] ALL = values();

  /** A TensorFlow 1 reference has the code of its value plus this. */
  private static final int REFERENCE_OFFSET = 100;

  private final int code;
  private final int byteSize;

  DataType(int code, int byteSize) {
    this.code = code;
    this.byteSize = byteSize;
  }

  /** The type with this {@code TF_DataType} value. */
  static DataType fromCode(int code) {
    for (DataType type : ALL) {
      if (type.code == code % REFERENCE_OFFSET) {
        return type;
      }
    }
    throw new IllegalArgumentException("no supported data type has the code " + code);
  }

  /** The {@code TF_DataType} value. */
  int code() {
    return code;
  }

  /** The bytes of one element, or 0 for strings, resources and variants. */
  public int byteSize() {
    return byteSize;
  }

  /** Whether it is a signed or unsigned integer type. */
  public boolean isInteger() {
    return switch (this) {
      case INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64 -> true;
      default -> false;
    };
  }

  /** The name that errors and printed tensors use, such as {@code float32}. */
  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT);
  }
}
