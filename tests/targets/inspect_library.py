"""Usage: inspect_library.py TARGET LIBRARY REFERENCE

Checks what can be seen of a shipped library without running it: what it needs of the system, and
that it exports just what REFERENCE, the development build, does.
"""

import hashlib
import re
import struct
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

GLIBC = r"(libc|libm)\.so\.6|libpthread\.so\.0|libdl\.so\.2|librt\.so\.1|ld-linux-[\w-]+\.so\.[12]"
SYSTEM_LIBRARIES = {
    "linux-x64": GLIBC,
    "linux-arm64": GLIBC,
    "linux-musl-x64": r"libc\.so",
    "win-x64": r"(?i)(kernel32|ntdll|advapi32|api-ms-win-[\w-]+)\.dll",
    "osx-arm64": r"/usr/lib/libSystem\.B\.dylib",
}
MACHINES = {
    "linux-x64": "elf64-x86-64",
    "linux-arm64": "elf64-littleaarch64",
    "linux-musl-x64": "elf64-x86-64",
    "win-x64": "COFF-x86-64",
    "osx-arm64": "Mach-O arm64",
}
NEWEST_GLIBC = (2, 28)
LINKERS_OWN = {"__dso_handle", "_mh_dylib_header"}
INSTALL_NAME = "@rpath/libcapstan.dylib"


def llvm(tool: str, *arguments: str | Path) -> str:
    return subprocess.run([f"llvm-{tool}-19", *arguments], check=True, capture_output=True,
                          text=True).stdout


def exports(library: Path) -> set[str]:
    if library.suffix == ".dll":
        return set(re.findall(r"Name: (\w+)", llvm("readobj", "--coff-exports", library)))
    if library.suffix == ".dylib":
        trie = llvm("objdump", "--macho", "--exports-trie", library)
        return set(re.findall(r"^0x\w+ +_(\S+)", trie, re.MULTILINE)) - LINKERS_OWN
    names = llvm("nm", "--dynamic", "--defined-only", "--just-symbol-name", library).split()
    return {name.partition("@")[0] for name in names} - {"VERS_1.0"}


def signature_problems(library: Path) -> Iterator[str]:
    headers = llvm("objdump", "--macho", "--private-headers", library)
    found = re.search(r"LC_CODE_SIGNATURE\s+cmdsize \d+\s+dataoff (\d+)", headers)
    if not found:
        yield "is not signed"
        return
    data, start = library.read_bytes(), int(found[1])
    directory = start + struct.unpack_from(">I", data, start + 16)[0]
    flags, hashes, _, _, pages, limit, size, _, _, page_bits = struct.unpack_from(
        ">6I4B", data, directory + 12)
    ad_hoc = 2
    if not flags & ad_hoc or limit != start:
        yield "is not signed ad hoc as a whole"
    digests = b"".join(hashlib.sha256(data[page << page_bits:min((page + 1) << page_bits, limit)])
                       .digest() for page in range(pages))
    if pages << page_bits < limit or data[directory + hashes:][:pages * size] != digests:
        yield "has changed since it was signed"


def problems(target: str, library: Path, reference: Path) -> Iterator[str]:
    description = llvm("readobj", "--needed-libs", library)
    if f"Format: {MACHINES[target]}\n" not in description:
        yield f"is not {MACHINES[target]}"
    needed = set(description.partition("[")[2].partition("]")[0].split()) - {INSTALL_NAME}
    if strangers := [name for name in needed if not re.fullmatch(SYSTEM_LIBRARIES[target], name)]:
        yield f"needs {sorted(strangers)}"

    own, wanted = exports(library), exports(reference)
    if own - wanted:
        yield f"exports {sorted(own - wanted)[:20]}"
    if wanted - own:
        yield f"does not export {sorted(wanted - own)[:20]}"

    if SYSTEM_LIBRARIES[target] == GLIBC:
        versions = re.findall(r"GLIBC_(\d+)\.(\d+)", llvm("readelf", "--version-info", library))
        if (newest := max((int(major), int(minor)) for major, minor in versions)) > NEWEST_GLIBC:
            yield f"needs glibc {newest}"
    if target.startswith("linux") and "NODELETE" not in llvm("readelf", "--dynamic", library):
        yield "can be unloaded while its threads run"
    if target == "osx-arm64":
        if llvm("objdump", "--macho", "--dylib-id", library).split()[-1] != INSTALL_NAME:
            yield f"does not have the install name {INSTALL_NAME}"
        yield from signature_problems(library)


def main(target: str, library: str, reference: str) -> int:
    found = list(problems(target, Path(library), Path(reference)))
    for problem in found:
        print(f"{library} {problem}", file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
