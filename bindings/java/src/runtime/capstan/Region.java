package capstan;

/** A change to how this thread's ops run, which lasts until it is closed. */
public interface Region extends AutoCloseable {
  /** Ends the change. Closing again does nothing. */
  @Override
  void close();
}
