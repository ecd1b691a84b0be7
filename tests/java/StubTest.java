package capstan.tests;

import static capstan.interop.NativeMethods.Capstan_DeleteCallback;
import static capstan.interop.NativeMethods.Capstan_NewStringTensor;
import static capstan.interop.NativeMethods.Capstan_Subscript;
import static capstan.interop.NativeMethods.Capstan_TensorShape;
import static capstan.interop.NativeMethods.TF_ABORTED;
import static capstan.interop.NativeMethods.TF_DeleteStatus;
import static capstan.interop.NativeMethods.TF_Message;
import static capstan.interop.NativeMethods.TF_NOT_FOUND;
import static capstan.interop.NativeMethods.TF_NewStatus;
import static capstan.interop.NativeMethods.TF_OperationOutputType;
import static capstan.interop.NativeMethods.TF_SetStatus;
import static capstan.tests.Checks.assertFails;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotNull;

import capstan.Tensor;
import capstan.interop.Callbacks;
import java.lang.module.ModuleDescriptor;
import java.lang.module.ModuleFinder;
import java.lang.ref.WeakReference;
import java.nio.FloatBuffer;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.Test;

/** The internal stubs, which the tests can reach because they run on the class path. */
class StubTest extends ScopedTest {
  @Test
  void theModuleDoesNotExportThem() throws Exception {
    Path jar = Path.of(Tensor.class.getProtectionDomain().getCodeSource().getLocation().toURI());
    ModuleDescriptor module = ModuleFinder.of(jar).find("capstan").orElseThrow().descriptor();
    assertEquals(
        List.of("capstan"),
        module.exports().stream().map(ModuleDescriptor.Exports::source).toList());
  }

  @Test
  void textCrossesAsStandardUtf8() {
    long status = TF_NewStatus();
    TF_SetStatus(status, TF_NOT_FOUND, "é模😀".repeat(200));
    assertEquals("é模😀".repeat(200), TF_Message(status));
    assertFails(
        IllegalArgumentException.class, () -> TF_SetStatus(status, TF_NOT_FOUND, "a\0b"), "NUL");
    TF_DeleteStatus(status);
  }

  @Test
  void arraysShorterThanTheirCountsAreRefused() {
    Class<IllegalArgumentException> bad = IllegalArgumentException.class;
    assertFails(bad, () -> Capstan_TensorShape(0, new long[2], 3), "dims", "length 2", "needs 3");
    assertFails(bad, () -> Capstan_Subscript(0, 0, new long[7], 2), "needs 8");
    assertFails(bad, () -> TF_OperationOutputType(new long[1]), "needs 2");
    FloatBuffer data = FloatBuffer.allocate(1);
    assertFails(bad, () -> Capstan_NewStringTensor(0, null, 0, data, new long[0], 1), "lengths");
  }

  @Test
  void callbacksAreReleasedOnWhicheverThreadDeletesThem() throws Exception {
    Object captured = new Object();
    var reference = new WeakReference<>(captured);
    long callback = Callbacks.create(holding(captured));
    captured = null;
    System.gc();
    assertNotNull(reference.get());
    CompletableFuture.runAsync(() -> Capstan_DeleteCallback(callback)).join();
    collectUntil(() -> reference.get() == null);
  }

  private static Callbacks.Body holding(Object captured) {
    return (invocation, result) -> TF_SetStatus(result, TF_ABORTED, captured.toString());
  }
}
