package capstan;

/**
 * How to read an image, as in {@code ImageOptions.size(224).cropped()}.
 *
 * @param height the rows to resize it to. With the width, 0 is its own
 * @param width the columns
 * @param channels 3 for colour, or 1 for grey
 * @param crop whether to cut out its middle, where it would otherwise be stretched
 */
public record ImageOptions(int height, int width, int channels, boolean crop) {
  /** In colour, and stretched to a square. */
  public static ImageOptions size(int side) {
    return size(side, side);
  }

  /** In colour, and stretched to that size. */
  public static ImageOptions size(int height, int width) {
    return new ImageOptions(height, width, 3, false);
  }

  /** In colour, and as large as it is. */
  public static ImageOptions ownSize() {
    return size(0);
  }

  /** The same with that many channels. */
  public ImageOptions channels(int count) {
    return new ImageOptions(height, width, count, crop);
  }

  /** The same, with the middle cut out and nothing stretched. */
  public ImageOptions cropped() {
    return new ImageOptions(height, width, channels, true);
  }
}
