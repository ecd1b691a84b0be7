package capstan;

/** Stops a fit whose figure no longer improves. */
public final class EarlyStopping {
  final NamedArguments arguments = new NamedArguments();
  String monitor;

  /** With a patience of 3 epochs. It restores the best weights. */
  public EarlyStopping() {}

  /** The figure. By default it is {@code val_loss}, or with no validation {@code loss}. */
  public EarlyStopping monitor(String figure) {
    monitor = figure;
    return this;
  }

  /** Which way is better. Only a metric of your own needs it. */
  public EarlyStopping higherIsBetter(boolean higher) {
    return arguments.put(this, "higher_is_better", higher ? 1 : 0);
  }

  /** After how many epochs without improvement it stops. */
  public EarlyStopping patience(int epochs) {
    return arguments.put(this, "patience", epochs);
  }

  /** The largest gain that is no improvement; 0 by default. */
  public EarlyStopping minDelta(double delta) {
    return arguments.put(this, "min_delta", delta);
  }

  /** Whether the model ends as it was at its best epoch, stopped or not. */
  public EarlyStopping restoreBest(boolean restore) {
    return arguments.put(this, "restore_best", restore);
  }
}
