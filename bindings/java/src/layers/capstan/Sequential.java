package capstan;

import java.util.List;

/** Layers applied one after another. Their paths are their positions, as in {@code 0/kernel}. */
public final class Sequential extends Layer {
  private final List<Layer> layers;

  /** Takes over these layers, and closes them when it is closed. */
  public Sequential(Layer... layers) {
    this.layers = List.of(layers);
    for (int i = 0; i < layers.length; i++) {
      add(Integer.toString(i), layers[i]);
    }
  }

  /** The layers, in order. */
  public List<Layer> layers() {
    return layers;
  }

  @Override
  protected Tensor forward(Tensor input, boolean training) {
    Tensor value = input;
    boolean unshared = false;
    for (Layer layer : layers) {
      Tensor next = layer.call(value, training);
      // What only built-in layers have seen can go at once, and its memory serve the next one.
      if (unshared && layer instanceof NativeLayer) {
        value.close();
      }
      unshared = layer instanceof NativeLayer;
      value = next;
    }
    return value;
  }
}
