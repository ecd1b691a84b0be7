package capstan;

/** An error that the native library reported. There is a subclass for each status code. */
public abstract class CapstanException extends RuntimeException {
  private static final long serialVersionUID = 1L;

  private final StatusCode code;

  /** What was learnt of its place after it was thrown. */
  private String ending;

  CapstanException(StatusCode code, String message) {
    super(message);
    this.code = code;
  }

  /** The status code. */
  public StatusCode code() {
    return code;
  }

  @Override
  public String getMessage() {
    return ending == null ? super.getMessage() : super.getMessage() + ending;
  }

  void endWith(String text) {
    ending = text;
  }
}
