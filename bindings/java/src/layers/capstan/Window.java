package capstan;

/**
 * The window that a convolution or a pooling layer slides over an image.
 *
 * @param height its rows
 * @param width its columns
 * @param strideHeight the rows that it moves by
 * @param strideWidth the columns that it moves by
 * @param padding what it does at the edges
 */
public record Window(int height, int width, int strideHeight, int strideWidth, Padding padding) {
  /** A square window that moves equally along both axes. */
  public static Window square(int size, int stride, Padding padding) {
    return new Window(size, size, stride, stride, padding);
  }
}
