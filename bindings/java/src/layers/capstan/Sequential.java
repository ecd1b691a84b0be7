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
    super(
        status ->
            BuiltIns.compose(
                List.of(layers), all -> Capstan_NewSequential(all, all.length, status)));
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
}
