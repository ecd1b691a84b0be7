package capstan;

import java.util.Arrays;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** One op of the table, and its prepared forms for the attr values that have been used. */
final class OpType {
  /** A program that never repeats its attrs must not grow the cache for ever. */
  private static final int CACHE_LIMIT = 256;

  private final String name;
  private final int resourceInputs;
  private final String[] attrNames;
  private final Map<Key, Entry> cache = new ConcurrentHashMap<>();
  // Threads race to set these two, which is harmless: the objects are immutable.
  private PreparedOp withDefaults;
  private Entry latest;

  OpType(String name, int resourceInputs, String... attrNames) {
    this.name = name;
    this.resourceInputs = resourceInputs;
    this.attrNames = attrNames;
  }

  PreparedOp prepare() {
    PreparedOp op = withDefaults;
    if (op == null) {
      op = new PreparedOp(name, resourceInputs, attrNames, new Object[0]);
      withDefaults = op;
    }
    return op;
  }

  /** Takes the attrs in the order of their names, with null for a default. */
  PreparedOp prepare(Object[] values) {
    Entry entry = latest;
    if (entry == null || !Arrays.deepEquals(entry.key.values, values)) {
      entry = cache.get(new Key(values));
      if (entry == null) {
        Object[] copy = Arrays.stream(values).map(Attributes::snapshot).toArray();
        entry = new Entry(new Key(copy), new PreparedOp(name, resourceInputs, attrNames, copy));
        if (cache.size() >= CACHE_LIMIT) {
          cache.clear();
        }
        cache.put(entry.key, entry);
      }
      latest = entry;
    }
    return entry.op;
  }

  /** For an op with a tensor among its attrs, which the cache would keep alive. Close it. */
  PreparedOp prepareOnce(Object[] values) {
    return new PreparedOp(name, resourceInputs, attrNames, values);
  }

  private record Entry(Key key, PreparedOp op) {}

  private record Key(Object[] values) {
    @Override
    public boolean equals(Object other) {
      return other instanceof Key key && Arrays.deepEquals(values, key.values);
    }

    @Override
    public int hashCode() {
      return Arrays.deepHashCode(values);
    }
  }
}
