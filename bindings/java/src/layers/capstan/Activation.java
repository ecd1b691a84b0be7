package capstan;

import static capstan.interop.NativeMethods.Capstan_Activate;

/** The function that a layer applies to its output. */
public enum Activation {
  // The ordinals are the values of Capstan_Activation.

  /** The input itself. */
  NONE,
  /** {@code max(x, 0)}. */
  RELU,
  /** {@code min(max(x, 0), 6)}. */
  RELU6,
  /** {@code max(x, 0.2 x)}. */
  LEAKY_RELU,
  /** {@code exp(x) - 1} below 0, and {@code x} above. */
  ELU,
  /** The scaled ELU of self-normalising networks. */
  SELU,
  /** {@code x} times the normal distribution function, in its exact form. */
  GELU,
  /** {@code x sigmoid(x)}. */
  SILU,
  /** {@code 1 / (1 + exp(-x))}. */
  SIGMOID,
  /** The hyperbolic tangent. */
  TANH,
  /** {@code log(1 + exp(x))}. */
  SOFTPLUS,
  /** The softmax over the last axis. */
  SOFTMAX,
  /** The logarithm of the softmax over the last axis. */
  LOG_SOFTMAX;

  /** Applies it. */
  public Tensor apply(Operand input) {
    try (NativeCall call = new NativeCall()) {
      return call.tensor(Capstan_Activate(call.frame(), ordinal(), call.value(input)));
    }
  }
}
