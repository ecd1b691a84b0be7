# The packager itself.
# shellcheck shell=bash

# package OUTPUT [OPTION...]
package() {
  mkdir -p notices
  echo "This build uses the system's libraries." >notices/none.txt
  PYTHONPATH="$ROOT/bindings" python3 -B -m packager "$VERSION" "$BUILD" "$1" --without-docs \
    --notices notices "${@:2}"
}

# The packages that `./run test` checks: the development build's library, for this machine alone.
make_packages() {
  strip --strip-unneeded -o library "$BUILD/lib/libcapstan.so"
  package "$PACKAGES" --native "$RID=library"
}

# refuses PATTERN [OPTION...]
refuses() {
  if package refused "${@:2}" 2>output; then fail "the packager took ${*:2}"; fi
  grep -E "$1" output || fail "the packager said $(<output)"
}

# The start of a library for Windows, and the names of its stubs.
mock_library() { printf 'MZ PE\0\0\x64\x86 CSharp_Capstan Java_capstan_'; }

check_packager() {
  mock_library >small.dll
  { mock_library && head -c 10000000 /dev/urandom; } >large.dll
  head -c 12 small.dll >bare.dll
  refuses 'must be under 10' --native win-x64=large.dll
  refuses "lacks a binding's stubs" --native win-x64=bare.dll
  refuses 'not a library for osx-arm64' --native osx-arm64=small.dll
  refuses 'with one of linux-x64' --native win-x86=small.dll
  refuses 'twice' --native win-x64=small.dll --native win-x64=small.dll

  GITHUB_SERVER_URL=https://github.com GITHUB_REPOSITORY=Example/name \
    package made --native win-x64=small.dll
  has_entries "made/Capstan.$VERSION.nupkg" runtimes/win-x64/native/libcapstan.dll
  has_entries made/*.jar META-INF/native/capstan/win-x64/{libcapstan.dll,index}
  jar --extract --file "made/Capstan.$VERSION.nupkg" Capstan.nuspec
  prints 'expression">Apache-2.0 AND .* MPL-2.0 ' cat Capstan.nuspec
  prints '<projectUrl>https://github.com/Example/name<' cat Capstan.nuspec
  if grep -F '<dependency ' Capstan.nuspec; then fail "the main package has a dependency"; fi
  has_entries "made/Capstan.Numerics.$VERSION.nupkg" LICENSE lib/net8.0/Capstan.Numerics.dll
  jar --extract --file "made/Capstan.Numerics.$VERSION.nupkg" Capstan.Numerics.nuspec
  prints "id=.Capstan. version=.$VERSION" cat Capstan.Numerics.nuspec
  for part in '<groupId>io.github.example<' '<connection>scm:git:https' '<developer>' '>MPL-2.0<'; do
    grep -qF "$part" made/*.pom || fail "the POM lacks $part"
  done
}
