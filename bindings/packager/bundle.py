"""The native libraries that a package carries, and their licences."""

import re
import subprocess
from pathlib import Path

from . import elf

# glibc, and libstdc++ with its unwinder. A process must have only one of each.
_FROM_THE_SYSTEM = re.compile(r"lib(c|m|mvec|dl|rt|pthread|stdc\+\+|gcc_s)\.so\.\d+")
# Its own dependency, Open MPI, must be the one that the user's mpirun belongs to.
_OPTIONAL = "libcapstan_mpi.so"
# Debian's packages of the code that is compiled into our own libraries.
_COMPILED_IN = ["libeigen3-dev"]


class Bundle:
    """Copies, in `directory`, of libcapstan and of all that it needs beyond the system's."""

    def __init__(self, built: Path, directory: Path) -> None:
        self._built = built
        self._directory = directory
        needed = elf.dependencies(built / "libcapstan.so")
        self._originals = {
            name: path for name, path in needed.items() if not _FROM_THE_SYSTEM.fullmatch(name)
        }
        # A process holds one library for each soname, and the host may have its own version.
        self._private_names = {
            name: f"libcapstan-{name.removeprefix('lib').partition('.so')[0].lower()}.so"
            for name in self._originals
        }
        self.files = [
            self._copy(path, self._private_names[name]) for name, path in self._originals.items()
        ]
        self.files += [self._copy_own("libcapstan.so")]
        if (built / _OPTIONAL).exists():
            self.files += [self._copy_own(_OPTIONAL)]

    def notices(self) -> str:
        """The origin and licence of each third-party library, from Debian's records."""
        carried = [
            (_owner(path), f"{self._private_names[name]} is {name}")
            for name, path in sorted(self._originals.items())
        ]
        carried += [(name, "libcapstan.so has code compiled") for name in _COMPILED_IN]
        parts = {}
        for package, what in carried:
            source = _query("-W", "-f", "${source:Package} ${source:Version}", package)
            terms = Path("/usr/share/doc", package, "copyright").read_text(encoding="utf-8")
            parts[f"{what} from Debian's source package {source}"] = terms
        # Debian's records refer to the long licences by path.
        for path in sorted(set(re.findall(r"/usr/share/common-licenses/[\w.+-]*\w",
                                          "".join(parts.values())))):
            if Path(path).is_file():
                parts[path] = Path(path).read_text(encoding="utf-8")
        rule = "=" * 100
        return _PREFACE + "".join(
            f"\n{rule}\n{title}\n{rule}\n\n{text}" for title, text in parts.items())

    def _copy_own(self, name: str) -> Path:
        return self._copy(self._built / name, name)

    def _copy(self, source: Path, name: str) -> Path:
        target = self._directory / name
        elf.copy_stripped(source, target)
        elf.unshare_statics(target)
        elf.relink(target, self._private_names)
        return target


_PREFACE = """\
This package carries the libraries below. Each is Debian's build, stripped, with its soname, search
path and symbol bindings changed so that it stays private to Capstan. `apt-get source NAME=VERSION`
gives the complete source of each.
"""


def _query(*arguments: str) -> str:
    return subprocess.run(
        ["dpkg-query", *arguments], check=True, stdout=subprocess.PIPE, text=True).stdout


def _owner(library: Path) -> str:
    # /lib and /usr/lib are one directory, and a package may have named either.
    file = library.resolve()
    return _query("-S", f"*/{file.parent.name}/{file.name}").partition(":")[0]
