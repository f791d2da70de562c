#!/bin/sh
# Installs RCDM without torch and runs it outside the checkout: with the latest dependencies, from a wheel and from a
# git URL, and with the lower bounds in pyproject.toml.
set -eu
cd "$(dirname "$0")/.."
repository=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/source"
cp -R LICENSE README.md options pyproject.toml rcdm rcdm_arch rcdm_core rcdm_io rcdm_model setup.py "$work/source"
cd "$work"
git -C source init --quiet
git -C source add .
git -C source -c user.name=check -c user.email= commit --quiet --message check

export PKG_CONFIG=false  # otherwise pyvips compiles against a system libvips, in place of the version under test
"${PYTHON:-python3}" -m venv latest
pip="latest/bin/python -m pip --quiet --disable-pip-version-check"
$pip wheel --no-deps --wheel-dir dist ./source
wheel=$(echo dist/*.whl)

check_latest_versions() {
    cp "$repository/docs/steps.jpg" photo.jpg
    for package in "$wheel" "git+file://$work/source"; do
        $pip install "$package"
        latest/bin/python -c "import importlib.util as u; assert not u.find_spec('torch'), 'torch was installed'"
        latest/bin/rcdm denoise photo.jpg --overwrite --steps 3 --strength 1.5
        latest/bin/python -c "import numpy, rcdm; rcdm.Denoiser(bf16=False)(numpy.zeros((9, 9, 3)))"
        latest/bin/rcdm train -opt quickstart.yml 2>&1 | grep -E 'train. extra|Python 3.10'
        latest/bin/rcdm export mine.onnx 2>&1 | grep -F '[export]'
        megabytes=$(du -sm latest | cut -f1)
        echo "$package: $megabytes MB"
        [ "$megabytes" -lt 300 ]
        $pip uninstall --yes rcdm
    done
}

check_lower_bounds() {
    "${PYTHON:-python3}" -m venv --without-pip lowest
    grep -oE '"[a-z-]+>=[0-9.]+' source/pyproject.toml | sed 's/"//; s/>=/==/' >constraints.txt
    $pip --python lowest install --no-compile --constraint constraints.txt "$wheel[heic,raw]"
    lowest/bin/python "$repository/scripts/check_lower_bounds.py"
}

check_latest_versions &
latest_job=$!
check_lower_bounds &
lowest_job=$!
status=0
wait "$latest_job" || status=$?
wait "$lowest_job" || status=$?
exit "$status"
