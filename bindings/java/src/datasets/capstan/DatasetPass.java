package capstan;

import static capstan.interop.NativeMethods.Capstan_PassNext;

import capstan.interop.NativeMethods;
import java.util.Iterator;
import java.util.List;
import java.util.NoSuchElementException;

/**
 * One pass over a {@link Dataset}. An element's tensors are closed when the next is taken or the
 * pass ends, unless {@link Tensor#keep} keeps them. Closing the pass stops its threads.
 */
public final class DatasetPass implements Iterator<List<Tensor>>, AutoCloseable {
  private final DatasetHandle dataset;
  private final DatasetHandle handle;

  /** Null until it is asked for, and empty at the end. */
  private List<Tensor> upcoming;

  private volatile TensorScope upcomingScope;
  private volatile TensorScope currentScope;

  DatasetPass(DatasetHandle dataset) {
    this.dataset = dataset;
    long pointer = NativeCall.get(dataset, NativeMethods::Capstan_NewPass);
    handle = new DatasetHandle("pass", pointer, NativeMethods::Capstan_DeletePass, dataset.needs);
    dataset.passes.add(this);
  }

  @Override
  public boolean hasNext() {
    if (upcoming != null) {
      return !upcoming.isEmpty();
    }
    // The scope owns the element alone: the caller's loop body runs outside it.
    ThreadState state = ThreadState.current();
    TensorScope callers = state.scope();
    upcomingScope = new TensorScope();
    try {
      upcoming = pull();
    } finally {
      state.enter(callers);
    }
    if (upcoming.isEmpty()) {
      close();
    }
    return !upcoming.isEmpty();
  }

  @Override
  public List<Tensor> next() {
    if (!hasNext()) {
      throw new NoSuchElementException("the dataset has no more elements");
    }
    if (currentScope != null) {
      currentScope.close();
    }
    currentScope = upcomingScope;
    List<Tensor> element = upcoming;
    upcoming = null;
    return element;
  }

  @Override
  public void close() {
    dataset.passes.remove(this);
    handle.close();
    for (TensorScope scope : new TensorScope[] {currentScope, upcomingScope}) {
      if (scope != null) {
        scope.close();
      }
    }
  }

  /** The next element, for the caller's scope to own. */
  List<Tensor> detachNext() {
    List<Tensor> element = next();
    element.forEach(Tensor::moveToOuterScope);
    return element;
  }

  private List<Tensor> pull() {
    boolean goesOn = false;
    try (NativeCall call = new NativeCall()) {
      List<Tensor> element =
          call.tensors(Capstan_PassNext(call.frame(), call.pointer(handle), call.status()));
      goesOn = true;
      return element;
    } finally {
      if (!goesOn) {
        close();
      }
    }
  }
}
