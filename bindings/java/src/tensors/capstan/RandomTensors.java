package capstan;

import static capstan.interop.NativeMethods.Capstan_RandomIntegers;
import static capstan.interop.NativeMethods.Capstan_RandomNormal;
import static capstan.interop.NativeMethods.Capstan_RandomPermutation;
import static capstan.interop.NativeMethods.Capstan_RandomUniform;
import static capstan.interop.NativeMethods.Capstan_SetRandomSeed;

/** Random tensors from one process-wide stream. In a traced function, each call draws afresh. */
public final class RandomTensors {
  private RandomTensors() {}

  /**
   * Restarts the stream, which initializers, dropout and shuffling use too. The same draws in the
   * same order then repeat exactly, whatever the thread count.
   */
  public static void setSeed(long seed) {
    NativeCall.run(status -> Capstan_SetRandomSeed(seed, status));
  }

  /** Float32 numbers from 0 up to 1. */
  public static Tensor uniform(long... dims) {
    return uniform(DataType.FLOAT32, 0, 1, dims);
  }

  /** Floating-point numbers from {@code low} up to {@code high}. */
  public static Tensor uniform(DataType type, double low, double high, long... dims) {
    return NativeCall.tensorOf(
        frame -> Capstan_RandomUniform(frame, type.code(), dims, dims.length, low, high));
  }

  /** Float32 numbers of mean 0 and standard deviation 1. */
  public static Tensor normal(long... dims) {
    return normal(DataType.FLOAT32, 0, 1, dims);
  }

  /** Normally distributed numbers. */
  public static Tensor normal(DataType type, double mean, double stddev, long... dims) {
    return NativeCall.tensorOf(
        frame -> Capstan_RandomNormal(frame, type.code(), dims, dims.length, mean, stddev, false));
  }

  /** Float32 numbers of mean 0 and standard deviation 1, drawn again unless between -2 and 2. */
  public static Tensor truncatedNormal(long... dims) {
    return truncatedNormal(DataType.FLOAT32, 0, 1, dims);
  }

  /** Normally distributed numbers within two standard deviations of the mean. */
  public static Tensor truncatedNormal(DataType type, double mean, double stddev, long... dims) {
    return NativeCall.tensorOf(
        frame -> Capstan_RandomNormal(frame, type.code(), dims, dims.length, mean, stddev, true));
  }

  /** Int32 or int64 numbers from {@code low} up to but without {@code high}. */
  public static Tensor integers(DataType type, long low, long high, long... dims) {
    return NativeCall.tensorOf(
        frame -> Capstan_RandomIntegers(frame, type.code(), dims, dims.length, low, high));
  }

  /** The int32 numbers from 0 to {@code count - 1}, shuffled. */
  public static Tensor permutation(int count) {
    return NativeCall.tensorOf(frame -> Capstan_RandomPermutation(frame, count));
  }
}
