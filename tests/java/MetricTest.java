package capstan.tests;

import static capstan.tests.Checks.assertFails;
import static capstan.tests.Checks.assertValues;
import static org.junit.jupiter.api.Assertions.assertEquals;

import capstan.Accuracy;
import capstan.Average;
import capstan.Loss;
import capstan.Losses;
import capstan.Metric;
import capstan.Recall;
import capstan.Reduction;
import capstan.SparseCategoricalCrossEntropy;
import capstan.Tensor;
import capstan.TracedFunction;
import java.util.List;
import org.junit.jupiter.api.Test;

class MetricTest extends ScopedTest {
  private static Tensor logits() {
    return Tensor.of(new float[] {2, 0, 1, 0, 3, 1, 0, 1, 2}, 3, 3);
  }

  @Test
  void metricsCountAcrossBatchesEagerlyAndTraced() {
    Metric accuracy = own(new Accuracy());
    Metric recalls = own(new Recall(Average.NONE).named("recalls"));
    TracedFunction step =
        own(
            TracedFunction.builder()
                .of(
                    labels -> {
                      accuracy.update(labels, logits());
                      recalls.update(labels, logits());
                      return labels;
                    }));
    step.call(Tensor.of(0, 2, 2));
    step.call(Tensor.of(0, 1, 2));
    accuracy.update(Tensor.of(1, 0, 0), logits(), Tensor.of(4, 0, 0));

    assertEquals(0.5, accuracy.result());
    assertValues(recalls.resultTensor(true), 1, 1, 2.0 / 3);
    assertFails(IllegalStateException.class, recalls::result, "recalls", "resultTensor");
    accuracy.reset();
    assertEquals(Double.NaN, accuracy.result());
  }

  @Test
  void ownMetricsAndLossesSurviveCollectionAndPassOnTheirExceptions() {
    Tensor truth = Tensor.of(1f, 1f);
    final Metric close = own(Metric.of("close", (labels, y) -> y.sub(truth).abs().less(1.5)));
    final Metric gap = own(Metric.of("gap", (labels, y) -> List.of(truth, y), m -> m[1] - m[0]));
    final Loss cubic = own(Loss.of((labels, y) -> y.sub(truth).pow(3)));
    System.gc();
    Tensor guesses = Tensor.of(2f, 4f);
    close.update(truth, guesses);
    gap.update(truth, guesses);

    assertEquals(0.5, close.result());
    assertEquals(2, gap.result());
    assertValues(derivativeOf(y -> cubic.call(truth, y)).apply(guesses), 1.5, 13.5);
    Metric broken = own(Metric.of("broken", (labels, y) -> List.of(y).get(1)));
    assertFails(IndexOutOfBoundsException.class, () -> broken.update(truth, guesses));
  }

  @Test
  void lossObjectGivesWhatItsFunctionDoes() {
    Loss loss = own(new SparseCategoricalCrossEntropy(Reduction.MEAN, 0.1, -100));
    Tensor kept = logits().get(Tensor.of(0, 2));
    assertValues(
        loss.call(Tensor.of(0, -100, 1), logits()),
        Losses.sparseCategoricalCrossEntropy(Tensor.of(0, 1), kept, Reduction.MEAN, 0.1)
            .toDouble());
    assertEquals("sparse_categorical_cross_entropy", loss.name());
  }
}
