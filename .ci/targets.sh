# Builds the shipped library, with all its dependencies inside, for each kind of machine.
# shellcheck shell=bash
# shellcheck source=.ci/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

# shellcheck disable=SC2034  # The commands read it.
TARGETS=(linux-x64 linux-musl-x64 linux-arm64 win-x64 osx-arm64)
ZIG="$CACHE/zig/bin/zig"
SOURCES="$CACHE/sources"

host_target() {
  case "$(uname -m)" in
    x86_64) echo linux-x64 ;;
    aarch64) echo linux-arm64 ;;
    *) fail "there is no package for $(uname -m) machines" ;;
  esac
}

install_toolchain() {
  install_packages cmake ninja-build python3 protobuf-compiler nasm llvm-19 swig default-jdk-headless
  conda_environment "$CACHE/zig" zig=0.15.2
  # The packages carry Zig's licence, which conda leaves in its cache.
  [[ -f $CACHE/zig/LICENSE ]] || cp "$(python3 -c \
    'import json, sys; print(json.load(sys.stdin)["extracted_package_dir"])' \
    <"$(echo "$CACHE"/zig/conda-meta/zig-0*.json)")/info/licenses/zig-source/LICENSE" "$CACHE/zig"
}

# The one that apt uses, or on other systems the one that debootstrap would.
debian_mirror() {
  local mirror=${CAPSTAN_DEBIAN_MIRROR:-}
  # shellcheck disable=SC2016  # apt expands it.
  [[ -n $mirror ]] || mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
  if [[ $mirror != http* ]]; then
    install_packages debootstrap
    mirror=$(sed -n 's/^DEF_MIRROR="\(.*\)"$/\1/p' /usr/sbin/debootstrap)
  fi
  echo "${mirror%/}"
}

# configure_for TARGET SOURCE BUILD [OPTION...]
configure_for() {
  cmake -S "$2" -B "$3" -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=Release \
    -DCAPSTAN_TARGET="$1" -DCAPSTAN_ZIG="$ZIG" "${@:4}" >&2
}

# Prints the folder of a target's dependencies. They are built once for each state of their recipe,
# from a copy of it, and serve every checkout.
dependencies_of() {
  local recipe="$ROOT/capi/targets" home
  home="$CACHE/dependencies/$(cat "$recipe"/*.* "$recipe"/dependencies/* | sha256sum | cut -c-16)"
  if [[ ! -f $home/$1/built ]]; then
    mkdir -p "$home"
    [[ -d $home/recipe ]] || cp -r "$recipe" "$home/recipe"
    configure_for "$1" "$home/recipe/dependencies" "$home/$1" \
      --toolchain "$home/recipe/toolchain.cmake" -DCAPSTAN_SOURCES="$SOURCES" \
      -DCAPSTAN_DEBIAN_MIRROR="$(debian_mirror)" || return
    cmake --build "$home/$1" --parallel "$(nproc)" >&2 || return
    touch "$home/$1/built"
  fi
  echo "$home/$1"
}

# build_for TARGET [CMAKE_TARGET...], in build/targets/TARGET.
build_for() {
  local dependencies
  dependencies=$(dependencies_of "$1") || fail "could not build the dependencies for $1"
  configure_for "$1" "$ROOT" "$BUILD/targets/$1" --toolchain "$ROOT/capi/targets/toolchain.cmake" \
    -DCAPSTAN_DEPENDENCIES="$dependencies" -DCAPSTAN_STUBS=ON -DCAPSTAN_INSTALL=OFF \
    -DCAPSTAN_WERROR=ON
  BUILD="$BUILD/targets/$1" build "${@:2}"
}

# The stripped library, which is what the packages carry.
shipped_library() {
  case "$1" in
    win-*) echo "$BUILD/targets/$1/shipped/libcapstan.dll" ;;
    osx-*) echo "$BUILD/targets/$1/shipped/libcapstan.dylib" ;;
    *) echo "$BUILD/targets/$1/shipped/libcapstan.so" ;;
  esac
}

# The same, with the names of its functions.
unstripped_library() {
  local name
  name=$(basename "$(shipped_library "$1")")
  if [[ $1 == win-* ]]; then echo "$BUILD/targets/$1/bin/$name"; else echo "$BUILD/targets/$1/lib/$name"; fi
}

# Makes a target's library and inspects it. The development build must be there to compare with.
ship() {
  local library
  library=$(shipped_library "$1")
  build_for "$1" capstan
  mkdir -p "$(dirname "$library")"
  llvm-strip-19 --discard-all -o "$library" "$(unstripped_library "$1")"
  python3 "$ROOT/tests/targets/inspect_library.py" "$1" "$library" "$BUILD/lib/libcapstan.so"
}
