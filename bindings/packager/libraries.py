"""The native libraries that the packages carry."""

import re
import zlib
from dataclasses import dataclass
from pathlib import Path

_SIZE_LIMIT = 10_000_000

_ELF_X64 = rb"\x7fELF\x02.{13}\x3e\x00"
# The file's extension, and how its header must start.
_PLATFORMS = {
    "linux-x64": ("so", _ELF_X64),
    "linux-musl-x64": ("so", _ELF_X64),
    "linux-arm64": ("so", rb"\x7fELF\x02.{13}\xb7\x00"),
    "win-x64": ("dll", rb"MZ.{0,1024}PE\x00\x00\x64\x86"),
    "osx-arm64": ("dylib", rb"\xcf\xfa\xed\xfe\x0c\x00\x00\x01"),
}


@dataclass(frozen=True)
class Library:
    platform: str
    name: str
    data: bytes


def read(argument: str) -> Library:
    """Reads and checks the library that PLATFORM=FILE names."""
    platform, _, file = argument.partition("=")
    if platform not in _PLATFORMS or not file:
        raise ValueError(f"'{argument}' is not RID=FILE, with one of {', '.join(_PLATFORMS)}")
    extension, header = _PLATFORMS[platform]
    data = Path(file).read_bytes()
    if not re.match(header, data, re.DOTALL):
        raise ValueError(f"{file} is not a library for {platform}")
    if b"CSharp_Capstan" not in data or b"Java_capstan_" not in data:
        raise ValueError(f"{file} lacks a binding's stubs: build it with CAPSTAN_STUBS")
    if (size := len(zlib.compress(data))) >= _SIZE_LIMIT:
        raise ValueError(
            f"{file} is {size / 1e6:.1f} MB compressed, and must be under {_SIZE_LIMIT / 1e6:.0f}")
    # With the prefix on Windows too, where capstan.dll would overwrite the assembly.
    return Library(platform, f"libcapstan.{extension}", data)
