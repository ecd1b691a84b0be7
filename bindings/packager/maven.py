"""The jar, with its POM, sources and Javadoc."""

import hashlib
import os
import subprocess
import zipfile
from pathlib import Path
from xml.sax.saxutils import escape

from .release import LICENCES, ROOT, Release

# Where LibrarySource.java looks.
_NATIVE = "META-INF/native/capstan"

_LICENCE = """\
    <license>
      <name>{name}</name>
      <url>https://spdx.org/licenses/{page}.html</url>
      <comments>For {parts}. Every licence here applies.</comments>
    </license>
"""
# Maven Central requires these. The developer is the repository's owner.
_ORIGIN = """\
  <url>{url}</url>
  <scm>
    <url>{url}</url>
    <connection>scm:git:{url}.git</connection>
    <developerConnection>scm:git:{url}.git</developerConnection>
  </scm>
  <developers>
    <developer>
      <name>{owner}</name>
      <url>{owner_url}</url>
    </developer>
  </developers>
"""


def write(release: Release) -> list[Path]:
    pom = _path(release, ".pom")
    pom.write_text(_pom(release), encoding="utf-8")

    with zipfile.ZipFile(release.build / "java/capstan.jar") as classes:
        entries = {name: classes.read(name) for name in classes.namelist()}
    for library in release.libraries:
        folder = f"{_NATIVE}/{library.platform}"
        entries[f"{folder}/{library.name}"] = library.data
        digest = hashlib.sha256(library.data).hexdigest()
        entries[f"{folder}/index"] = f"{digest} {len(library.data)}\n".encode()
    entries[f"META-INF/maven/{release.group}/capstan/pom.xml"] = pom.read_bytes()
    entries |= {f"META-INF/{file.name}": file.read_bytes() for file in release.legal_files}
    return [pom, _write_jar(_path(release, ".jar"), entries)]


def write_documentation(release: Release) -> list[Path]:
    roots = [*sorted((ROOT / "bindings/java/src").iterdir()), release.build / "java/generated"]
    sources = {name: data for root in roots for name, data in _read_tree(root, "*.java").items()}
    pages = release.scratch / "javadoc"
    subprocess.run(
        ["javadoc", "-quiet", "-notimestamp", "-encoding", "UTF-8", "--release", "17",
         "-Xdoclint:all,-missing", "-Werror", "-windowtitle", f"Capstan {release.version}",
         "-d", str(pages), "--source-path", os.pathsep.join(map(str, roots)),
         "--module", "capstan"],
        check=True)
    return [_write_jar(_path(release, "-sources.jar"), sources),
            _write_jar(_path(release, "-javadoc.jar"), _read_tree(pages, "*"))]


def _pom(release: Release) -> str:
    licences = "".join(_LICENCE.format(name=name, page=name.split()[-1], parts=parts)
                       for name, parts in LICENCES.items())
    origin = ""
    if release.repository is not None:
        url = escape(release.repository)
        owner_url = url.rpartition("/")[0]
        origin = _ORIGIN.format(url=url, owner=owner_url.rpartition("/")[2], owner_url=owner_url)
    template = (ROOT / "bindings/java/pom.xml.in").read_text(encoding="utf-8")
    return template.format(
        group=escape(release.group), version=release.version, licences=licences, origin=origin)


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
