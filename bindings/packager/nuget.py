"""The NuGet package. Capstan.csproj has its metadata."""

import shutil
import subprocess
from pathlib import Path

from .release import ROOT, Release


def write(release: Release) -> list[Path]:
    contents = release.scratch / "nuget"
    native = contents / "runtimes/linux-x64/native"
    native.mkdir(parents=True)
    for library in release.bundle.files:
        (native / library.name).hardlink_to(library)
    for file in [*release.legal_files, ROOT / "README.md"]:
        shutil.copy(file, contents)
    subprocess.run(
        ["dotnet", "pack", str(ROOT / "bindings/csharp/Capstan/Capstan.csproj"), "--no-build",
         "--configuration", "Release", "--nologo", "--verbosity", "quiet",
         "--disable-build-servers", "--output", str(release.output),
         f"-p:Version={release.version}", f"-p:CapstanBuildDirectory={release.build}",
         f"-p:CapstanPackageContents={contents}", f"-p:NuspecOutputPath={release.scratch}/"],
        check=True)
    return [release.output / f"Capstan.{release.version}.nupkg"]
