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

# install_for PYTHON ARGUMENT...: what `pip install` does, in a fraction of its time.
# Files are copied, not linked to uv's cache, as scripts/test-unprivileged gives them away to another user.
# gaterunner is built anew: uv's cache may notice only a change to pyproject.toml.
install_for() {
    .venv/bin/uv pip install -q --link-mode copy --reinstall-package gaterunner --python "$@"
}

# install_gaterunner [EXTRAS]: into .venv, unless pyproject.toml is as it was the last time.
install_gaterunner() {
    [ -x .venv/bin/pip ] || python3 -m venv .venv
    [ -x .venv/bin/uv ] || .venv/bin/pip install -q uv
    local record=.venv/installed${1:-}.toml
    cmp -s pyproject.toml "$record" && return
    install_for .venv/bin/python --compile-bytecode -e ".${1:-}"  # a gate cannot write bytecode there
    cp pyproject.toml "$record"
}

need python3-venv python3 -c 'import ensurepip'
need libseccomp2 sh -c 'PATH=$PATH:/sbin ldconfig -p | grep libseccomp.so.2'
