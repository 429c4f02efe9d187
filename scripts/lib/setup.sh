# shellcheck shell=bash
# Sourced by the scripts beside this folder. Each function does only what is still missing.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)
BUILD=$ROOT/build
VENV=$BUILD/venv
PEERS=$BUILD/peers-venv
CUDA_WHEELS=$BUILD/cuda-wheels
GRPCURL=$BUILD/grpcurl

BUILD_PACKAGES=(
  g++ cmake ninja-build ccache mold pkg-config python3-venv
  libgrpc++-dev protobuf-compiler-grpc libprotobuf-dev protobuf-compiler libabsl-dev libssl-dev openssl
  prometheus-cpp-dev libcivetweb-dev libcurl4-openssl-dev zlib1g-dev libcpp-httplib-dev
  libdnnl-dev libopenblas-openmp-dev ocl-icd-opencl-dev libhwy-dev libsleef-dev libgloo-dev
  libspdlog-dev nlohmann-json3-dev libcli11-dev libxxhash-dev libgtest-dev libgmock-dev
  libzip-dev libutfcpp-dev dataset-fashion-mnist
)

say() { printf '==> %s\n' "$*" >&2; }

die() {
  printf 'error: %s\n' "$*" >&2
  exit 1
}

is_debian_12() { grep -qsx 'VERSION_CODENAME=bookworm' /etc/os-release; }

