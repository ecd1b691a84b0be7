package capstan;

import static capstan.interop.NativeMethods.Capstan_AssignPart;
import static capstan.interop.NativeMethods.Capstan_NewVariable;
import static capstan.interop.NativeMethods.Capstan_TensorId;
import static capstan.interop.NativeMethods.Capstan_VariableDataType;
import static capstan.interop.NativeMethods.Capstan_VariableIsTrainable;
import static capstan.interop.NativeMethods.Capstan_VariableName;
import static capstan.interop.NativeMethods.Capstan_VariableSetTrainable;
import static capstan.interop.NativeMethods.Capstan_VariableShape;
import static capstan.interop.NativeMethods.TFE_DeleteTensorHandle;
import static capstan.interop.NativeMethods.TFE_TensorHandleCopySharingTensor;

import capstan.interop.NativeMethods;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Supplier;

/**
 * A mutable tensor, such as a weight. Tapes watch the trainable variables that they see read. No
 * scope owns one: it lasts until it is closed or collected. Threads may share it.
 *
 * <p>Two objects for the same variable are equal, and each is closed separately.
 */
public final class Variable extends Operand implements LayerPart {
  /** The layers that keep this object open. */
  final AtomicInteger holders = new AtomicInteger();

  final long id;
  private final DataType dataType;
  private final PreparedOp reader;

  /** A trainable variable with no name. */
  public Variable(Tensor initialValue) {
    this(initialValue, null, true);
  }

  /** A trainable variable. */
  public Variable(Tensor initialValue, String name) {
    this(initialValue, name, true);
  }

  /** A variable of the type and shape of a value, which must not be symbolic. */
  public Variable(Tensor initialValue, String name, boolean trainable) {
    this(create(initialValue, name, trainable));
  }

  /** Takes over a resource handle. */
  Variable(long handle) {
    super(handle);
    freeWhenUnreachable(NativeMethods::TFE_DeleteTensorHandle);
    id = Capstan_TensorId(handle);
    dataType = DataType.fromCode(Capstan_VariableDataType(handle));
    reader = Ops.READ_VARIABLE_OP.prepare(new Object[] {dataType});
    Collector.account(shape().isKnown() ? elementCount() * dataType.byteSize() : 0);
  }

  private static long create(Tensor value, String name, boolean trainable) {
    return NativeCall.get(
        value, (handle, status) -> Capstan_NewVariable(handle, name, trainable, status));
  }

  /** A trainable variable whose first value is computed at once, even inside a trace. */
  @SuppressWarnings("try")
  public static Variable initialized(String name, Supplier<Tensor> initialValue) {
    try (Region eager = CapstanRuntime.runEagerly();
        TensorScope scope = new TensorScope()) {
      return new Variable(initialValue.get(), name);
    }
  }

  @Override
  public DataType dataType() {
    requireOpen();
    return dataType;
  }

  @Override
  public Shape shape() {
    return query(handle -> Shape.read(dims -> Capstan_VariableShape(handle, dims, dims.length)));
  }

  /** The name that it was given. Names need not be unique. */
  public String name() {
    return Results.text(NativeCall.get(this, NativeMethods::Capstan_VariableName));
  }

  /** Whether tapes watch it by themselves. */
  public boolean isTrainable() {
    return query(NativeMethods::Capstan_VariableIsTrainable);
  }

  /** Freezes or unfreezes it. State, such as moving statistics, stays untrainable. */
  public void setTrainable(boolean trainable) {
    NativeCall.run(
        this, (handle, status) -> Capstan_VariableSetTrainable(handle, trainable, status));
  }

  /** The present value, which later assignments do not change. */
  public Tensor read() {
    return reader.call(this);
  }

  /** Replaces the value with one of the same type and shape. */
  public void assign(Operand value) {
    Ops.assignVariableOp(this, value, new Ops.AssignVariableOpOptions().validateShape(true));
  }

  /** Assigns to the part that {@link #get(Subscript...)} gives, in one step. It broadcasts. */
  public void assignAt(Operand value, Subscript... subscripts) {
    long[] numbers = Subscript.encode(subscripts);
    try (NativeCall call = new NativeCall()) {
      long[] tensors = call.values(Subscript.tensorsIn(subscripts));
      Results.value(
          Capstan_AssignPart(
              call.frame(),
              call.pointer(this),
              numbers,
              subscripts.length,
              tensors,
              tensors.length,
              call.value(value)));
    }
  }

  /** Fills a part with a number. */
  public void assignAt(double number, Subscript... subscripts) {
    try (Tensor value = Tensor.scalar(dataType, number)) {
      assignAt(value, subscripts);
    }
  }

  /** Fills a part with a number. */
  public void assignAt(long number, Subscript... subscripts) {
    try (Tensor value = Tensor.scalar(dataType, number)) {
      assignAt(value, subscripts);
    }
  }

  /** Adds to the value. */
  public void assignAdd(Operand value) {
    Ops.assignAddVariableOp(this, value);
  }

  /** Subtracts from the value. */
  public void assignSub(Operand value) {
    Ops.assignSubVariableOp(this, value);
  }

  @Override
  public Tensor gather(Operand indices, int axis) {
    return axis == 0 ? Ops.resourceGather(this, indices, dataType) : super.gather(indices, axis);
  }

  /** The resource tensor that refers to this variable, as graphs know it. */
  public Tensor resource() {
    return Tensor.adopt(NativeCall.get(this, NativeMethods::TFE_TensorHandleCopySharingTensor));
  }

  @Override
  public boolean equals(Object other) {
    return other instanceof Variable variable && id == variable.id;
  }

  @Override
  public int hashCode() {
    return Long.hashCode(id);
  }

  /** The name and the present value. No tape or trace sees this read. */
  @Override
  public String toString() {
    if (isClosed()) {
      return "closed variable";
    }
    try (Tensor value = Tensor.adopt(acquireValue(0))) {
      return name().isEmpty() ? value.toString() : name() + ": " + value;
    }
  }

  /** The value lives for one call only: while it does, an assignment has to copy the variable. */
  @Override
  long acquireValue(long frame) {
    long handle = pin();
    try {
      return reader.callOnHandle(frame, handle);
    } finally {
      unpin();
    }
  }

  @Override
  void releaseValue(long value) {
    TFE_DeleteTensorHandle(value);
  }
}
