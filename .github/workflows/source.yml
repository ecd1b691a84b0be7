name: Build from source

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  vcpkg:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: windows-latest, triplet: x64-mingw-static }
          - { os: macos-latest, triplet: arm64-osx }
          - { os: ubuntu-24.04-arm, triplet: arm64-linux }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 120
    defaults:
      run:
        shell: bash
    env:
      TRIPLET: ${{ matrix.triplet }}
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
      - uses: actions/checkout@v4
        with:
          repository: microsoft/vcpkg
          path: build-tools/vcpkg
      - if: runner.os == 'Windows'
        id: msys2
        uses: msys2/setup-msys2@v2
        with:
          msystem: CLANG64
          install: mingw-w64-clang-x86_64-clang mingw-w64-clang-x86_64-gcc-compat
      - if: runner.os == 'Windows'
        env:
          MSYS2: ${{ steps.msys2.outputs.msys2-location }}
        run: cygpath --windows "$MSYS2/clang64/bin" >>"$GITHUB_PATH"
      - run: echo "VCPKG_ROOT=$GITHUB_WORKSPACE/build-tools/vcpkg" >>"$GITHUB_ENV"
      - run: cmake --preset vcpkg -DVCPKG_TARGET_TRIPLET="$TRIPLET" -DVCPKG_HOST_TRIPLET="$TRIPLET"
      - run: cmake --build --preset vcpkg
      - run: ctest --preset vcpkg
