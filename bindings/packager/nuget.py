"""The NuGet package and its symbols. Capstan.csproj has the rest of the metadata."""

import shutil
import subprocess
from pathlib import Path

from .release import LICENCES, ROOT, Release


def write(release: Release) -> list[Path]:
    contents = release.scratch / "nuget"
    for library in release.libraries:
        native = contents / "runtimes" / library.platform / "native"
        native.mkdir(parents=True)
        (native / library.name).write_bytes(library.data)
    for file in [*release.legal_files, ROOT / "README.md"]:
        shutil.copy(file, contents)
    properties = {
        "Version": release.version,
        "CapstanBuildDirectory": release.build,
        "CapstanPackageContents": contents,
        "NuspecOutputPath": f"{release.scratch}/",
        "PackageLicenseExpression": " AND ".join(LICENCES),
    }
    if release.repository is not None:
        properties |= {"PackageProjectUrl": release.repository, "RepositoryType": "git",
                       "RepositoryUrl": release.repository}
    subprocess.run(
        ["dotnet", "pack", str(ROOT / "bindings/csharp/Capstan/Capstan.csproj"), "--no-build",
         "--configuration", "Release", "--nologo", "--verbosity", "quiet",
         "--disable-build-servers", "--output", str(release.output),
         *(f"-p:{name}={value}" for name, value in properties.items())],
        check=True)
    return [release.output / f"Capstan.{release.version}.{kind}" for kind in ("nupkg", "snupkg")]
