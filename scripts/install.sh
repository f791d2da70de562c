#!/bin/sh
# Installs this checkout into .venv, for training. The optional argument names more extras, as in `compare,raw`.
set -eu
cd "$(dirname "$0")/.."
"${PYTHON:-python3}" -m venv .venv
install=".venv/bin/python -m pip install --quiet"
export PKG_CONFIG=false  # otherwise pyvips compiles against a system libvips, which may be too old

$install --upgrade pip
# BasicSR's setup.py imports these. An isolated build would download a second torch and throw it away.
$install torch torchvision numpy cython "setuptools>=77,<82"
$install --no-build-isolation --editable ".[train${1:+,$1}]"
# The same cv2 without its windows, and so without libGL, which servers lack.
$install --force-reinstall --no-deps opencv-python-headless
case ",${1:-}," in *,dev,*) scripts/install_checkers.sh ;; esac
echo "Installed. Run .venv/bin/rcdm, or put it on the path with: . .venv/bin/activate"
