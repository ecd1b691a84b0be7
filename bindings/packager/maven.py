"""The jar, with its POM, sources and Javadoc."""

import hashlib
import subprocess
import zipfile
from pathlib import Path

from .release import ROOT, Release

# Where BundledLibraries.java looks.
_NATIVE = "META-INF/native/capstan/linux-x86_64"


def write(release: Release) -> list[Path]:
    pom = _path(release, ".pom")
    template = (ROOT / "bindings/java/pom.xml.in").read_text(encoding="utf-8")
    pom.write_text(template.replace("@VERSION@", release.version), encoding="utf-8")

    with zipfile.ZipFile(release.build / "java/capstan.jar") as classes:
        entries = {name: classes.read(name) for name in classes.namelist()}
    sums = ""
    for library in release.bundle.files:
        data = entries[f"{_NATIVE}/{library.name}"] = library.read_bytes()
        sums += f"{hashlib.sha256(data).hexdigest()}  {library.name}\n"
    entries[f"{_NATIVE}/SHA256SUMS"] = sums.encode()
    entries["META-INF/maven/capstan/capstan/pom.xml"] = pom.read_bytes()
    entries |= {f"META-INF/{file.name}": file.read_bytes() for file in release.legal_files}
    return [pom, _write_jar(_path(release, ".jar"), entries)]


def write_documentation(release: Release) -> list[Path]:
    roots = [*sorted((ROOT / "bindings/java/src").iterdir()), release.build / "java/generated"]
    sources = {name: data for root in roots for name, data in _read_tree(root, "*.java").items()}
    pages = release.scratch / "javadoc"
    subprocess.run(
        ["javadoc", "-quiet", "-notimestamp", "-encoding", "UTF-8", "--release", "17",
         "-Xdoclint:all,-missing", "-Werror", "-windowtitle", f"Capstan {release.version}",
         "-d", str(pages), "--source-path", ":".join(map(str, roots)), "--module", "capstan"],
        check=True)
    return [_write_jar(_path(release, "-sources.jar"), sources),
            _write_jar(_path(release, "-javadoc.jar"), _read_tree(pages, "*"))]


def _path(release: Release, suffix: str) -> Path:
    return release.output / f"capstan-{release.version}{suffix}"


def _read_tree(root: Path, pattern: str) -> dict[str, bytes]:
    return {file.relative_to(root).as_posix(): file.read_bytes()
            for file in sorted(root.rglob(pattern)) if file.is_file()}


def _write_jar(path: Path, entries: dict[str, bytes]) -> Path:
    with zipfile.ZipFile(path, "w") as jar:
        for name, data in entries.items():
            # A ZipInfo has a fixed date, so the same contents give the same file.
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o40755 if entry.is_dir() else 0o100644) << 16
            jar.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return path
