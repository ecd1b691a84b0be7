"""The NuGet packages and their symbols. Their projects have the rest of the metadata."""

import shutil
import subprocess
from pathlib import Path

from .release import LICENCES, ROOT, Release


def _pack(release: Release, project: str, legal_files: list[Path], licence: str) -> list[Path]:
    contents = release.scratch / project
    contents.mkdir(exist_ok=True)
    for file in [*legal_files, ROOT / "README.md"]:
        shutil.copy(file, contents)
    properties = {
        "Version": release.version,
        "CapstanBuildDirectory": release.build,
        "CapstanPackageContents": contents,
        "NuspecOutputPath": f"{release.scratch}/",
        "PackageLicenseExpression": licence,
    }
    if release.repository is not None:
        properties |= {"PackageProjectUrl": release.repository, "RepositoryType": "git",
                       "RepositoryUrl": release.repository}
    subprocess.run(
        ["dotnet", "pack", str(ROOT / f"bindings/csharp/{project}/{project}.csproj"), "--no-build",
         "--configuration", "Release", "--nologo", "--verbosity", "quiet",
         "--disable-build-servers", "--output", str(release.output),
         *(f"-p:{name}={value}" for name, value in properties.items())],
        check=True)
    return [release.output / f"{project}.{release.version}.{kind}" for kind in ("nupkg", "snupkg")]


def write(release: Release) -> list[Path]:
    for library in release.libraries:
        native = release.scratch / "Capstan/runtimes" / library.platform / "native"
        native.mkdir(parents=True)
        (native / library.name).write_bytes(library.data)
    return (_pack(release, "Capstan", release.legal_files, " AND ".join(LICENCES))
            + _pack(release, "Capstan.Numerics", [ROOT / "LICENSE"], "Apache-2.0"))
