package capstan;

import static capstan.interop.NativeMethods.Capstan_InitialValue;

/**
 * Keras's ways to draw a weight's first value. Its last two dimensions are its inputs and outputs,
 * and any before them its window.
 */
public enum Initializer {
  // The ordinals are the values of Capstan_Initializer.

  /** Uniform, with a variance of 2 / (inputs + outputs). */
  GLOROT_UNIFORM,
  /** Truncated normal, with a variance of 2 / (inputs + outputs). */
  GLOROT_NORMAL,
  /** Uniform, with a variance of 2 / inputs. */
  HE_UNIFORM,
  /** Truncated normal, with a variance of 2 / inputs. */
  HE_NORMAL,
  /** Uniform, with a variance of 1 / inputs. */
  LECUN_UNIFORM,
  /** Truncated normal, with a variance of 1 / inputs. */
  LECUN_NORMAL,
  /** A random orthogonal matrix. */
  ORTHOGONAL,
  /** Uniform, from -0.05 up to 0.05. */
  RANDOM_UNIFORM,
  /** Normal, with a standard deviation of 0.05. */
  RANDOM_NORMAL,
  /** Zeros. */
  ZEROS,
  /** Ones. */
  ONES;

  /** Draws a float32 tensor. */
  public Tensor create(long... dims) {
    return create(DataType.FLOAT32, dims);
  }

  /** Draws a tensor. */
  public Tensor create(DataType type, long... dims) {
    return NativeCall.tensorOf(
        frame -> Capstan_InitialValue(frame, ordinal(), type.code(), dims, dims.length));
  }
}
