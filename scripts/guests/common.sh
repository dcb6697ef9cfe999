# shellcheck shell=bash
# Sourced by each guest's script, which ends with `exit $status`.
export PATH=/opt/gaterunner/bin:/usr/sbin:/usr/bin LANG=C.UTF-8
status=0

# Run a command, and count it as a failure unless it exits with the given status.
expect() {
    local wanted=$1
    shift
    printf '\n## [%d s] %s\n' $SECONDS "$*"
    "$@" 2>&1 </dev/null | stdbuf -oL cut -c1-300
    local found=${PIPESTATUS[0]}
    [ "$found" = "$wanted" ] || { echo "NOT OK: it exited $found, and not $wanted"; status=1; }
}

as_user() { setpriv --reuid 1000 --regid 1000 --clear-groups env HOME=/home/dev XDG_RUNTIME_DIR=/run/user/1000 "$@"; }
