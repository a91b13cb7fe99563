#!/bin/sh
# Install what slicer-core and Qt need to draw without a display. Where that cannot be done, name what is missing.
set -eu

libraries="libosmesa6 libgl1 libegl1 libglib2.0-0 libdbus-1-3 libxkbcommon0 libfontconfig1 fonts-dejavu-core"

if ! command -v dpkg-query >/dev/null; then
    echo "The Slicer tests need this system's equivalents of Debian's $libraries." >&2
    exit 0
fi

is_installed() {
    dpkg-query --show --showformat='${db:Status-Status}\n' "$1" 2>/dev/null | grep -qx installed
}

missing=""
for library in $libraries; do
    # Debian 13 and Ubuntu 24.04 add t64 to some names.
    is_installed "$library" || is_installed "${library}t64" || missing="$missing $library"
done
[ -n "$missing" ] || exit 0

as_root="env DEBIAN_FRONTEND=noninteractive"
[ "$(id -u)" = 0 ] || as_root="sudo --non-interactive $as_root"
if ! { $as_root apt-get update -qq && $as_root apt-get install -qq --no-install-recommends $missing; }; then
    echo "The Slicer tests lack system libraries. Run: sudo apt-get install$missing" >&2
    exit 1
fi
