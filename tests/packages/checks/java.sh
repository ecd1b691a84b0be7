# The jar.
# shellcheck shell=bash

JAVA=(java -XX:TieredStopAtLevel=1)

build_java() {
  javac -J-XX:TieredStopAtLevel=1 -encoding UTF-8 -cp "$JAR" -d classes "$ROOT"/samples/java/*.java
}

# Makes hosts/, which lacks Capstan, and app/, the program that they load with it.
build_hosts() {
  javac -J-XX:TieredStopAtLevel=1 -d hosts "$HERE"/java/hosts/*.java
  javac -J-XX:TieredStopAtLevel=1 -cp "$JAR" -d app "$HERE/java/App.java"
}

check_jar() {
  has_entries "$JAR" META-INF/{LICENSE,NOTICE,THIRD-PARTY-NOTICES.txt}
  build_java
  learns java --module-path "$JAR" --add-modules capstan -cp classes FashionMnist
}

check_class_loaders() {
  build_hosts
  local run=("${JAVA[@]}" -Xcheck:jni -cp hosts Redeploys app "$JAR") before
  prints '^every class loader was collected$' "${run[@]}"
  if grep -i 'warning' output; then fail "the JVM objects to a JNI call"; fi

  # Windows could not delete or replace a library that is loaded, so a later start does neither.
  before=$(find cache -type f -printf '%i %p\n' | sort)
  prints '^every class loader was collected$' "${run[@]}"
  [[ -z $(comm -23 - <(find cache -type f -printf '%i %p\n' | sort) <<<"$before") ]] ||
    fail "a file of the cache was deleted or replaced"
}

check_fat_jars() {
  build_hosts
  jar --create --no-compress --file nested.jar -C "$PACKAGES" "${JAR##*/}"
  for interrupt in never before during; do
    rm -rf cache
    prints '^the app ran$' "${JAVA[@]}" -cp hosts Nested app nested.jar "${JAR##*/}" "$interrupt"
  done

  rm -rf cache
  (cd app && jar --extract --file "$JAR" && rm module-info.class META-INF/MANIFEST.MF)
  jar --create --no-compress --file flat.jar --main-class App -C app .
  prints '^the app ran$' "${JAVA[@]}" -jar flat.jar
}

# Root may write to any folder, but nobody can make one in /proc.
check_read_only_home() {
  build_hosts
  mkdir temporary
  prints '^the app ran$' env -u XDG_CACHE_HOME "${JAVA[@]}" -Duser.home=/proc/self \
    -Djava.io.tmpdir=temporary -cp "$JAR:app" App
  compgen -G 'temporary/capstan-*/*/libcapstan.so' || fail "the library was unpacked elsewhere"
}

check_documentation() {
  has_entries "${JAR%.jar}-sources.jar" module-info.java capstan/{Tensor,Ops}.java
  has_entries "${JAR%.jar}-javadoc.jar" index.html capstan/capstan/{Tensor,Ops}.html
}

# Offline, with Debian's plugins.
check_maven() {
  install_packages maven libmaven-{compiler,install,jar,shade}-plugin-java
  cp -rL /usr/share/maven-repo repository 2>/dev/null || true  # It may have dangling links.
  goal() {
    local versions=("repository/org/apache/maven/plugins/maven-$1-plugin"/[0-9]*)
    echo "org.apache.maven.plugins:maven-$1-plugin:${versions[0]##*/}:$2"
  }
  local maven=(mvn --offline --quiet --batch-mode -Dmaven.repo.local="$WORK/repository") group
  "${maven[@]}" "$(goal install install-file)" -Dfile="$JAR" -DpomFile="${JAR%.jar}.pom"
  group=$(sed -n 's|.*<groupId>\(.*\)</groupId>|\1|p' "${JAR%.jar}.pom")
  mkdir -p src/main/java
  cp "$ROOT"/samples/java/*.java src/main/java
  cp "$HERE/java/pom.xml" .
  "${maven[@]}" -Dcapstan.group="$group" -Dcapstan.version="$VERSION" \
    -Dshade.version="$(goal shade shade | cut -d: -f3)" \
    "$(goal compiler compile)" "$(goal jar jar)" "$(goal shade shade)"
  has_entries target/consumer-1.jar shaded/capstan/Tensor.class
  learns java -cp target/consumer-1.jar FashionMnist
}
