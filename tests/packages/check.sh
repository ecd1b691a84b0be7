#!/usr/bin/env bash
# Usage: check.sh BUILD PACKAGES CHECK|all|make
# Builds a program outside the checkout, as a user of one package would, and runs it. The checks are
# the functions check_NAME under checks/.
# shellcheck source=.ci/common.sh
source "$(dirname "$0")/../../.ci/common.sh"

BUILD=$(realpath "$1")
PACKAGES=$(realpath --canonicalize-missing "$2")
HERE="$ROOT/tests/packages"
VERSION=$(sed -n 's/^CMAKE_PROJECT_VERSION:STATIC=//p' "$BUILD/CMakeCache.txt")
JAR="$PACKAGES/capstan-$VERSION.jar"
RID=linux-$(uname -m | sed 's/x86_64/x64/; s/aarch64/arm64/')
DATA=/usr/share/datasets/fashion-mnist

WORK=$(mktemp -d)
trap 'rm -rf "$WORK"' EXIT
cd "$WORK"
unset LD_LIBRARY_PATH CAPSTAN_LIBRARY_PATH

# prints PATTERN COMMAND...
prints() {
  "${@:2}" | tee output
  grep -qE "$1" output || fail "${*:2} did not print $1"
}

learns() { prints 'test accuracy 0\.[89]' "$@" --epochs 1; }

# has_entries ARCHIVE NAME...
has_entries() {
  local name listing
  listing=$(jar --list --file "$1")
  for name in "${@:2}"; do
    grep -qxF "$name" <<<"$listing" || fail "$1 lacks $name"
  done
}

# shellcheck source=tests/packages/checks/c.sh
source "$HERE/checks/c.sh"
# shellcheck source=tests/packages/checks/dotnet.sh
source "$HERE/checks/dotnet.sh"
# shellcheck source=tests/packages/checks/java.sh
source "$HERE/checks/java.sh"
# shellcheck source=tests/packages/checks/both.sh
source "$HERE/checks/both.sh"
# shellcheck source=tests/packages/checks/packager.sh
source "$HERE/checks/packager.sh"

if [[ $3 == all ]]; then
  failed=()
  for name in $(compgen -A function check_); do
    echo "== ${name#check_}"
    bash "$HERE/check.sh" "$BUILD" "$PACKAGES" "${name#check_}" || failed+=("${name#check_}")
  done
  ((${#failed[@]} == 0)) || fail "these checks failed: ${failed[*]}"
elif [[ $3 == make ]]; then
  make_packages
else
  export XDG_CACHE_HOME="$WORK/cache"
  "check_$3"
fi
