package capstan;

/** Lowers the learning rate when a figure no longer improves. */
public final class Plateau {
  final NamedArguments arguments = new NamedArguments();
  String monitor;

  /** To a tenth, with a patience of 2 epochs. */
  public Plateau() {}

  /** The figure. By default it is {@code val_loss}, or with no validation {@code loss}. */
  public Plateau monitor(String figure) {
    monitor = figure;
    return this;
  }

  /** Which way is better. Only a metric of your own needs it. */
  public Plateau higherIsBetter(boolean higher) {
    return arguments.put(this, "higher_is_better", higher ? 1 : 0);
  }

  /** After how many epochs without improvement it does so. */
  public Plateau patience(int epochs) {
    return arguments.put(this, "patience", epochs);
  }

  /** The largest gain that is no improvement; 0.0001 by default. */
  public Plateau minDelta(double delta) {
    return arguments.put(this, "min_delta", delta);
  }

  /** What the rate is multiplied by. */
  public Plateau factor(double factor) {
    return arguments.put(this, "factor", factor);
  }

  /** The lowest rate that it sets. */
  public Plateau minRate(double rate) {
    return arguments.put(this, "min_rate", rate);
  }

  /** How many epochs after a change do not count towards the next. */
  public Plateau cooldown(int epochs) {
    return arguments.put(this, "cooldown", epochs);
  }
}
