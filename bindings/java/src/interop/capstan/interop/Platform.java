package capstan.interop;

import java.io.File;
import java.io.FileInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Locale;

/** The machine that the JVM runs on. */
final class Platform {
  /** Those that a released jar has a library for. */
  static final List<String> PACKAGED =
      List.of("linux-x64", "linux-musl-x64", "linux-arm64", "win-x64", "osx-arm64");

  private static final String SYSTEM = System.getProperty("os.name").toLowerCase(Locale.ROOT);
  static final boolean IS_WINDOWS = SYSTEM.startsWith("windows");
  static final boolean IS_MAC = SYSTEM.startsWith("mac");

  static final String LIBRARY = "libcapstan" + (IS_WINDOWS ? ".dll" : IS_MAC ? ".dylib" : ".so");

  private Platform() {}

  /** Such as {@code linux-x64}. */
  static String name() {
    String system = IS_WINDOWS ? "win" : IS_MAC ? "osx" : SYSTEM.split(" ")[0];
    if (system.equals("linux") && usesMusl()) {
      system = "linux-musl";
    }
    String processor = System.getProperty("os.arch");
    return switch (processor) {
      case "amd64", "x86_64" -> system + "-x64";
      case "aarch64" -> system + "-arm64";
      default -> system + "-" + processor;
    };
  }

  /** A system may have both C libraries, so this asks which one the process has loaded. */
  private static boolean usesMusl() {
    try (InputStream maps = new FileInputStream("/proc/self/maps")) {
      String mapped = new String(maps.readAllBytes(), StandardCharsets.ISO_8859_1);
      return mapped.contains("/ld-musl-") || mapped.contains("musl/libc.so");
    } catch (IOException noProc) {
      return new File("/etc/alpine-release").exists();
    }
  }
}
