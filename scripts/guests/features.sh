#!/bin/bash
# Run the probes, and then try what a user does: doctor, a hidden folder, a fixer, vet, `private` and `connect`.
# It runs as an ordinary user, unless it is given --as-is.
. /job/common.sh
. /job/options.sh
if [ "${1:-}" != --as-is ]; then
    expect 0 as_user bash "$0" --as-is
    cd "$(mktemp -d)" || exit
    expect 0 gaterunner probe --mode workspace-write set-uid set-uid-new  # these are promised only to root
    exit $status
fi
uname -srm
cd "$(mktemp -d -p "$HOME")" || exit
if [ ${#probe_options[@]} -gt 0 ]; then
    expect 0 gaterunner probe "${probe_options[@]}"
else
    # Emulation is slow, so each probe runs in only the first of its modes.
    for mode in read-only scratch workspace-write; do
        mapfile -t names < <(python3 -c 'import sys
from gaterunner.probe.run import table
for row in table():
    if row.get("modes", ["read-only"])[0] == sys.argv[1]:
        print(row["name"])' $mode)
        expect 0 gaterunner probe --mode $mode "${names[@]}"
    done
fi

mkdir gates vault
touch vault/key
printf 'def add(a, b):\n    return a - b\n' >calc.py
cat >test_calc.py <<'PYTHON'
import unittest

import calc


class Add(unittest.TestCase):
    def test_add(self):
        self.assertEqual(calc.add(2, 3), 5)
PYTHON
cat >gates/tests.sh <<'SHELL'
set -o pipefail
python3 -m unittest -v "$@" 2>&1 | tee "$GATERUNNER_REPORT"
SHELL
echo "sed -i 's/a - b/a + b/' calc.py" >gates/fix.sh
echo 'ls calc.py && ! ls vault | grep key' >gates/hidden.sh
cat >gates/sockets.py <<'PYTHON'
import multiprocessing
import socket

own = socket.create_server(("127.0.0.1", 0))
socket.create_connection(own.getsockname(), 30).sendall(b"x")
assert own.accept()[0].recv(1) == b"x"
assert socket.create_connection(("localhost", 5544), 60).recv(9) == b"hello"
multiprocessing.Lock()
PYTHON
cat >gaterunner.toml <<'POLICY'
mode = "scratch"
tests = ["test_*.py"]
judges = ["gates/**"]
hide = ["vault"]
private = ["loopback", "shm"]
gates.tests = { script = "gates/tests.sh", report = "unittest" }
gates.fix = { script = "gates/fix.sh", keep = ["calc.py"], manual = true }
gates.hidden = { script = "gates/hidden.sh", mode = "read-only", manual = true }
gates.sockets = { script = "gates/sockets.py", connect = ["localhost:5544"], manual = true }
POLICY
echo /vault >.gitignore
git init -q && git add -A && git -c user.name=test -c user.email=test@localhost commit -qm first
python3 -c 'import socket
server = socket.create_server(("127.0.0.1", 5544))
while True: server.accept()[0].sendall(b"hello")' >/dev/null 2>&1 &
service=$!

expect 0 gaterunner trust --yes
expect 0 gaterunner doctor
expect 0 gaterunner run --gate hidden
expect 0 gaterunner run --gate fix
expect 0 gaterunner vet
expect 0 gaterunner run --gate sockets
kill $service
exit $status
