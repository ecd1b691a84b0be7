# The installed C library.
# shellcheck shell=bash

solves_xor() { prints '^predictions 0 1 1 0$' "$@"; }

# build_c [CMAKE OPTION...]
build_c() {
  cp "$HERE/c/CMakeLists.txt" "$ROOT/samples/c/train.c" .
  cmake -S . -B build -G Ninja --log-level=WARNING "$@"
  cmake --build build --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}"
}

check_install() {
  cmake --install "$BUILD" --prefix staged >/dev/null
  cmake --install "$BUILD" --prefix staged --component tensorflow_names >/dev/null
  mv staged moved
  build_c -DCMAKE_PREFIX_PATH="$WORK/moved"
  solves_xor build/train

  local flags libdir
  PKG_CONFIG_PATH=$(dirname "$(find "$WORK/moved" -name capstan.pc)")
  export PKG_CONFIG_PATH
  read -ra flags < <(pkg-config --cflags --libs "capstan = $VERSION")
  libdir=$(pkg-config --variable=libdir capstan)
  cc train.c "${flags[@]}" -Wl,-rpath,"$libdir" -o train
  solves_xor ./train

  cc train.c -I moved/include -L "$libdir" -ltensorflow -Wl,-rpath,"$libdir" -o train
  patchelf --replace-needed libcapstan.so libtensorflow.so.2 train
  solves_xor ./train
}

# It builds the last commit, not the working tree.
check_fetch_content() {
  build_c -DREPOSITORY="file://$ROOT" -DCOMMIT="$(git -C "$ROOT" rev-parse HEAD)"
  solves_xor build/train
}
