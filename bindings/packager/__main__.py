"""Usage: python3 -m packager VERSION BUILD OUTPUT --native RID=FILE... --notices DIR"""

import argparse
import os
import re
import sys
import tempfile
from pathlib import Path

from . import libraries, maven, nuget
from .release import ROOT, Release, join_notices

_SIZE_LIMIT = 45_000_000


def _parse() -> argparse.Namespace:
    server, name = os.environ.get("GITHUB_SERVER_URL"), os.environ.get("GITHUB_REPOSITORY")
    parser = argparse.ArgumentParser(prog="packager")
    parser.add_argument("version")
    parser.add_argument("build", type=Path, help="a build with both bindings")
    parser.add_argument("output", type=Path)
    parser.add_argument("--native", action="append", required=True, metavar="RID=FILE",
                        help="the library for one platform")
    parser.add_argument("--notices", type=Path, required=True, metavar="DIR",
                        help="has NAME.txt, the licence of each thing in the libraries")
    parser.add_argument("--repository", default=f"{server}/{name}" if server and name else None,
                        metavar="URL", help="by default, the one whose workflow is running")
    parser.add_argument("--group", help="Maven's group; by default io.github.OWNER, or capstan")
    parser.add_argument("--without-docs", action="store_true", help="no sources or Javadoc")
    return parser.parse_args()


def _default_group(repository: str | None) -> str:
    """Maven Central gives each owner on GitHub a group."""
    if repository is None:
        return "capstan"
    if found := re.fullmatch(r"https://github\.com/([\w-]+)/[\w.-]+", repository):
        return f"io.github.{found[1].lower()}"
    raise ValueError(f"no Maven group follows from {repository}: give --group")


def _write(arguments: argparse.Namespace, scratch: Path) -> list[Path]:
    natives = [libraries.read(argument) for argument in arguments.native]
    if len({library.platform for library in natives}) < len(natives):
        raise ValueError("--native names a platform twice")
    notices = scratch / "THIRD-PARTY-NOTICES.txt"
    notices.write_text(join_notices(arguments.notices), encoding="utf-8")
    release = Release(
        arguments.version, arguments.build.resolve(), arguments.output.resolve(), scratch, natives,
        [ROOT / "LICENSE", ROOT / "NOTICE", notices], arguments.repository,
        arguments.group or _default_group(arguments.repository))
    release.output.mkdir(parents=True, exist_ok=True)
    files = nuget.write(release) + maven.write(release)
    return files if arguments.without_docs else files + maven.write_documentation(release)


def main() -> None:
    arguments = _parse()
    with tempfile.TemporaryDirectory() as scratch:
        try:
            files = _write(arguments, Path(scratch))
        except (OSError, ValueError) as error:
            sys.exit(f"packager: {error}")
    for file in files:
        print(f"{file.stat().st_size / 1e6:5.1f} MB  {file}")
    if any(file.stat().st_size >= _SIZE_LIMIT for file in files):
        sys.exit(f"packager: a package must be under {_SIZE_LIMIT // 10**6} MB")


main()
