# Both packages, together and in unkind surroundings.
# shellcheck shell=bash

# The two languages' models have the same keys, so each can read the other's checkpoint.
check_transformer() {
  build_csharp build app -p:RunAnalyzers=false
  build_java
  local csharp=(dotnet app/Consumer.dll transformer) java=(java -cp "$JAR:classes" TextGeneration)
  local text=(--text "$ROOT/samples/harbour.txt") learnt='harbour wakes before it'
  prints "$learnt" "${csharp[@]}" "${text[@]}" --checkpoint from-csharp
  prints "$learnt" "${java[@]}" "${text[@]}" --checkpoint from-csharp --steps 0
  prints "$learnt" "${java[@]}" "${text[@]}" --checkpoint from-java
  prints "$learnt" "${csharp[@]}" "${text[@]}" --checkpoint from-java --steps 0
}

# fine_tunes VARIABLE=VALUE...: both samples read and write protocol buffers in that environment.
fine_tunes() {
  local model="$ROOT/tests/models/saved/keras_mlp" learnt='accuracy [a-z ]+ (0\.9|1)'
  prints "$learnt" env "$@" dotnet app/Consumer.dll fine-tune --model "$model" --save csharp
  prints "$learnt" env "$@" java -cp "$JAR:classes" FineTuning --model "$model" --save java
  rm -r csharp java
}

check_global_scope() {
  install_tensorflow
  build_csharp build app -p:RunAnalyzers=false
  build_java
  fine_tunes LD_PRELOAD="$(pkg-config --variable=libdir protobuf)/libprotobuf.so"
  # It needs a newer C++ library than the system's.
  fine_tunes LD_PRELOAD="$PEERS/tensorflow/lib/libstdc++.so.6:$PEERS/tensorflow/lib/libtensorflow.so"
}

check_affinity() {
  javac -cp "$JAR" -d app "$HERE/java/Affinity.java"
  prints '^the cores are as before$' env OMP_PROC_BIND=true java -cp "$JAR:app" Affinity
}

# in_root ROOT COMMAND...: as nobody, with no environment. The mounts end with the command.
in_root() {
  # shellcheck disable=SC2016
  as_root unshare --mount --pid --fork sh -ec \
    'mount --bind . "$0/mnt"; mount -t proc proc "$0/proc"; mount -t tmpfs tmp "$0/tmp"
     exec chroot --userspec=nobody:nogroup "$0" env -i -C /mnt "$@"' "$@"
}

# A minimal Debian has glibc, and none of the packages that the build used.
check_bare_root() {
  local root="$CACHE/bare-root" mirror
  install_packages debootstrap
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
