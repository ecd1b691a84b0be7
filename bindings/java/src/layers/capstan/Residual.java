package capstan;

import static capstan.interop.NativeMethods.Capstan_NewResidual;

import java.util.List;
import java.util.Optional;

/** Adds a layer's output to its input. Its parts are named {@code inner} and {@code shortcut}. */
public final class Residual extends Layer {
  private final List<Layer> layers;

  /** Takes the layer as its part. It gets every input, and its first output is added. */
  public Residual(Layer inner) {
    this(List.of(inner));
  }

  /** The same, where {@code shortcut} gives the input the shape that {@code inner} gives. */
  public Residual(Layer inner, Layer shortcut) {
    this(List.of(inner, shortcut));
  }

  private Residual(List<Layer> layers) {
    super(
        status ->
            BuiltIns.compose(
                layers, all -> Capstan_NewResidual(all[0], all.length > 1 ? all[1] : 0, status)));
    this.layers = layers;
    layers.forEach(held::hold);
  }

  /** The layer whose output is added. */
  public Layer inner() {
    return layers.get(0);
  }

  /** The layer that the input goes through on its way to the sum. */
  public Optional<Layer> shortcut() {
    return layers.stream().skip(1).findFirst();
  }

  @Override
  void settleParts() {
    layers.forEach(Layer::settle);
  }
}
