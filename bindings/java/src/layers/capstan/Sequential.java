package capstan;

import static capstan.interop.NativeMethods.Capstan_NewSequential;

import java.util.List;

/**
 * Gives each layer the outputs of the one before. Their paths are their positions, as in {@code
 * 0/kernel}.
 */
public final class Sequential extends Layer {
  private final List<Layer> layers;

  /** Takes these layers as its parts. */
  public Sequential(Layer... layers) {
    super(status -> create(List.of(layers), status));
    this.layers = List.of(layers);
    this.layers.forEach(held::hold);
  }

  /** The layers, in order. */
  public List<Layer> layers() {
    return layers;
  }

  @Override
  void settleParts() {
    layers.forEach(Layer::settle);
  }

  private static long create(List<Layer> layers, long status) {
    try (NativeCall call = new NativeCall()) {
      long[] handles = NativeCall.map(layers, layer -> call.pointer(layer.handle));
      return Capstan_NewSequential(handles, handles.length, status);
    }
  }
}
