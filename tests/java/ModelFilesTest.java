package capstan.tests;

import static capstan.tests.Checks.assertContains;
import static capstan.tests.Checks.assertFails;
import static capstan.tests.Checks.assertValues;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import capstan.CapstanException;
import capstan.Checkpoint;
import capstan.DataType;
import capstan.Dense;
import capstan.GradientTape;
import capstan.InvalidArgumentException;
import capstan.ModelFunction;
import capstan.PermissionDeniedException;
import capstan.SavedModel;
import capstan.Sequential;
import capstan.Sgd;
import capstan.SummaryWriter;
import capstan.Tensor;
import capstan.TensorSpec;
import capstan.TracedFunction;
import capstan.UnimplementedException;
import capstan.Variable;
import java.io.IOException;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.jar.JarEntry;
import java.util.jar.JarOutputStream;
import java.util.jar.Manifest;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.DisabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.api.io.TempDir;

/** What a model's files must keep, and which files load. */
class ModelFilesTest extends ScopedTest {
  private static final Path FIXTURES = SavingTest.MODELS.resolveSibling("saving");
  private static final TensorSpec SCALAR = TensorSpec.of(DataType.FLOAT32);

  @TempDir Path directory;

  private static List<Path> filesUnder(Path folder) throws IOException {
    try (var paths = Files.walk(folder)) {
      return paths.filter(Files::isRegularFile).toList();
    }
  }

  private static void deleteFiles(Path folder) throws IOException {
    for (Path file : filesUnder(folder)) {
      Files.delete(file);
    }
  }

  private static Tensor score(SavedModel model) {
    return model.signature("serving_default").call(Tensor.scalar("green"));
  }

  private Path copy(String name) throws IOException {
    for (Path file : filesUnder(FIXTURES.resolve(name))) {
      Path copy = directory.resolve(FIXTURES.relativize(file));
      Files.createDirectories(copy.getParent());
      Files.copy(file, copy);
    }
    return directory.resolve(name);
  }

  @Test
  void weightsThatKerasFrozeLoadFrozenAndAreSavedAsTheyThenAre() {
    for (String name : List.of("keras3_frozen", "tf_keras_frozen")) {
      SavedModel model = own(SavedModel.load(FIXTURES.resolve(name)));
      assertEquals(
          List.of("head/kernel", "head/bias"),
          model.trainableVariables().stream().map(v -> v.name().replace("net/", "")).toList());
      model.variables().stream()
          .filter(v -> v.name().contains("late/"))
          .forEach(v -> v.setTrainable(true));
      model.save(directory);
      assertEquals(4, own(SavedModel.load(directory)).trainableVariables().size());
    }
  }

  @Test
  void unfreezingAKerasModelTrainsItsWeightsAndNotItsStatistics() {
    for (String name : List.of("keras3_frozen", "tf_keras_frozen")) {
      Sequential model = own(new Sequential(SavedModel.load(FIXTURES.resolve(name)), new Dense(1)));
      Tensor x = Tensor.of(new float[] {1, 2, 3, 5}, 2, 2);
      model.call(x);
      assertEquals(4, model.trainableVariables().size());
      model.setTrainable(true);
      assertEquals(10, model.trainableVariables().size());

      List<Variable> variables = model.variables();
      List<Tensor> before = variables.stream().map(Variable::read).toList();
      try (var tape = new GradientTape()) {
        own(new Sgd(0.1)).minimize(tape, model.call(x), model.trainableVariables());
      }
      for (int i = 0; i < variables.size(); i++) {
        Variable variable = variables.get(i);
        boolean same =
            Arrays.equals(before.get(i).toDoubleArray(), variable.read().toDoubleArray());
        assertEquals(variable.isTrainable(), !same, variable.name());
      }
    }
  }

  @Test
  void scenario21OutputsAndInputsKeepTheirOrder() {
    TracedFunction named =
        TracedFunction.builder()
            .signature(SCALAR, SCALAR)
            .ofLists(x -> List.of(x.get(0).add(x.get(1)), x.get(0).sub(x.get(1))));
    TracedFunction many =
        TracedFunction.builder()
            .signature(SCALAR)
            .ofLists(x -> IntStream.range(0, 12).mapToObj(n -> x.get(0).mul((float) n)).toList());
    SavedModel model = own(new SavedModel());
    model.add("named", own(named), List.of("x", "b"), List.of("score", "embedding"));
    model.add("many", own(many));
    model.save(directory);

    for (Path path : List.of(directory, FIXTURES.resolveSibling("data/ordered_model"))) {
      SavedModel loaded = own(SavedModel.load(path));
      for (ModelFunction f : List.of(loaded.signature("named"), loaded.function("named"))) {
        assertEquals(List.of("x", "b"), f.inputNames());
        assertEquals(List.of("score", "embedding"), f.outputNames());
        assertValues(f.callAll(List.of(Tensor.scalar(5f), Tensor.scalar(2f))).get(0), 7);
      }
      for (ModelFunction f : List.of(loaded.signature("many"), loaded.function("many"))) {
        assertEquals(
            IntStream.range(0, 12).mapToObj(n -> (float) n).toList(),
            f.callAll(List.of(Tensor.scalar(1f))).stream().map(Tensor::toFloat).toList());
      }
    }
  }

  @Test
  void textModelsWithTwoMetaGraphsAreSavedWholeAfterTheOriginalIsDeleted() throws IOException {
    Path original = copy("tf1_two_graphs");
    SavedModel model = own(SavedModel.load(original));
    deleteFiles(original);
    Path saved = directory.resolve("copy");
    model.save(saved);
    assertValues(own(SavedModel.load(saved, "train")).variable("beta1_power"), 0.9);
    assertValues(score(own(SavedModel.load(saved))), 15);
  }

