package capstan.tests;

import static capstan.tests.Checks.assertFails;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import capstan.CapstanException;
import capstan.CapstanRuntime;
import capstan.Ops;
import capstan.Tensor;
import capstan.TensorScope;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.api.io.TempDir;

/** JUnit starts {@link #main} under mock control groups. */
class PoolTest {
  private static final int MEBIBYTE = 1 << 20;

  public static void main(String[] args) throws Exception {
    assertEquals(1, CapstanRuntime.threadCount());
    assertFails(CapstanException.class, () -> fill(300), "cannot allocate");
    for (int mebibytes = 8; mebibytes <= 64; mebibytes += 4) {
      fill(mebibytes);
      long pooled = CapstanRuntime.pooledBytes() / MEBIBYTE;
      assertTrue(pooled >= mebibytes && pooled <= 128, pooled + " MiB are pooled");
    }
    long resident = residentMebibytes();
    assertTrue(resident < 256, resident + " MiB are resident");
    for (int i = 0; residentMebibytes() > resident - 48 || CapstanRuntime.pooledBytes() > 0; i++) {
      assertTrue(i < 600, "the pool keeps idle memory");
      Thread.sleep(100);
    }
  }

  private static void fill(int mebibytes) {
    try (var scope = new TensorScope()) {
      Ops.fill(Tensor.of(mebibytes, MEBIBYTE / Float.BYTES), Tensor.scalar(1f));
    }
  }

  private static long residentMebibytes() throws IOException {
    String status = Files.readString(Path.of("/proc/self/status"));
    return Long.parseLong(status.split("VmRSS:\\s+")[1].split(" ")[0]) / 1024;
  }

  @Test
  @EnabledOnOs(value = OS.LINUX, disabledReason = "it needs control groups")
  void poolFollowsTheLimitsOfParentGroupsAndEmptiesWhenIdle(@TempDir Path process)
      throws Exception {
    Files.writeString(process.resolve("cgroup"), "1:cpu,memory:/pod/task\n");
    Files.writeString(
        process.resolve("mountinfo"),
        "1 0 0:1 / " + process + "/groups rw - cgroup none rw,cpu,memory\n");
    Path parent = Files.createDirectories(process.resolve("groups/pod/task")).getParent();
    Files.writeString(parent.resolve("memory.limit_in_bytes"), 256 * MEBIBYTE + "\n");
    Files.writeString(parent.resolve("cpu.cfs_quota_us"), "100000\n");
    Files.writeString(parent.resolve("cpu.cfs_period_us"), "100000\n");

    List<String> arguments =
        List.of(
            "-Dcapstan.library.path=" + ChildJvm.LIBRARIES,
            "-cp",
            ChildJvm.CLASS_PATH,
            PoolTest.class.getName());
    var child = new ChildJvm(Map.of("CAPSTAN_PROC_SELF", process.toString()), arguments);
    ChildJvm.Outcome outcome = child.finish();
    assertEquals(0, outcome.status(), outcome.output());
  }
}
