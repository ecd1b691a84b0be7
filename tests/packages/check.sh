#!/usr/bin/env bash
# Usage: check.sh BUILD PACKAGES CHECK
# Builds the training sample outside the checkout, as a user of one package would, and runs it.
# shellcheck source=.ci/common.sh
source "$(dirname "$0")/../../.ci/common.sh"

BUILD=$1
PACKAGES=$2
HERE="$ROOT/tests/packages"
VERSION=$(sed -n 's/^CMAKE_PROJECT_VERSION:STATIC=//p' "$BUILD/CMakeCache.txt")
JAR="$PACKAGES/capstan-$VERSION.jar"
DATA=/usr/share/datasets/fashion-mnist
DOTNET_FLAGS=(--configuration Release --nologo --verbosity quiet --disable-build-servers)

WORK=$(mktemp -d)
trap 'rm -rf "$WORK"' EXIT
cd "$WORK"
unset LD_LIBRARY_PATH CAPSTAN_LIBRARY_PATH
export XDG_CACHE_HOME="$WORK/cache"

# prints PATTERN COMMAND...
prints() {
  "${@:2}" | tee output
  grep -qE "$1" output || fail "${*:2} did not print $1"
}

solves_xor() { prints '^predictions 0 1 1 0$' "$@"; }
learns() { prints 'test accuracy 0\.[89]' "$@" --epochs 1; }

# The same, and the system's copy of no bundled library may be loaded. zlib is left out, since a
# JVM loads it for itself.
learns_from_bundle() {
  learns env LD_DEBUG=libs LD_DEBUG_OUTPUT="$WORK/loaded" "$@"
  grep -q 'calling init: .*/libcapstan-re2.so' loaded.* || fail "the bundled RE2 was not loaded"
  if grep -iE 'calling init: .*/lib(protobuf|fmt|hwy|re2|leveldb|snappy)' loaded.*
  then
    fail "these came from the system"
  fi
}

# has_entries ARCHIVE NAME...
has_entries() {
  local name listing
  listing=$(jar --list --file "$1")
  for name in "${@:2}"; do
    grep -qxF "$name" <<<"$listing" || fail "$1 lacks $name"
  done
}

# build_c [CMAKE OPTION...]
build_c() {
  cp "$HERE/c/CMakeLists.txt" "$ROOT/samples/c/train.c" .
  cmake -S . -B build -G Ninja --log-level=WARNING "$@"
  cmake --build build --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}"
}