  @Test
  void newModelsCarryTheAssetsOfTheModelsThatTheyWrap() throws IOException {
    Path original = copy("reads_asset");
    SavedModel inner = own(SavedModel.load(original));
    TracedFunction read = own(TracedFunction.of(() -> inner.function("read").call()));
    read.call();
    Path saved = directory.resolve("outer");
    own(new SavedModel()).add("read", read).save(saved);
    deleteFiles(original);
    assertContains(own(SavedModel.load(saved)).function("read").call().toStrings()[0], "green");
  }

  @Test
  void scenario24ModelsWithVocabulariesAreResourcesOfJars() throws IOException {
    Path jar = directory.resolve("my app.jar");
    try (var output = new JarOutputStream(Files.newOutputStream(jar), new Manifest())) {
      output.putNextEntry(new JarEntry("models/tf1_in_module/"));
      List<Path> files = new ArrayList<>(filesUnder(FIXTURES.resolve("tf1_in_module")));
      files.add(FIXTURES.resolve("vocabulary.zip"));
      files.add(FIXTURES.resolve("onnx/two_layers.onnx"));
      for (Path file : files) {
        String name = FIXTURES.relativize(file).toString().replace('\\', '/');
        output.putNextEntry(new JarEntry("models/" + name));
        Files.copy(file, output);
      }
    }
    List<SavedModel> models = new ArrayList<>();
    try (var loader = new URLClassLoader(new URL[] {jar.toUri().toURL()}, null)) {
      models.add(own(SavedModel.load(loader.getResource("models/tf1_in_module"))));
      models.add(own(SavedModel.load(loader.getResource("models/vocabulary.zip"))));
      models.add(own(SavedModel.load(loader.getResourceAsStream("models/vocabulary.zip"))));
    }
    Files.delete(jar);
    models.add(own(SavedModel.load(FIXTURES.resolve("tf1_in_module").toUri().toURL())));
    for (SavedModel model : models) {
      assertValues(score(model), 15);
      model.save(directory.resolve("copy"));
      assertValues(score(own(SavedModel.load(directory.resolve("copy")))), 15);
    }
  }

  @Test
  @DisabledOnOs(value = OS.WINDOWS, disabledReason = "a Path cannot hold a URL there")
  void fileUrlsArePathsAndOtherSchemesAreRefusedByName() {
    SavedModel model = own(SavedModel.load(Path.of(FIXTURES.resolve("module").toUri().toString())));
    model.save(Path.of(directory.resolve("a b").toUri().toString()));
    assertTrue(Files.exists(directory.resolve("a b/saved_model.pb")));
    Path remote = Path.of("gs://bucket/x");
    Checkpoint checkpoint = new Checkpoint().add("w", model.variable("w"));
    assertFails(UnimplementedException.class, () -> model.save(remote), "'gs'");
    assertFails(UnimplementedException.class, () -> checkpoint.save(remote), "'gs'");
    assertFails(UnimplementedException.class, () -> new SummaryWriter(remote), "'gs'");
  }

  @Test
  @DisabledOnOs(value = OS.WINDOWS, disabledReason = "it needs symbolic links")
  void modelsFromTfxLoadThroughLinksIntoStoresButNotThroughOthers() throws IOException {
    Path path = copy("tf1_in_module");
    List<Path> files = filesUnder(path);
    for (Path file : files) {
      Path bucket = Files.createDirectories(directory.resolve("cache/a" + files.indexOf(file)));
      Files.createSymbolicLink(file, Files.move(file, bucket.resolve("contents")));
    }
    assertValues(score(own(SavedModel.load(path))), 15);

    Path asset = path.resolve("assets/words.txt");
    Files.delete(asset);
    Files.createSymbolicLink(asset, Files.writeString(directory.resolve("secret"), "private"));
    assertFails(PermissionDeniedException.class, () -> SavedModel.load(path), "outside");
  }

  @Test
  void scenario19FilesOfOtherFormatsAreNamedWithTheirCures() {
    Map.of(
            "foreign/model.keras", new String[] {"a Keras model", "model.export"},
            "foreign/model.h5", new String[] {"HDF5", "model.export"},
            "foreign/model.tflite", new String[] {"TensorFlow Lite", "converted from"},
            "../models/frozen/convnet/graph.pb", new String[] {"frozen graph", "Session"})
        .forEach(
            (name, parts) ->
                assertFails(
                    InvalidArgumentException.class,
                    () -> SavedModel.load(FIXTURES.resolve(name)),
                    parts));
  }

  @Test
  void gitLfsPointersAreNamed() throws IOException {
    Path path = copy("module");
    Files.writeString(
        path.resolve("variables/variables.index"), "version https://git-lfs.github.com/spec/v1\n");
    assertFails(CapstanException.class, () -> SavedModel.load(path), "git lfs pull");
  }

  @Test
  @DisabledOnOs(value = OS.WINDOWS, disabledReason = "it needs symbolic links")
  void foldersThatCannotBeReadGiveTheSystemsReason() throws IOException {
    // Root may read any folder, but nobody can enter a link to itself.
    Path loop = Files.createSymbolicLink(directory.resolve("loop"), Path.of("loop"));
    assertFails(
        CapstanException.class,
        () -> SavedModel.load(loop.resolve("model")),
        "ymbolic link"); // glibc and musl word the rest differently.
    Files.delete(loop);
  }
}
