# The NuGet package.
# shellcheck shell=bash

DOTNET_FLAGS=(--configuration Release --nologo --verbosity quiet --disable-build-servers)

# NuGet would go on using an earlier package of the same version from its usual cache.
use_fresh_package() {
  export NUGET_PACKAGES="$BUILD/tests/packages/nuget-cache"
  rm -rf "$NUGET_PACKAGES/capstan"
}

# build_project build|publish PROJECT DIRECTORY [OPTION...]
build_project() (
  use_fresh_package
  dotnet "$1" "$2" "${DOTNET_FLAGS[@]}" --output "$3" -p:CapstanVersion="$VERSION" \
    -p:RestoreAdditionalProjectSources="$PACKAGES" "${@:4}"
)

# build_csharp build|publish DIRECTORY [OPTION...]: the sample, which also has the command "probe".
build_csharp() {
  cp -r "$HERE/dotnet" .
  cp "$ROOT"/samples/csharp/*.cs dotnet/sample
  build_project "$1" dotnet/sample "${@:2}"
}

publish_csharp() { build_csharp publish "$1" --use-current-runtime --self-contained "${@:2}"; }

works_published() {
  learns app/Consumer
  prints '^the probe passed$' app/Consumer probe
}

# As a project for .NET 8, and so in C# 12, though on the SDK's runtime.
check_nuget() {
  has_entries "$PACKAGES/Capstan.$VERSION.nupkg" LICENSE NOTICE THIRD-PARTY-NOTICES.txt \
    lib/net8.0/Capstan.xml
  has_entries "$PACKAGES/Capstan.$VERSION.snupkg" lib/net8.0/Capstan.pdb
  build_csharp build app -p:CapstanFramework=net8.0 -p:RollForward=Major -p:UseAppHost=false \
    -p:RunAnalyzers=false
  learns dotnet app/Consumer.dll
}

check_plug_ins() {
  cp -r "$HERE/dotnet" .
  build_project build dotnet/plug-in plug-in -p:RunAnalyzers=false
  build_project build dotnet/host host -p:RunAnalyzers=false
  prints '^every plug-in was unloaded$' dotnet host/Host.dll "$WORK/plug-in/PlugIn.dll"
}

check_fsi() {
  use_fresh_package
  printf '#i "nuget: %s"\n#r "nuget: Capstan, %s"\n' "$PACKAGES" "$VERSION" >script.fsx
  cat "$HERE/dotnet/fsharp/Program.fs" >>script.fsx
  prints '^float32\[2\] \[12, 30\]$' dotnet fsi script.fsx
}

check_fsharp() {
  cp -r "$HERE/dotnet" .
  build_project build dotnet/fsharp app
  prints '^float32\[2\] \[12, 30\]$' dotnet app/Consumer.dll
}

# All of the C# tests, on the runtime of .NET 8.
check_dotnet8() {
  # The build's own intermediate files stay as they are.
  mkdir -p build/csharp unpacked
  cp -r "$BUILD/csharp/generated" build/csharp
  (cd unpacked && jar --extract --file "$PACKAGES/Capstan.$VERSION.nupkg")
  dotnet publish "$ROOT/tests/csharp" "${DOTNET_FLAGS[@]}" --output tests --runtime "$RID" \
    --self-contained -p:CapstanFramework=net8.0 -p:CapstanBuildDirectory="$WORK/build" \
    -p:CapstanLibrary="$WORK/unpacked/runtimes/$RID/native/libcapstan.so" -p:RunAnalyzers=false
  tests/Tests --run
}

check_trimmed() {
  publish_csharp app -p:PublishTrimmed=true
  works_published
}

check_single_file() {
  publish_csharp published -p:PublishSingleFile=true -p:IncludeNativeLibrariesForSelfExtract=true
  mkdir app
  mv published/Consumer app
  DOTNET_BUNDLE_EXTRACT_BASE_DIR="$WORK/extracted" works_published
}

check_aot() {
  install_packages zlib1g-dev
  publish_csharp app -p:PublishAot=true
  works_published
}
