import capstan.Tensor;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;

/** Loading and using the library must leave the host's thread on all of its cores. */
final class Affinity {
  public static void main(String[] args) throws IOException {
    String before = cores();
    Tensor.ones(512, 512).matMul(Tensor.ones(512, 512));
    System.out.println(cores().equals(before) ? "the cores are as before" : "only on " + cores());
  }

  private static String cores() throws IOException {
    String status = Files.readString(Path.of("/proc/thread-self/status"));
    return status.split("Cpus_allowed_list:\\s+")[1].split("\n")[0];
  }
}
