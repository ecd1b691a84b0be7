package capstan.tests;

import static capstan.tests.Checks.assertFails;
import static capstan.tests.Checks.assertValues;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import capstan.GradientTape;
import capstan.InvalidArgumentException;
import capstan.ModelFunction;
import capstan.Ops;
import capstan.RaggedTensor;
import capstan.SavedModel;
import capstan.SparseTensor;
import capstan.Tensor;
import capstan.TensorValue;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Sparse and ragged tensors, alone and in a model's signatures. */
class SparseTest extends ScopedTest {
  private static final List<String> MODELS = List.of("tf1_sparse", "tf2_sparse");

  @TempDir Path directory;

  private static SavedModel load(String name) {
    return SavedModel.load(SavingTest.MODELS.resolveSibling("saving").resolve(name));
  }

  private static SparseTensor terms() {
    return SparseTensor.of(new long[][] {{0, 3}, {1, 0}}, Tensor.of(1f, 2f), 2, 5);
  }

  private static RaggedTensor rows() {
    return RaggedTensor.ofRows(new float[][] {{1, 2}, {}, {3}});
  }

  private static Tensor sums(SavedModel model, TensorValue terms) {
    return (Tensor) model.signature("sums").invoke(Map.of("terms", terms)).get("sums");
  }

  private static void assertServes(ModelFunction serve) {
    var results = serve.invoke(Map.of("rows", rows(), "terms", terms()));
    assertEquals(List.of("rows", "terms"), List.copyOf(results.keySet()));
    assertValues(((SparseTensor) results.get("terms")).toDense(), 0, 0, 0, 2, 0, 4, 0, 0, 0, 0);
    List<Tensor> rows = ((RaggedTensor) results.get("rows")).toRows();
    assertArrayEquals(
        new float[][] {{2, 3}, {}, {4}}, rows.stream().map(Tensor::toFloatArray).toArray());
  }

  private static void assertRefused(Runnable action, String... parts) {
    assertFails(InvalidArgumentException.class, action, parts);
  }

  @Test
  void scenario23SignaturesTakeAndGiveSparseAndRaggedValuesByName() {
    for (String name : MODELS) {
      try (var original = load(name)) {
        original.save(directory.resolve(name));
        try (var saved = SavedModel.load(directory.resolve(name))) {
          for (SavedModel model : List.of(original, saved)) {
            assertEquals(
                List.of("terms.indices", "terms.values", "terms.dense_shape"),
                model.signature("sums").inputNames());
            assertValues(sums(model, terms()), 1, 2);
            var lengths = model.signature("lengths").invoke(Map.of("rows", rows()));
            assertValues((Tensor) lengths.get("lengths"), 2, 0, 1);
            assertServes(model.signature("serve"));
          }
        }
      }
    }
  }

  @Test
  void gradientsReachTheValuesAndOtherKindsOrShapesAreRefused() {
    for (String name : MODELS) {
      try (var model = load(name);
          var tape = new GradientTape()) {
        SparseTensor terms = terms();
        tape.watch(terms.values());
        assertValues(tape.gradient(sums(model, terms).square(), terms.values()), 2, 4);
        assertRefused(() -> sums(model, SparseTensor.ofDense(Tensor.ones(2, 4))), "[?,5]", "[2,4]");
        assertRefused(() -> sums(model, rows()), "terms.indices", "terms.row_splits_0");
      }
    }
  }

  @Test
  void theyConvertToEachOtherAndToDense() {
    var unsorted = SparseTensor.of(new long[][] {{1, 0}, {0, 1}}, Tensor.of(3, 4), 2, 2);
    assertValues(unsorted.toDense(Tensor.scalar(-1)), -1, 4, 3, -1);
    assertValues(SparseTensor.ofDense(unsorted.toDense()).indices(), 0, 1, 1, 0);
    assertValues(SparseTensor.of(new long[0][], Tensor.of(new float[0]), 1, 2).toDense(), 0, 0);
    assertValues(rows().toDense(Tensor.scalar(9f)), 1, 2, 9, 9, 3, 9);
    assertValues(rows().toSparse().denseShape(), 3, 2);
    var words = RaggedTensor.ofRows(new String[][] {{"a"}, {"b", "c"}});
    assertArrayEquals(new String[] {"a", "", "b", "c"}, words.toDense().toStrings());
    var nested = RaggedTensor.of(rows().values(), Tensor.of(0L, 1L, 3L), rows().rowSplits().get(0));
    assertValues(nested.toDense(), 1, 2, 0, 0, 0, 0, 3, 0);
    nested.close();
    assertTrue(nested.values().isClosed() && nested.rowSplits().get(1).isClosed());
  }

  @Test
  void partsThatDoNotFitAreRefusedAtOnce() {
    long[][] outside = {{0, 5}};
    assertRefused(() -> SparseTensor.of(outside, Tensor.of(1f), 2, 5), "[0,5]", "out of range");
    assertRefused(() -> SparseTensor.of(outside, Tensor.of(1f, 2f), 2, 9), "float32[2]");
    assertRefused(() -> RaggedTensor.ofRowLengths(Tensor.ones(3), Tensor.of(1, 1)), "0 to 3");
  }

  @Test
  void anOpsMethodTellsItsListsApart() {
    var words = SparseTensor.of(new long[][] {{0, 0}}, Tensor.of("a"), 1, 1);
    Tensor ids = Tensor.ofNested(new long[][] {{7}});
    var crossed =
        Ops.sparseCrossV2(
            List.of(words.indices()),
            List.of(words.values()),
            List.of(words.denseShape()),
            List.of(ids, ids),
            Tensor.scalar("+"));
    assertArrayEquals(new String[] {"a+7+7"}, crossed.outputValues().toStrings());
  }
}
