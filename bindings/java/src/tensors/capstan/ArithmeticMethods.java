package capstan;

/** The arithmetic of an {@link Operand}, element by element. */
public interface ArithmeticMethods {
  /** {@code this + other}. */
  default Tensor add(Operand other) {
    return Ops.addV2(self(), other);
  }

  /** {@code this + number}. */
  default Tensor add(double number) {
    return Ops.ADD_V2.prepare().callWith(self(), number, false);
  }

  /** {@code this + number}. */
  default Tensor add(long number) {
    return Ops.ADD_V2.prepare().callWith(self(), number, false);
  }

  /** {@code this - other}. */
  default Tensor sub(Operand other) {
    return Ops.sub(self(), other);
  }

  /** {@code this - number}. */
  default Tensor sub(double number) {
    return Ops.SUB.prepare().callWith(self(), number, false);
  }

  /** {@code this - number}. */
  default Tensor sub(long number) {
    return Ops.SUB.prepare().callWith(self(), number, false);
  }

  /** {@code this * other}. */
  default Tensor mul(Operand other) {
    return Ops.mul(self(), other);
  }

  /** {@code this * number}. */
  default Tensor mul(double number) {
    return Ops.MUL.prepare().callWith(self(), number, false);
  }

  /** {@code this * number}. */
  default Tensor mul(long number) {
    return Ops.MUL.prepare().callWith(self(), number, false);
  }

  /** {@code this / other}. For integers it rounds towards zero, as in Java. */
  default Tensor div(Operand other) {
    return Ops.div(self(), other);
  }

  /** {@code this / number}. */
  default Tensor div(double number) {
    return Ops.DIV.prepare().callWith(self(), number, false);
  }

  /** {@code this / number}. */
  default Tensor div(long number) {
    return Ops.DIV.prepare().callWith(self(), number, false);
  }

  /** {@code number - this}. */
  default Tensor subFrom(double number) {
    return Ops.SUB.prepare().callWith(self(), number, true);
  }

  /** {@code number - this}. */
  default Tensor subFrom(long number) {
    return Ops.SUB.prepare().callWith(self(), number, true);
  }

  /** {@code number / this}. */
  default Tensor divInto(double number) {
    return Ops.DIV.prepare().callWith(self(), number, true);
  }

  /** {@code number / this}. */
  default Tensor divInto(long number) {
    return Ops.DIV.prepare().callWith(self(), number, true);
  }

  /** {@code this % other}, which as in Java has the sign of this. */
  default Tensor mod(Operand other) {
    return Ops.truncateMod(self(), other);
  }

  /** {@code this % other}, which as in Java has the sign of this. */
  default Tensor mod(double other) {
    return Ops.TRUNCATE_MOD.prepare().callWith(self(), other, false);
  }

  /** {@code this % other}, which as in Java has the sign of this. */
  default Tensor mod(long other) {
    return Ops.TRUNCATE_MOD.prepare().callWith(self(), other, false);
  }

  /** The remainder that has the sign of {@code other}, as NumPy's {@code %} does. */
  default Tensor floorMod(Operand other) {
    return Ops.floorMod(self(), other);
  }

  /** The remainder that has the sign of {@code other}, as NumPy's {@code %} does. */
  default Tensor floorMod(double other) {
    return Ops.FLOOR_MOD.prepare().callWith(self(), other, false);
  }

  /** The remainder that has the sign of {@code other}, as NumPy's {@code %} does. */
  default Tensor floorMod(long other) {
    return Ops.FLOOR_MOD.prepare().callWith(self(), other, false);
  }

  /** Each element to the power of {@code other}. */
  default Tensor pow(Operand other) {
    return Ops.pow(self(), other);
  }

  /** Each element to the power of {@code other}. */
  default Tensor pow(double other) {
    return Ops.POW.prepare().callWith(self(), other, false);
  }

  /** Each element to the power of {@code other}. */
  default Tensor pow(long other) {
    return Ops.POW.prepare().callWith(self(), other, false);
  }

  /** The larger of this and {@code other}, element by element. */
  default Tensor maximum(Operand other) {
    return Ops.maximum(self(), other);
  }

  /** The larger of this and {@code other}, element by element. */
  default Tensor maximum(double other) {
    return Ops.MAXIMUM.prepare().callWith(self(), other, false);
  }

  /** The larger of this and {@code other}, element by element. */
  default Tensor maximum(long other) {
    return Ops.MAXIMUM.prepare().callWith(self(), other, false);
  }

  /** The smaller of this and {@code other}, element by element. */
  default Tensor minimum(Operand other) {
    return Ops.minimum(self(), other);
  }

  /** The smaller of this and {@code other}, element by element. */
  default Tensor minimum(double other) {
    return Ops.MINIMUM.prepare().callWith(self(), other, false);
  }

  /** The smaller of this and {@code other}, element by element. */
  default Tensor minimum(long other) {
    return Ops.MINIMUM.prepare().callWith(self(), other, false);
  }

  /** {@code -this}. */
  default Tensor neg() {
    return Ops.neg(self());
  }

  /** The absolute value of each real element. */
  default Tensor abs() {
    return Ops.abs(self());
  }

  /** The square of each element. */
  default Tensor square() {
    return Ops.square(self());
  }

  /** The square root of each element. */
  default Tensor sqrt() {
    return Ops.sqrt(self());
  }

  /** The exponential of each element. */
  default Tensor exp() {
    return Ops.exp(self());
  }

  /** The natural logarithm of each element. */
  default Tensor log() {
    return Ops.log(self());
  }

  /** The sine of each element. */
  default Tensor sin() {
    return Ops.sin(self());
  }

  /** The cosine of each element. */
  default Tensor cos() {
    return Ops.cos(self());
  }

  /** The hyperbolic tangent of each element. */
  default Tensor tanh() {
    return Ops.tanh(self());
  }

  /** The logistic function of each element. */
  default Tensor sigmoid() {
    return Ops.sigmoid(self());
  }

  /** Each element, or 0 where it is negative. */
  default Tensor relu() {
    return Ops.relu(self());
  }

  /** The same value, through which no gradient passes. */
  default Tensor stopGradient() {
    return Ops.stopGradient(self());
  }

  /** Each element, limited to the range from {@code low} to {@code high}. */
  default Tensor clip(Operand low, Operand high) {
    return Ops.clipByValue(self(), low, high);
  }

  /** Each element, limited to the range from {@code low} to {@code high}. */
  default Tensor clip(double low, double high) {
    try (Tensor least = Tensor.scalar(self().dataType(), low);
        Tensor most = Tensor.scalar(self().dataType(), high)) {
      return clip(least, most);
    }
  }

  /** Each element, limited to the range from {@code low} to {@code high}. */
  default Tensor clip(long low, long high) {
    try (Tensor least = Tensor.scalar(self().dataType(), low);
        Tensor most = Tensor.scalar(self().dataType(), high)) {
      return clip(least, most);
    }
  }

  private Operand self() {
    return (Operand) this;
  }
}
