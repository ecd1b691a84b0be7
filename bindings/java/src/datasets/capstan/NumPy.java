package capstan;

import static capstan.interop.NativeMethods.Capstan_ReadNpy;
import static capstan.interop.NativeMethods.Capstan_ReadNpz;

import java.nio.file.Path;
import java.util.Arrays;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** Reads NumPy's files whole. {@link Dataset#fromNpy} reads them by rows. */
public final class NumPy {
  private NumPy() {}

  /** Reads the array of a .npy file. */
  public static Tensor readNpy(Path file) {
    return Tensor.adopt(NativeCall.get(status -> Capstan_ReadNpy(NativeCall.path(file), status)));
  }

  /** Reads the named arrays of a .npz file, or all of them. */
  public static Map<String, Tensor> readNpz(Path file, String... names) {
    try (NativeCall call = new NativeCall()) {
      long wanted = call.names(Arrays.stream(names).distinct().toList());
      long[] items =
          Results.items(call.check(Capstan_ReadNpz(NativeCall.path(file), wanted, call.status())));
      List<String> found = Results.names(items[0]);
      Map<String, Tensor> arrays = new LinkedHashMap<>();
      for (int i = 0; i < found.size(); i++) {
        arrays.put(found.get(i), Tensor.adopt(items[i + 1]));
      }
      return Collections.unmodifiableMap(arrays);
    }
  }
}
