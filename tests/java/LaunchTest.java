package capstan.tests;

import static capstan.tests.Checks.assertFails;
import static org.junit.jupiter.api.Assertions.assertEquals;

import capstan.CapstanException;
import capstan.Distributed;
import capstan.Tensor;
import capstan.TensorScope;
import java.time.Duration;
import java.util.List;
import org.junit.jupiter.api.Test;

/** tests/distributed/hosts.py runs {@link #main} under launchers, and checks what it prints. */
class LaunchTest {
  public static void main(String[] args) throws InterruptedException {
    try {
      System.out.println("rank " + Distributed.rank() + " of " + Distributed.size());
      if (args[0].equals("stuck")) {
        Thread.sleep(Distributed.rank() == 1 ? Long.MAX_VALUE : 0);
        Distributed.setTimeout(Duration.ofMillis(250));
        Distributed.barrier();
      }
    } catch (CapstanException error) {
      System.out.println(error.getClass().getSimpleName() + ": " + error.getMessage());
    }
    try (var scope = new TensorScope()) {
      System.out.println("still alive: " + Tensor.scalar(1).add(1).toInt());
    }
  }

  @Test
  void timeoutIsHalfAnHourUntilItIsSet() {
    Duration usual = Distributed.timeout();
    assertEquals(Duration.ofMinutes(30), usual);
    for (Duration timeout : List.of(Duration.ofMillis(1500), Distributed.FOREVER, usual)) {
      Distributed.setTimeout(timeout);
      assertEquals(timeout, Distributed.timeout());
    }
    assertFails(CapstanException.class, () -> Distributed.setTimeout(Duration.ZERO), "positive");
  }
}
