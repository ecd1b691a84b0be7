import capstan.Accuracy;
import capstan.Adam;
import capstan.Dataset;
import capstan.Dense;
import capstan.EarlyStopping;
import capstan.Embedding;
import capstan.FitOptions;
import capstan.GlobalAveragePool;
import capstan.Progress;
import capstan.RandomTensors;
import capstan.Sequential;
import capstan.SparseCategoricalCrossEntropy;
import capstan.Tensor;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.text.Normalizer;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.regex.MatchResult;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.apache.commons.csv.CSVFormat;
import org.apache.commons.csv.CSVParser;
import org.apache.commons.csv.CSVRecord;

/** Sorts texts of any length into classes. They are a CSV file's columns "label" and "text". */
public final class TextClassifier {
  private static final Pattern WORD = Pattern.compile("[\\p{L}\\p{N}]+");

  // Token 0 is padding, and 1 is any word that is not in the vocabulary.
  private final Map<String, Integer> vocabulary = new HashMap<>();
  private final List<String> classes;

  private record Row(String label, String text) {}

  private TextClassifier(List<Row> rows) {
    classes = rows.stream().map(Row::label).distinct().toList();
    rows.stream()
        .flatMap(row -> words(row.text()))
        .forEach(word -> vocabulary.putIfAbsent(word, vocabulary.size() + 2));
  }

  /** With no arguments, it lists them. */
  public static void main(String[] args) throws IOException {
    if (args.length != 1) {
      System.err.println("Usage: TextClassifier FILE.csv");
      System.exit(2);
    }
    Thread.currentThread().setUncaughtExceptionHandler((main, error) -> System.err.println(error));
    List<Row> rows = read(Path.of(args[0]));
    new TextClassifier(rows).train(rows);
  }

  private static List<Row> read(Path file) throws IOException {
    var format = CSVFormat.DEFAULT.builder().setHeader().setIgnoreHeaderCase(true).setTrim(true);
    format.setAllowMissingColumnNames(true);
    String text = Files.readString(file).replace("\uFEFF", ""); // Excel's byte order mark.
    String contents = Normalizer.normalize(text, Normalizer.Form.NFC);
    List<Row> rows = new ArrayList<>();
    for (CSVRecord row : CSVParser.parse(contents, format.build())) {
      // A comma outside quotes would otherwise cut a text short.
      if (!row.isConsistent()) {
        throw new IOException(
            "Row " + row.getRecordNumber() + " does not have as many commas as the header.");
      }
      rows.add(new Row(row.get("label"), row.get("text")));
    }
    rows.removeIf(row -> row.label().isEmpty());
    return rows;
  }

  private static Stream<String> words(String text) {
    return WORD.matcher(text.toLowerCase(Locale.ROOT)).results().map(MatchResult::group);
  }

  private Tensor tokens(String text) {
    return Tensor.of(words(text).mapToInt(word -> vocabulary.getOrDefault(word, 1)).toArray());
  }

  private List<Tensor> example(Row row) {
    return List.of(tokens(row.text()), Tensor.scalar(classes.indexOf(row.label())));
  }

  private void train(List<Row> rows) {
    System.out.println(
        rows.size() + " texts of " + classes.size() + " classes: " + String.join(", ", classes));
    RandomTensors.setSeed(1);
    // Each batch is padded to its longest text. The embedding's mask keeps that out of the mean.
    try (var examples = Dataset.from(rows, this::example);
        var parts = examples.split(0.2);
        var training = parts.training().cache().shuffle().paddedBatch(32);
        var validation = parts.validation().paddedBatch(32);
        var model =
            new Sequential(
                Embedding.builder(vocabulary.size() + 2, 32).maskZero(true).build(),
                new GlobalAveragePool(),
                new Dense(classes.size()));
        var optimizer = new Adam(0.01)) {
      var loss = new SparseCategoricalCrossEntropy();
      var options = new FitOptions().epochs(20).validation(validation).metrics(new Accuracy());
      options.earlyStopping(new EarlyStopping().patience(2).minDelta(0.01));
      model.fit(training, optimizer, loss, options.progress(Progress.console()));

      String question = "Will the judge hear my lawyer?";
      int answer = model.call(tokens(question).expandDims(0)).argMax(1).toInt();
      System.out.println(question + " " + classes.get(answer));
      var figures = model.evaluate(validation, loss, new Accuracy());
      System.out.printf(Locale.ROOT, "validation accuracy %.4f%n", figures.get("accuracy"));
    }
  }
}
