#!/bin/sh
# Install CovidScreen afresh with the oldest or the newest libraries that pyproject.toml allows, and use it.
set -eu
cd "$(dirname "$0")/../.."

# The newest Python for which ONNX Runtime has wheels.
NEWEST_PYTHON=3.14

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

case "${1:-}" in
oldest) python=3.11 choice="--resolution lowest-direct --only-binary :all:" ;;
newest) python=$NEWEST_PYTHON choice="--resolution highest" ;;
*) echo "Usage: $0 oldest|newest" >&2 && exit 2 ;;
esac

if [ "$1" = oldest ] && .venv/bin/python --version | grep -q " $python\."; then
    python=.venv/bin/python
elif command -v micromamba >/dev/null; then
    micromamba create --yes --quiet --prefix "$scratch/python" --channel conda-forge "python=$python"
    python=$scratch/python/bin/python
fi

# Given only a version, uv finds that Python or downloads it.
.venv/bin/uv venv --quiet --python "$python" "$scratch/venv"
# pyjpegls has no wheel for the newest Python. It is built, as it would be for a user, but without optimisation.
CFLAGS="-O0 -g0" CXXFLAGS="-O0 -g0" .venv/bin/uv pip install --quiet --python "$scratch/venv" \
    $choice --requirements pyproject.toml --extra dicom --extra cohort
OMP_NUM_THREADS=1 PYTHONPATH=$PWD "$scratch/venv/bin/python" -m Testing.supported_versions.use "$scratch"