# build_csharp build|publish DIRECTORY [OPTION...]
build_csharp() {
  mkdir -p csharp
  cp "$ROOT"/samples/csharp/*.cs csharp
  sed "s/@VERSION@/$VERSION/" "$HERE/Consumer.csproj.in" >csharp/Consumer.csproj
  # NuGet would go on using an earlier package of the same version from its usual cache.
  local cache="$BUILD/tests/packages/nuget-cache"
  rm -rf "$cache/capstan"
  NUGET_PACKAGES="$cache" dotnet "$1" csharp "${DOTNET_FLAGS[@]}" --output "$2" "${@:3}"
}

# Publishing needs Microsoft's packages too, from the user's own sources.
publish_csharp() {
  build_csharp publish "$1" --runtime linux-x64 -p:RestoreAdditionalProjectSources="$PACKAGES" "$2"
}

build_java() {
  javac -J-XX:TieredStopAtLevel=1 -encoding UTF-8 -cp "$JAR" -d classes "$ROOT"/samples/java/*.java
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

check_nuget() {
  has_entries "$PACKAGES/Capstan.$VERSION.nupkg" LICENSE NOTICE THIRD-PARTY-NOTICES.txt \
    lib/net10.0/Capstan.xml
  build_csharp build app --source "$PACKAGES" -p:RunAnalyzers=false
  learns_from_bundle dotnet app/Consumer.dll
}

check_trimmed() {
  publish_csharp app -p:PublishTrimmed=true
  learns_from_bundle app/Consumer
}

check_aot() {
  publish_csharp app -p:PublishAot=true
  learns_from_bundle app/Consumer
  # Callbacks from native code are what an AOT compiler is likeliest to break.
  prints '^1 trace$' app/Consumer rnn
}

check_jar() {
  has_entries "$JAR" META-INF/{LICENSE,NOTICE,THIRD-PARTY-NOTICES.txt}
  build_java
  learns_from_bundle java --module-path "$JAR" --add-modules capstan -cp classes FashionMnist
}

check_documentation() {
  has_entries "${JAR%.jar}-sources.jar" module-info.java capstan/{Tensor,Ops}.java
  has_entries "${JAR%.jar}-javadoc.jar" index.html capstan/capstan/{Tensor,Ops}.html
}

# The two languages' models have the same keys, so each can read the other's checkpoint.
check_transformer() {
  build_csharp build app --source "$PACKAGES" -p:RunAnalyzers=false
  build_java
  local csharp=(dotnet app/Consumer.dll transformer) java=(java -cp "$JAR:classes" TextGeneration)
  local text=(--text "$ROOT/samples/harbour.txt") learnt='harbour wakes before it'
  prints "$learnt" "${csharp[@]}" "${text[@]}" --checkpoint from-csharp
  prints "$learnt" "${java[@]}" "${text[@]}" --checkpoint from-csharp --steps 0
  prints "$learnt" "${java[@]}" "${text[@]}" --checkpoint from-java
  prints "$learnt" "${csharp[@]}" "${text[@]}" --checkpoint from-java --steps 0
}

# Offline, with Debian's plugins.
check_maven() {
  cp -rL /usr/share/maven-repo repository 2>/dev/null || true  # It may have dangling links.
  local plugins=repository/org/apache/maven/plugins
  run_goal() {
    local versions=("$plugins/maven-$1-plugin"/[0-9]*)
    mvn --offline --quiet --batch-mode -Dmaven.repo.local="$WORK/repository" \
      "org.apache.maven.plugins:maven-$1-plugin:${versions[0]##*/}:$2" "${@:3}"
  }
  run_goal install install-file -Dfile="$JAR" -DpomFile="${JAR%.jar}.pom"
  mkdir -p src/main/java
  cp "$ROOT"/samples/java/*.java src/main/java
  sed "s/@VERSION@/$VERSION/" "$HERE/pom.xml.in" >pom.xml
  run_goal compiler compile
  learns_from_bundle java -cp "target/classes:repository/capstan/capstan/$VERSION/${JAR##*/}" \
    FashionMnist
}

# in_root ROOT COMMAND...: as nobody, with no environment. The mounts end with the command.
in_root() {
  # shellcheck disable=SC2016
  as_root unshare --mount --pid --fork sh -ec \
    'mount --bind . "$0/mnt"; mount -t proc proc "$0/proc"; mount -t tmpfs tmp "$0/tmp"
     exec chroot --userspec=nobody:nogroup "$0" env -i -C /mnt "$@"' "$@"
}

# A minimal Debian has glibc and libstdc++, and none of the packages that the build used.
check_bare_root() {
  local root="$CACHE/bare-root" mirror
  if [[ ! -d $root || -d $root/debootstrap ]]; then
    # shellcheck disable=SC2016
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
    as_root mkdir -p "$root"
    as_root debootstrap --variant=minbase bookworm "$root" "$mirror" >/dev/null
  fi
  if compgen -G "$root/usr/lib/*/libprotobuf.so*"; then fail "$root is not bare"; fi

  publish_csharp trimmed -p:PublishTrimmed=true
  build_java
  jlink --add-modules java.base --output jre
  cp "$JAR" capstan.jar
  cp -r "$DATA" data
  chmod -R a+rX .
  learns in_root "$root" trimmed/Consumer --data data
  learns in_root "$root" jre/bin/java -cp capstan.jar:classes FashionMnist --data data
}

"check_$3"
