# Shared by the scripts here; source it. It leaves the shell in the checkout, with .venv first on PATH.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
unset PYTHONDONTWRITEBYTECODE  # every test would compile gaterunner anew
export PATH=$PWD/.venv/bin:$PATH

missing=()

# need PACKAGE COMMAND...: note the Debian package, unless the command succeeds.
need() {
    "${@:2}" >/dev/null 2>&1 || missing+=("$1")
}

install_missing() {
    [ ${#missing[@]} -gt 0 ] || return 0
    if ! command -v apt-get >/dev/null; then
        echo "Install what Debian calls ${missing[*]}, and run this again." >&2
        exit 1
    fi
    local as_root=(env DEBIAN_FRONTEND=noninteractive)
    [ "$(id -u)" = 0 ] || as_root=(sudo "${as_root[@]}")
    echo "Installing ${missing[*]}"
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# install_gaterunner [EXTRAS]: into .venv, unless pyproject.toml is as it was the last time.
install_gaterunner() {
    [ -x .venv/bin/pip ] || python3 -m venv .venv
    local record=.venv/installed${1:-}.toml
    cmp -s pyproject.toml "$record" && return
    .venv/bin/pip install -q -e ".${1:-}"
    cp pyproject.toml "$record"
}

need python3-venv python3 -c 'import ensurepip'
need libseccomp2 sh -c 'PATH=$PATH:/sbin ldconfig -p | grep libseccomp.so.2'