# install_packages NAME...
install_packages() {
  if ! is_debian_12; then
    say "This is not Debian 12, so no system package is installed. Have the equivalents of: $*"
    return
  fi
  local installed name missing=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
  installed=$(dpkg-query --show --showformat='${db:Status-Status} ${Package}\n')
  for name in "$@"; do
    grep -qxF "installed $name" <<<"$installed" || missing+=("$name")
  done
  ((${#missing[@]})) || return 0

  if ((EUID != 0)); then
    command -v sudo >/dev/null || die "there is no sudo. As root: apt-get install ${missing[*]}"
    apt=(sudo "${apt[@]}")
  fi
  say "Installing ${missing[*]}"
  # One unreachable source fails the update, though the others may hold all that is needed.
  "${apt[@]}" update || say "Some package lists could not be updated"
  "${apt[@]}" install --yes --no-install-recommends "${missing[@]}"
}

# once STAMP_FILE KEY COMMAND...: runs the command unless it last succeeded with this key.
once() {
  local stamp=$1 key=$2
  shift 2
  [[ -f $stamp && $(<"$stamp") == "$key" ]] && return
  "$@"
  echo "$key" >"$stamp"
}

# digest PATH...: of the names and contents of the files there.
digest() { find "$@" -type f -print0 | sort -z | xargs -0 sha256sum | sha256sum; }

# make_venv FOLDER. An environment holds its own path, so one that was moved is made again.
make_venv() {
  [[ -x $1/bin/python ]] || rm -f "$1/location.stamp"
  once "$1/location.stamp" "$1" python3 -m venv --clear "$1"
}

# pip_install VENV_FOLDER ARGUMENT...
pip_install() {
  say "Installing ${*:2} in $1"
  "$1/bin/python" -m pip install --quiet --disable-pip-version-check \
    --constraint "$ROOT/scripts/requirements/constraints.txt" "${@:2}"
}

# install_requirements VENV_FOLDER NAME [PIP_OPTION...], from scripts/requirements/NAME.txt.
install_requirements() {
  local file=$ROOT/scripts/requirements/$2.txt
  make_venv "$1"
  once "$1/$2.stamp" "$(digest "$file")" pip_install "$1" --requirement "$file" "${@:3}"
}

# The install is editable, and generates the protocol's messages.
install_python_client() {
  local package=$ROOT/client/python
  make_venv "$VENV"
  once "$VENV/client.stamp" "$(digest "$package"/{pyproject.toml,setup.py} "$ROOT/proto")" \
    pip_install "$VENV" --editable "$package"
}

# install_peers NAME: PyTorch and the rest of scripts/requirements/NAME.txt take several gigabytes, so
# they go in $PEERS, with the client.
install_peers() {
  install_python_client
  install_requirements "$PEERS" "$1" --no-compile
  once "$PEERS/client.stamp" "$(<"$VENV/client.stamp")" \
    pip_install "$PEERS" --editable "$ROOT/client/python[torch]"
}

# Debian 12 has no grpcurl. Unless PATH has one, it goes in $GRPCURL/bin: from conda-forge, or else
# built from source, in the version that suits Debian's Go.
install_grpcurl() {
  local manager
  if command -v grpcurl >/dev/null || [[ -x $GRPCURL/bin/grpcurl ]]; then return; fi
  for manager in micromamba mamba conda; do
    command -v "$manager" >/dev/null || continue
    rm -rf "$GRPCURL"
    "$manager" create --quiet --yes --prefix "$GRPCURL" --override-channels --channel conda-forge \
      grpcurl && return
  done
  GOBIN=$GRPCURL/bin go install github.com/fullstorydev/grpcurl/cmd/grpcurl@v1.8.9 && return
  say "grpcurl could not be installed, so its test will fail. Put grpcurl or micromamba on PATH"
  return 1
}

configure() {
  install_packages "${BUILD_PACKAGES[@]}"
  if [[ -f $BUILD/build.ninja ]]; then
    build_targets --quiet build.ninja
  else
    cmake -S "$ROOT" --preset release
  fi
}

has_cuda() { grep -qx 'GRADWIRE_HAS_CUDA:INTERNAL=ON' "$BUILD/CMakeCache.txt"; }
has_nccl() { grep -q '^GRADWIRE_NCCL_INCLUDE_DIR:[A-Z]*=/' "$BUILD/CMakeCache.txt"; }

# As `configure`, but without a toolkit it takes CUDA's headers and NVRTC from NVIDIA's wheels, and
# likewise NCCL's, so that any machine can check the CUDA back end. GRADWIRE_CUDA_WHEELS=0 declines.
configure_with_cuda() {
  local toolkit=$CUDA_WHEELS/toolkit
  configure
  if ! has_cuda && [[ ${GRADWIRE_CUDA_WHEELS:-1} != 0 ]]; then
    install_requirements "$CUDA_WHEELS" cuda --no-deps
    ln -sfn "$CUDA_WHEELS"/lib/python3*/site-packages/nvidia/cu13 "$toolkit"
    cmake -S "$ROOT" --preset release "-DGRADWIRE_CUDA_INCLUDE_DIR=$toolkit/include"
  fi
  if has_cuda && ! has_nccl && [[ ${GRADWIRE_CUDA_WHEELS:-1} != 0 ]]; then
    install_requirements "$CUDA_WHEELS" nccl --no-deps
    cmake -S "$ROOT" --preset release \
      "-DGRADWIRE_NCCL_INCLUDE_DIR=$(echo "$CUDA_WHEELS"/lib/python3*/site-packages/nvidia/nccl/include)"
  fi
  if [[ -d $toolkit ]]; then
    export LD_LIBRARY_PATH=$toolkit/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
  fi
  has_cuda || say "This build is CPU-only: the CUDA back end is not checked"
}

# build_targets TARGET...
build_targets() { ninja -C "$BUILD" -j "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" "$@"; }

# build_with_clang PRESET TARGET...: for the sanitizers.
build_with_clang() {
  install_packages "${BUILD_PACKAGES[@]}" clang-22 libclang-rt-22-dev llvm-22
  [[ -f $ROOT/build-$1/build.ninja ]] || cmake -S "$ROOT" --preset "$1"
  BUILD=$ROOT/build-$1 build_targets "${@:2}"
}

FAILED_STEPS=()

# step NAME COMMAND...: a failure is kept for `finish`, so that it doesn't hide the later steps.
step() {
  say "$1"
  "${@:2}" || FAILED_STEPS+=("$1")
}

finish() {
  ((${#FAILED_STEPS[@]} == 0)) || die "failed: ${FAILED_STEPS[*]}"
  say "All passed"
}
