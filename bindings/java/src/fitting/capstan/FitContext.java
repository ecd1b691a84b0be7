package capstan;

import java.util.List;

/** What a {@link FitCallback} is told. */
public final class FitContext extends FitProgress {
  boolean stops;

  FitContext(List<Tensor> report) {
    super(report);
  }

  /** Ends the run, on every rank. An epoch that has begun is still validated and recorded. */
  public void stop() {
    stops = true;
  }
}
