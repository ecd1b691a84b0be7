"""What the packages have in common."""

from dataclasses import dataclass
from pathlib import Path

from .libraries import Library

ROOT = Path(__file__).resolve().parents[2]

# Each licence in the libraries, by its SPDX name, and what is under it. nuget.org takes only those
# that the OSI or the FSF has approved, and the OSI counts libpng's as zlib's.
LICENCES = {
    "Apache-2.0": "Capstan and Highway",
    "Apache-2.0 WITH LLVM-exception": "LLVM's libc++ and runtime",
    "BSD-3-Clause": "Protocol Buffers, LevelDB, Snappy, RE2, libjpeg-turbo and the Sobol numbers",
    "IJG": "libjpeg-turbo",
    "MIT": "fmt, giflib, FarmHash, nlohmann-json, utf8proc and Zig's runtime",
    "MPL-2.0": "Eigen",
    "Unicode-3.0": "utf8proc's character data",
    "Zlib": "zlib and libpng",
    "ZPL-2.1": "MinGW's runtime, on Windows",
}


@dataclass(frozen=True)
class Release:
    version: str
    build: Path
    output: Path
    scratch: Path
    libraries: list[Library]
    legal_files: list[Path]
    repository: str | None
    group: str


def join_notices(directory: Path) -> str:
    """One text with every NAME.txt of the directory."""
    files = sorted(directory.glob("*.txt"))
    if not files:
        raise ValueError(f"{directory} has no licence texts")
    rule = "=" * 100
    return "Capstan's native libraries contain the software below.\n" + "".join(
        f"\n{rule}\n{file.stem}\n{rule}\n\n{file.read_text('utf-8-sig', 'replace')}"
        for file in files)
