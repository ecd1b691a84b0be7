name: Packages

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-latest
    container: debian:12
    timeout-minutes: 120
    steps:
      - run: apt-get update && apt-get install -y --no-install-recommends bzip2 ca-certificates curl git libicu72 zstd
      - uses: actions/checkout@v4
      - uses: actions/setup-dotnet@v4
        with:
          dotnet-version: 10.0.x
      - uses: mamba-org/setup-micromamba@v2
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/capstan/dependencies
            ~/.cache/capstan/sources
            ~/.cache/capstan/zig
          key: dependencies-${{ hashFiles('capi/targets/**', '.ci/targets.sh') }}
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: ./run package --all
      - run: ./run targets --bundle
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: build/packages
      - uses: actions/upload-artifact@v4
        with:
          name: symbols
          path: build/symbols
      - uses: actions/upload-artifact@v4
        with:
          name: tests
          path: build/targets/*/csharp

  test:
    needs: build
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-latest, target: linux-x64 }
          - { os: ubuntu-24.04-arm, target: linux-arm64 }
          - { os: windows-latest, target: win-x64 }
          - { os: macos-latest, target: osx-arm64 }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    defaults:
      run:
        shell: bash
    env:
      TESTS: build/tests/${{ matrix.target }}/csharp/Tests${{ matrix.target == 'win-x64' && '.exe' || '' }}
      CAPSTAN_TEST_MODELS: ${{ github.workspace }}/tests/models
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          path: build
      - uses: actions/setup-java@v4
        with:
          distribution: temurin
          java-version: 17
      - name: Run the C# tests
        run: chmod +x "$TESTS" && "$TESTS" --run
      - name: Train from the jar, in several class loaders
        run: |
          jar=$(echo build/packages/capstan-*[0-9].jar)
          javac -d build/hosts tests/packages/java/hosts/*.java
          javac -cp "$jar" -d build/app tests/packages/java/App.java
          java -cp build/hosts Redeploys build/app "$jar"

  alpine:
    needs: build
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          path: build
      - name: Run the C# tests
        run: |
          chmod +x build/tests/linux-musl-x64/csharp/Tests
          docker run --rm -v "$PWD:/capstan" -e CAPSTAN_TEST_MODELS=/capstan/tests/models alpine:3 sh -c \
            'apk add icu-libs libstdc++ util-linux && /capstan/build/tests/linux-musl-x64/csharp/Tests --run'
