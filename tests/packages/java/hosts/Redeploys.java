import java.lang.ref.PhantomReference;
import java.lang.ref.Reference;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.function.LongSupplier;

/** Deploys an app again and again, as a server does. The arguments are its folder and the jar. */
final class Redeploys {
  private static final int AT_ONCE = 4;
  private static final long FORGOTTEN = 4 << 20;

  public static void main(String[] args) throws Exception {
    URL[] classPath = {Path.of(args[0]).toUri().toURL(), Path.of(args[1]).toUri().toURL()};
    // Its threads outlive every app.
    ExecutorService pool = Executors.newFixedThreadPool(2);
    try {
      for (int round = 0; round < 3; round++) {
        List<Reference<ClassLoader>> dropped = deploy(classPath, pool);
        for (int tries = 0; !dropped.stream().allMatch(each -> each.refersTo(null)); tries++) {
          if (tries == 200) {
            throw new AssertionError("a class loader is never collected");
          }
          System.gc();
          Thread.sleep(20);
        }
      }
    } finally {
      pool.shutdown();
    }
    System.out.println("every class loader was collected");
  }

  private static List<Reference<ClassLoader>> deploy(URL[] classPath, ExecutorService pool)
      throws Exception {
    List<URLClassLoader> loaders = new ArrayList<>();
    List<Callable<Object>> starts = new ArrayList<>();
    for (int i = 0; i < AT_ONCE; i++) {
      URLClassLoader loader = new URLClassLoader(classPath);
      loaders.add(loader);
      starts.add(
          () -> loader.loadClass("capstan.CapstanRuntime").getMethod("version").invoke(null));
    }
    for (Future<Object> start : pool.invokeAll(starts)) {
      start.get();
    }
    List<Reference<ClassLoader>> references = new ArrayList<>();
    for (URLClassLoader loader : loaders) {
      long bytes = pool.submit(() -> run(loader)).get();
      references.add(new PhantomReference<>(loader, null));
      // Fewer would mean a library for each app, and more that an earlier one's were not freed.
      if (bytes / FORGOTTEN != references.size()) {
        throw new AssertionError(references.size() + " apps have " + bytes + " bytes of tensors");
      }
    }
    for (URLClassLoader loader : loaders) {
      loader.close();
    }
    return references;
  }

  private static long run(ClassLoader loader) throws ReflectiveOperationException {
    Thread.currentThread().setContextClassLoader(loader);
    try {
      return ((LongSupplier) loader.loadClass("App").getConstructor().newInstance()).getAsLong();
    } finally {
      Thread.currentThread().setContextClassLoader(null);
    }
  }
}
