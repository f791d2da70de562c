#!/bin/sh
# Installs the programs with which the tests check results: ExifTool, strict readers, and two raw editors.
set -eu
missing=
for program in exiftool pngcheck djpeg tiffinfo webpinfo avifdec darktable-cli rawtherapee-cli; do
    command -v "$program" >/dev/null || missing="$missing $program"
done
[ -n "$missing" ] || exit 0

if command -v apt-get >/dev/null; then
    apt="env DEBIAN_FRONTEND=noninteractive apt-get -qq"
    [ "$(id -u)" = 0 ] || apt="sudo $apt"
    $apt update
    $apt install --no-install-recommends libimage-exiftool-perl pngcheck libjpeg-turbo-progs libtiff-tools webp libavif-bin \
        darktable rawtherapee
elif command -v brew >/dev/null; then
    brew install exiftool pngcheck jpeg-turbo libtiff webp libavif
    brew install --cask darktable rawtherapee
else
    echo "The tests need these programs, which your package manager has:$missing" >&2
    exit 1
fi
