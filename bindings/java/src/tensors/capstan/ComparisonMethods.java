package capstan;

/** The methods of an {@link Operand} that give a bool for each element. */
public interface ComparisonMethods {
  /** Where {@code this == other}. */
  default Tensor equal(Operand other) {
    return Ops.equal(self(), other);
  }

  /** Where {@code this == other}. */
  default Tensor equal(double other) {
    return Ops.EQUAL.prepare().callWith(self(), other, false);
  }

  /** Where {@code this == other}. */
  default Tensor equal(long other) {
    return Ops.EQUAL.prepare().callWith(self(), other, false);
  }

  /** Where {@code this != other}. */
  default Tensor notEqual(Operand other) {
    return Ops.notEqual(self(), other);
  }

  /** Where {@code this != other}. */
  default Tensor notEqual(double other) {
    return Ops.NOT_EQUAL.prepare().callWith(self(), other, false);
  }

  /** Where {@code this != other}. */
  default Tensor notEqual(long other) {
    return Ops.NOT_EQUAL.prepare().callWith(self(), other, false);
  }

  /** Where {@code this > other}. */
  default Tensor greater(Operand other) {
    return Ops.greater(self(), other);
  }

  /** Where {@code this > other}. */
  default Tensor greater(double other) {
    return Ops.GREATER.prepare().callWith(self(), other, false);
  }

  /** Where {@code this > other}. */
  default Tensor greater(long other) {
    return Ops.GREATER.prepare().callWith(self(), other, false);
  }

  /** Where {@code this >= other}. */
  default Tensor greaterEqual(Operand other) {
    return Ops.greaterEqual(self(), other);
  }

  /** Where {@code this >= other}. */
  default Tensor greaterEqual(double other) {
    return Ops.GREATER_EQUAL.prepare().callWith(self(), other, false);
  }

  /** Where {@code this >= other}. */
  default Tensor greaterEqual(long other) {
    return Ops.GREATER_EQUAL.prepare().callWith(self(), other, false);
  }

  /** Where {@code this < other}. */
  default Tensor less(Operand other) {
    return Ops.less(self(), other);
  }

  /** Where {@code this < other}. */
  default Tensor less(double other) {
    return Ops.LESS.prepare().callWith(self(), other, false);
  }

  /** Where {@code this < other}. */
  default Tensor less(long other) {
    return Ops.LESS.prepare().callWith(self(), other, false);
  }

  /** Where {@code this <= other}. */
  default Tensor lessEqual(Operand other) {
    return Ops.lessEqual(self(), other);
  }

  /** Where {@code this <= other}. */
  default Tensor lessEqual(double other) {
    return Ops.LESS_EQUAL.prepare().callWith(self(), other, false);
  }

  /** Where {@code this <= other}. */
  default Tensor lessEqual(long other) {
    return Ops.LESS_EQUAL.prepare().callWith(self(), other, false);
  }

  /** Where both this and {@code other} are true. */
  default Tensor and(Operand other) {
    return Ops.logicalAnd(self(), other);
  }

  /** Where this or {@code other} is true. */
  default Tensor or(Operand other) {
    return Ops.logicalOr(self(), other);
  }

  /** Where this is false. */
  default Tensor not() {
    return Ops.logicalNot(self());
  }

  private Operand self() {
    return (Operand) this;
  }
}
