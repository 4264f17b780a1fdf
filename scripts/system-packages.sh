#!/bin/sh
# Installs whichever of the named packages are missing, with the system's package manager.
# The names are Debian's.
set -eu

present() {
    case $1 in
        openmsx) command -v openmsx || [ -d /Applications/openMSX.app ] ;;
        # Only Debian and its relatives package C-BIOS apart from openMSX.
        cbios) ! command -v dpkg || dpkg -s cbios | grep -q '^Status:.* installed' ;;
        xvfb) command -v Xvfb ;;
        python*-venv) false ;;
        *) command -v "$1" ;;
    esac >/dev/null 2>&1
}

missing=
for package in "$@"; do
    present "$package" || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

run() {
    echo "+ $*"
    "$@"
}

exec >&2
sudo=sudo
[ "$(id -u)" != 0 ] || sudo=
echo "Installing with the system's package manager:$missing"
if command -v apt-get >/dev/null; then
    run $sudo apt-get update -qq
    run $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
elif command -v dnf >/dev/null; then
    run $sudo dnf install -y $(echo "$missing" | sed 's/xvfb/xorg-x11-server-Xvfb/')
elif command -v brew >/dev/null; then
    run brew install $missing
else
    echo "error: found none of apt-get, dnf and brew. Please install:$missing"
    exit 1
fi
