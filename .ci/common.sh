# What the commands of ./run share: installing, building, and starting the programs.
# shellcheck shell=bash
set -euo pipefail

ROOT="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"
BUILD="$ROOT/build"
CACHE="${XDG_CACHE_HOME:-$HOME/.cache}/capstan"
PEERS="$CACHE/peers"
export DOTNET_CLI_TELEMETRY_OPTOUT=1 DOTNET_NOLOGO=1 MSBUILDDISABLENODEREUSE=1

NATIVE_PACKAGES=(g++ cmake ninja-build python3 libprotobuf-dev protobuf-compiler libfmt-dev
  libhwy-dev libeigen3-dev libleveldb-dev libre2-dev catch2 openmpi-bin mpich
  libfarmhash-dev libgif-dev libjpeg-dev libpng-dev libutf8proc-dev nlohmann-json3-dev
  zlib1g-dev)
BINDING_PACKAGES=(swig default-jdk-headless junit5 libicu-dev dataset-fashion-mnist patchelf
  pkgconf libcommons-csv-java fortunes)

fail() {
  echo "run: $*" >&2
  exit 1
}

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

install_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "run: there is no apt-get here, so install your system's equivalents of: $*" >&2
    return
  fi
  local package missing=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  echo "Installing ${missing[*]}" >&2
  as_root apt-get update -qq >&2
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq -y --no-install-recommends "${missing[@]}" >&2
}

find_conda() {
  command -v micromamba || command -v mamba || command -v conda
}

# conda_environment DIRECTORY PACKAGE...
conda_environment() {
  [[ $(cat "$1/requested" 2>/dev/null) != "${*:2}" ]] || return 0
  local conda
  conda=$(find_conda) || fail "${*:2} must come from conda-forge: install micromamba, mamba or conda"
  rm -rf "$1"
  "$conda" create -y -q -p "$1" --override-channels -c conda-forge "${@:2}" >&2 || {
    rm -rf "$1"
    fail "could not install ${*:2} from conda-forge"
  }
  echo "${*:2}" >"$1/requested"
}

install_tensorflow() {
  conda_environment "$PEERS/tensorflow" python=3.11 tensorflow-cpu=2.19.1 libtensorflow=2.19.1 \
    tf-keras=2.19.0 tensorboard 'setuptools<81'
}

install_onnx() {
  conda_environment "$PEERS/onnx" python=3.12 pytorch-cpu 'torchvision=*=cpu*' timm transformers \
    'onnxruntime=*=*cpu' onnx onnxscript safetensors
}

has_dotnet() {
  [[ $(dotnet --list-sdks 2>/dev/null) =~ (^|$'\n')10\. ]]
}

install_dotnet() {
  has_dotnet && return
  if [[ ! -d "$CACHE/dotnet" ]] && apt-cache show dotnet-sdk-10.0 >/dev/null 2>&1; then
    install_packages dotnet-sdk-10.0
  elif [[ -d "$CACHE/dotnet" ]] || find_conda >/dev/null; then
    conda_environment "$CACHE/dotnet" 'dotnet-sdk=10' 'dotnet-runtime=10' 'dotnet-aspnetcore=10'
    export DOTNET_ROOT="$CACHE/dotnet/lib/dotnet"
    PATH="$DOTNET_ROOT:$PATH"
  fi
  has_dotnet || fail "the .NET 10 SDK is missing. Install it as https://dot.net describes, or" \
    "install micromamba, and this command will get it from conda-forge."
}

# Sets up build/ with both bindings and the tests.
configure() {
  install_packages "${NATIVE_PACKAGES[@]}" "${BINDING_PACKAGES[@]}"
  install_dotnet
  local generator=()
  [[ -f "$BUILD/CMakeCache.txt" ]] || generator=(-G Ninja)
  cmake -S "$ROOT" -B "$BUILD" "${generator[@]}" --log-level=WARNING -DCAPSTAN_TESTS=ON \
    -DCAPSTAN_CSHARP=ON -DCAPSTAN_JAVA=ON -DCAPSTAN_WERROR=ON >&2
}

# build [TARGET...]
build() {
  cmake --build "$BUILD" --parallel "$(nproc)" --target "${@:-all}" >&2
}

# What the two functions below start their programs through, if anything.
LAUNCHER=()

# run_csharp PROJECT [ARGUMENT...]
run_csharp() {
  "${LAUNCHER[@]}" dotnet "$BUILD/csharp/bin/$1/release/$1.dll" "${@:2}"
}

# run_java JAR CLASS [ARGUMENT...]. A JAR that has no directory is one of the build's, and the CLASS
# may be a source file.
run_java() {
  local jar=$1
  [[ $jar == /* ]] || jar="$BUILD/java/$jar"
  # Before version 18, Java cannot name a file outside ASCII unless the locale allows it.
  LC_ALL=C.UTF-8 "${LAUNCHER[@]}" java --enable-native-access=ALL-UNNAMED \
    -Dcapstan.library.path="${CAPSTAN_LIBRARY_PATH:-$BUILD/lib}" \
    -cp "$BUILD/java/capstan.jar:$jar" "${@:2}"
}
