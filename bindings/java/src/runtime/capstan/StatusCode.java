package capstan;

/** Why a call failed. The names are those of {@code TF_Code}. */
public enum StatusCode {
  /** No failure. */
  OK,
  /** The caller cancelled the work. */
  CANCELLED,
  /** No other code applies. */
  UNKNOWN,
  /** An argument is wrong, whatever the state of the program. */
  INVALID_ARGUMENT,
  /** Time ran out. */
  DEADLINE_EXCEEDED,
  /** A file, op, key or node does not exist. */
  NOT_FOUND,
  /** Something to be created exists already. */
  ALREADY_EXISTS,
  /** The system refused access. */
  PERMISSION_DENIED,
  /** Memory, disk space or stack ran out. */
  RESOURCE_EXHAUSTED,
  /** An object is not in the state that the call needs. */
  FAILED_PRECONDITION,
  /** The work was abandoned because of a conflict. */
  ABORTED,
  /** A position lies past the end. */
  OUT_OF_RANGE,
  /** Capstan does not support it. */
  UNIMPLEMENTED,
  /** A bug in the library. */
  INTERNAL,
  /** A passing condition prevented the work. */
  UNAVAILABLE,
  /** A file is truncated or corrupt. */
  DATA_LOSS,
  /** Credentials are missing or wrong. */
  UNAUTHENTICATED
}
