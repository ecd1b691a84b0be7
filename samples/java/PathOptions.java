import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import java.util.Set;

/** A command line whose options all name files. */
final class PathOptions {
  private PathOptions() {}

  /** Prints the usage and exits if an option is unknown, missing or has no value. */
  static Map<String, Path> parse(
      String[] args, String usage, Set<String> required, Map<String, Path> defaults) {
    Map<String, Path> paths = new HashMap<>(defaults);
    for (int i = 0; i + 1 < args.length; i += 2) {
      paths.put(args[i], Path.of(args[i + 1]));
    }
    if (args.length % 2 != 0
        || !paths.keySet().containsAll(required)
        || paths.size() != required.size() + defaults.size()) {
      System.err.println(usage);
      System.exit(2);
    }
    return paths;
  }
}
