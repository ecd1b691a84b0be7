import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.net.MalformedURLException;
import java.net.URL;
import java.net.URLClassLoader;
import java.net.URLConnection;
import java.net.URLStreamHandler;
import java.nio.channels.ClosedByInterruptException;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import java.util.zip.ZipEntry;
import java.util.zip.ZipFile;
import java.util.zip.ZipInputStream;

/**
 * Runs the app with a jar that is inside another, and so has no file. The arguments are the app's
 * folder, the outer jar, the inner one's name, and when to interrupt the first load.
 */
final class Nested extends URLStreamHandler {
  private final Map<String, byte[]> entries = new HashMap<>();
  private boolean interruptsNextRead;

  public static void main(String[] args) throws Exception {
    Nested handler = new Nested();
    try (var outer = new ZipFile(args[1]);
        var inner = new ZipInputStream(outer.getInputStream(outer.getEntry(args[2])))) {
      for (ZipEntry entry = inner.getNextEntry(); entry != null; entry = inner.getNextEntry()) {
        handler.entries.put("/" + entry.getName(), inner.readAllBytes());
      }
    }
    var loader = new URLClassLoader(handler.classPath(args[0]));

    handler.interruptsNextRead = args[3].equals("during");
    if (args[3].equals("before")) {
      Thread.currentThread().interrupt();
    }
    loader.loadClass("capstan.CapstanRuntime").getMethod("version").invoke(null);
    if (Thread.interrupted() == args[3].equals("never")) {
      throw new AssertionError("the load changed whether the thread is interrupted");
    }
    loader.loadClass("App").getMethod("main", String[].class).invoke(null, (Object) args);
  }

  private URL[] classPath(String app) throws MalformedURLException {
    return new URL[] {Path.of(app).toUri().toURL(), new URL("nested", "", -1, "/", this)};
  }

  @Override
  protected URLConnection openConnection(URL url) {
    return new URLConnection(url) {
      @Override
      public void connect() {}

      @Override
      public InputStream getInputStream() throws IOException {
        return read(url.getPath());
      }
    };
  }

  /** The library is read as through a channel, which an interrupt closes. */
  private InputStream read(String name) throws IOException {
    if (name.contains("/libcapstan.")) {
      if (interruptsNextRead) {
        interruptsNextRead = false;
        Thread.currentThread().interrupt();
      }
      if (Thread.currentThread().isInterrupted()) {
        throw new ClosedByInterruptException();
      }
    }
    if (!entries.containsKey(name)) {
      throw new IOException(name);
    }
    return new ByteArrayInputStream(entries.get(name));
  }
}
