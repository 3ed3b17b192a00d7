# shellcheck shell=bash
# Sourced by the other scripts: goes to the checkout, and keeps all build output outside it.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
cache=${XDG_CACHE_HOME:-$HOME/.cache}
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$cache/skillcell-target}
export TOOLS=$cache/skillcell-test-tools
toolchains=$cache/skillcell-toolchains
export PATH=$PATH:$toolchains/bin
export PYTHONDONTWRITEBYTECODE=1

# Installs from conda-forge whichever of the guest languages' toolchains are missing.
install_toolchains() {
  local missing=() entry
  for entry in go:go-nocgo=1.26.3 zig:zig=0.15.2 node:nodejs=20 python3:python=3.12; do
    command -v "${entry%%:*}" >/dev/null || missing+=("${entry#*:}")
  done
  [ ${#missing[@]} -eq 0 ] && return
  if ! command -v micromamba >/dev/null; then
    echo "Install ${missing[*]}, or micromamba (https://mamba.readthedocs.io), which can fetch them." >&2
    exit 1
  fi
  micromamba "$([ -d "$toolchains" ] && echo install || echo create)" -q -y -p "$toolchains" -c conda-forge "${missing[@]}"
}

# once NAME PINS COMMAND...: runs COMMAND in $TOOLS/NAME, unless it has already succeeded for the same PINS.
once() {
  local dir=$TOOLS/$1 pins=$2
  shift 2
  [ "$(cat "$dir/pins" 2>/dev/null)" = "$pins" ] && return
  rm -rf "$dir" && mkdir -p "$dir" && (cd "$dir" && "$@") && echo "$pins" >"$dir/pins"
}
