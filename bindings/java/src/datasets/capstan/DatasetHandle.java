package capstan;

import java.util.Collections;
import java.util.List;
import java.util.Set;
import java.util.WeakHashMap;
import java.util.function.LongConsumer;

/**
 * Owns a dataset or a pass, and keeps alive the functions that it may call. The library holds them
 * weakly, or one that refers to its dataset would never be collected.
 */
final class DatasetHandle extends Handle {
  final Object[] needs;

  /** A loop that breaks off leaves its pass open, so the dataset closes those that remain. */
  final Set<DatasetPass> passes =
      Collections.synchronizedSet(Collections.newSetFromMap(new WeakHashMap<>()));

  private final String kind;

  DatasetHandle(String kind, long pointer, LongConsumer delete, Object[] needs) {
    super(pointer);
    this.kind = kind;
    this.needs = needs;
    freeWhenUnreachable(delete);
  }

  @Override
  String kind() {
    return kind;
  }

  @Override
  public void close() {
    super.close();
    List.of(passes.toArray(new DatasetPass[0])).forEach(DatasetPass::close);
  }
}
