package capstan;

import static capstan.interop.NativeMethods.Capstan_FeaturesAdd;
import static capstan.interop.NativeMethods.Capstan_FeaturesAddImage;
import static capstan.interop.NativeMethods.Capstan_NewFeatures;

import capstan.interop.NativeMethods;
import java.util.Objects;
import java.util.function.Supplier;

/**
 * What to take from each tf.train.Example of a TFRecord file. With no dimensions it is a scalar,
 * and the first may be -1, for any length. A missing feature is an error, unless it has a default
 * value or may have any length.
 */
public final class Feature {
  private final String name;
  private final DataType type;
  private final long[] dims;
  private final Supplier<Tensor> fallback;
  private final ImageOptions image;

  private Feature(
      String name, DataType type, long[] dims, Supplier<Tensor> fallback, ImageOptions image) {
    this.name = Objects.requireNonNull(name, "the name is null");
    this.type = type;
    this.dims = dims.clone();
    this.fallback = fallback;
    this.image = image;
  }

  /** A float list, as float32. */
  public static Feature floats(String name, long... dims) {
    return new Feature(name, DataType.FLOAT32, dims, null, null);
  }

  /** An int64 list. */
  public static Feature integers(String name, long... dims) {
    return new Feature(name, DataType.INT64, dims, null, null);
  }

  /** A bytes list, as strings. */
  public static Feature strings(String name, long... dims) {
    return new Feature(name, DataType.STRING, dims, null, null);
  }

  /** The bytes of an image file, decoded in parallel as by {@link Images#decode}. */
  public static Feature image(String name, ImageOptions options) {
    return new Feature(name, DataType.STRING, new long[0], null, Objects.requireNonNull(options));
  }

  /** The same feature, filled with this value where it is missing. */
  public Feature defaultValue(long value) {
    return withFallback(() -> Tensor.scalar(type, value));
  }

  /** The same for floats. */
  public Feature defaultValue(double value) {
    return withFallback(() -> Tensor.scalar(type, value));
  }

  /** The same for strings. */
  public Feature defaultValue(String value) {
    return withFallback(() -> Tensor.scalar(value));
  }

  private Feature withFallback(Supplier<Tensor> value) {
    if (image != null) {
      throw new IllegalStateException("an image takes no default value");
    }
    return new Feature(name, type, dims, value, null);
  }

  /** A {@code Capstan_Features} that lasts for the call. */
  static long listOf(NativeCall call, Feature[] features) {
    long list =
        call.temporary(
            Handle.of("features", Capstan_NewFeatures(), NativeMethods::Capstan_DeleteFeatures));
    for (Feature feature : features) {
      feature.addTo(call, list);
      call.checkUsage();
    }
    return list;
  }

  private void addTo(NativeCall call, long list) {
    if (image != null) {
      Capstan_FeaturesAddImage(
          list, name, image.height(), image.width(), image.channels(), image.crop(), call.status());
    } else {
      long value = fallback == null ? 0 : call.temporary(fallback.get());
      Capstan_FeaturesAdd(list, name, type.code(), dims, dims.length, value, call.status());
    }
  }
}
