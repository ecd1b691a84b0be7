package capstan;

/** An error that the native library reported. There is a subclass for each status code. */
public abstract class CapstanException extends RuntimeException {
  private static final long serialVersionUID = 1L;

  private final StatusCode code;

  CapstanException(StatusCode code, String message) {
    super(message);
    this.code = code;
  }

  /** The status code. */
  public StatusCode code() {
    return code;
  }
}
