# What the install scripts share. Each step keeps what is already in .tools/.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
export HF_HUB_DISABLE_TELEMETRY=1

# conda_program FOLDER PROGRAM PACKAGE=VERSION: conda-forge's CPU build.
conda_program() {
  [ -x ".tools/$1/bin/$2" ] && return
  if ! command -v micromamba >/dev/null; then
    echo "$(basename "$0") needs micromamba on the PATH: install it, then run this again." >&2
    exit 2
  fi
  local package="$3=cpu*"
  # Apple's builds use Metal, and have no CPU variant.
  [ "$(uname)" = Darwin ] && package=$3
  micromamba create --yes --quiet --prefix "$PWD/.tools/$1" \
    --override-channels --channel conda-forge "$package"
}

# model REPOSITORY NAME: the model as .tools/NAME.gguf.
model() {
  [ -f ".tools/$2.gguf" ] ||
    .venv/bin/python scripts/make_gguf.py "$1" ".tools/$2.gguf"
}
