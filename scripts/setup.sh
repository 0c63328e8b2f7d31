# What the scripts share: the packages that each needs, how they are installed, and the build. Source it.
# shellcheck shell=bash disable=SC2034

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
PRESET=default BUILD=$ROOT/build
TOOL_CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/graph_tune_dev

BUILD_PACKAGES=(g++ cmake ninja-build ccache pkg-config llvm-19-dev libprotobuf-dev protobuf-compiler python3-pip
  libboost-graph-dev libeigen3-dev libcli11-dev nlohmann-json3-dev libfmt-dev libsqlite3-dev
  libzip-dev libxxhash-dev libzstd-dev zlib1g-dev graphviz)
PYTHON_PACKAGES=(python3-venv python3-dev)
TEST_PACKAGES=("${BUILD_PACKAGES[@]}" "${PYTHON_PACKAGES[@]}" libgtest-dev libgmock-dev librapidcheck-dev
  qemu-user chromium fonts-dejavu-core)
if [[ $(uname -m) != aarch64 ]]; then TEST_PACKAGES+=(g++-aarch64-linux-gnu); fi
# From version 22, clang-tidy skips what system headers declare, and that is most of what it would read.
LINT_PACKAGES=("${TEST_PACKAGES[@]}" git clang-format-19 clang-tidy-22 clang-22)

# Standard output is left to the program that a script runs.
say() { echo "${0##*/}: $*" >&2; }

die() {
  say "$@"
  exit 1
}

retry() {
  local pause
  for pause in 5 20; do
    "$@" && return
    say "that failed; trying again in $pause s"
    sleep "$pause"
  done
  "$@"
}

apt_install() {
  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o Acquire::Retries=3 -o DPkg::Lock::Timeout=300
    -o Dpkg::Use-Pty=0)
  if ((EUID != 0)); then apt=(sudo "${apt[@]}"); fi
  # An unrelated source that is out of reach fails the update, but need not fail the installation.
  "${apt[@]}" update >&2 || true
  "${apt[@]}" install -y --no-install-recommends "$@" >/dev/null
}

install_packages() {
  if ! command -v dpkg-query >/dev/null; then
    say "this is not Debian, so nothing is installed; the build needs the equivalents of: $*"
    return
  fi
  local package installed missing=()
  installed=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n')
  for package in "$@"; do
    grep -qxF "installed $package" <<<"$installed" || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  if ((EUID != 0)) && ! command -v sudo >/dev/null; then
    die "packages are missing, and there is no sudo. As root, run: apt-get install ${missing[*]}"
  fi
  say "installing with apt-get: ${missing[*]}"
  retry apt_install "${missing[@]}" || die "cannot install the packages, which are named as in Debian 12"
}

# Puts a virtual environment with scripts/requirements.txt first on the PATH. Clones share it.
use_python_tools() {
  local venv=$TOOL_CACHE/venv wanted=$ROOT/scripts/requirements.txt
  mkdir -p "$TOOL_CACHE"
  (
    flock 9
    cmp -s "$wanted" "$venv/requirements.txt" && exit
    say "installing scripts/requirements.txt with pip into $venv"
    [[ -x $venv/bin/pip ]] || /usr/bin/python3 -m venv "$venv"
    retry "$venv/bin/pip" install --quiet --disable-pip-version-check --no-compile -r "$wanted" >&2
    cp "$wanted" "$venv/requirements.txt"
  ) 9>"$TOOL_CACHE/venv.lock"
  export PATH=$venv/bin:$PATH ORT_DISABLE_TELEMETRY=1
}

# conda_environment FOLDER PACKAGE... installs conda-forge's packages there, unless it has done so before.
conda_environment() {
  local folder=$1 wanted=${*:2}
  [[ -f $folder/wanted && $(<"$folder/wanted") == "$wanted" ]] && return
  command -v micromamba >/dev/null || die "this needs micromamba: see https://mamba.readthedocs.io"
  say "installing with micromamba into $folder: $wanted"
  rm -rf "$folder"
  retry micromamba create --quiet --yes --prefix "$folder" --override-channels --channel conda-forge "${@:2}" >&2
  echo "$wanted" >"$folder/wanted"
}

# configure [CMAKE_FLAG...] prepares $BUILD, the folder of $PRESET, and speaks only if that fails.
configure() {
  local output
  output=$(cmake -S "$ROOT" --preset "$PRESET" "$@" 2>&1) || die "cmake failed:"$'\n'"$output"
}

# Lets CMake find ONNX Runtime's headers, after use_python_tools. Without them only the provider is left out.
use_ort_headers() {
  export ONNXRUNTIME_ROOT=$TOOL_CACHE/onnxruntime
  [[ -d $ONNXRUNTIME_ROOT ]] || retry python3 "$ROOT/scripts/fetch_ort_headers.py" "$ONNXRUNTIME_ROOT" >&2 ||
    say "ONNX Runtime's headers are out of reach, so the provider is neither built nor tested"
}

configure_for_tests() {
  use_ort_headers
  configure -DGRAPH_TUNE_TESTS=ON -DGRAPH_TUNE_PYTHON=ON -DPython_EXECUTABLE="$(command -v python3)"
}

# build [TARGET...]
build() { ninja -C "$BUILD" -j "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" "$@" >&2; }
