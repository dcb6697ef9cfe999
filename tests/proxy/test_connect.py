"""`connect`, with real gates on both runners, against real servers, and watched from the servers' side."""

import base64
import contextlib
import glob
import hashlib
import io
import json
import os
import pwd
import shutil
import subprocess
import sys
import tarfile
import zipfile

import psutil
import pytest
from proxy.servers import Echo, Sink, Site

from gaterunner.kernel import Cancel
from gaterunner.policy.model import Request
from harness import Watcher, passed, wait_until

# Connects to each argument, and prints what came back or the error's name.
DIAL = """\
import errno, socket, sys
for place in sys.argv[1:]:
    host, _, port = place.rpartition(":")
    try:
        if port.isdigit():
            connection = socket.create_connection((host, int(port)))
        else:
            connection = socket.socket(socket.AF_UNIX)
            connection.connect(place)
        connection.sendall(b"there")
        connection.shutdown(socket.SHUT_WR)
        print(connection.makefile().read())
    except OSError:
        print("refused")
"""
FETCH = "import sys, urllib.request\nprint(urllib.request.urlopen(sys.argv[1]).read().decode())"


def define(box, runner, top="", **gates):
    """The operator's policy. Each gate is a script's name and its `connect`."""
    rows = [f'runner = "{runner}"', 'mode = "scratch"', top]
    for name, (script, connect) in gates.items():
        rows += [f"[gates.{name}]", f'script = "{script}"', f"connect = {json.dumps(connect)}", 'allow_args = [".*"]']
    box.policy("\n".join(rows))


def test_a_gate_reaches_its_own_services_and_no_others(box, runner):
    granted, other = str(box.outside / "granted"), str(box.outside / "other")
    servers = [Echo(address) for address in (("127.0.0.1", 5001), granted, ("127.0.0.1", 5002), other)]
    places = ["127.0.0.1:5001", granted, "127.0.0.1:5002", other]
    script = box.write("dial.py", DIAL)
    define(box, runner, db=("dial.py", ["localhost:5001", granted]), lint=("dial.py", []))
    with box.runner() as gates:
        assert passed(gates.run(gate="lint", argv=places)).split() == ["refused"] * 4
        assert [server.accepted for server in servers] == [0, 0, 0, 0]
        result = gates.run(gate="db", argv=[*places, "::1:5001", "localhost:5001"])
        assert passed(result).splitlines() == ["hello there"] * 2 + ["refused"] * 2 + ["hello there"] * 2
        assert passed(gates.run(gate="lint", argv=places)).split() == ["refused"] * 4  # after it, too
    assert [server.accepted for server in servers] == [3, 1, 0, 0]
    assert result.sandbox.enforcement == "full"
    assert result.sandbox.connect == ["localhost:5001", granted]
    assert f"reached localhost:5001, {granted}\n" in box.cli("log", "--run", result.run_id).stdout
    subprocess.run([sys.executable, script, *places], check=True, capture_output=True)  # the control
    assert [server.accepted for server in servers] == [4, 2, 1, 1]


def test_a_name_is_reached_through_the_proxy_and_a_refusal_gives_the_line_that_allows_it(box, runner):
    site = Site(8001, {"/": ("text/plain", b"served")}).start()
    box.write("fetch.py", FETCH)
    entries = ["index.test:8001"]
    for url, missing in [("http://index.test:8001/", "127.0.0.1:8001"), ("http://other.test:8001/", "other.test:8001")]:
        define(box, runner, fetch=("fetch.py", entries))
        with box.runner() as gates:
            result = gates.run(gate="fetch", argv=[url])
        assert (result.status, "403" in result.stderr.text, site.asked) == ("failed", True, [])
        entries.append(missing)
        assert len(result.hints) == 1
        assert f"connect = {json.dumps(entries)} under [gates.fetch]" in result.hints[0]
    define(box, runner, fetch=("fetch.py", entries))
    with box.runner() as gates:
        assert passed(gates.run(gate="fetch", argv=["http://other.test:8001/"])) == "served\n"
    assert site.asked == [("other.test:8001", "/")]


def test_a_refused_local_port_and_one_that_nothing_serves_are_told_apart(box, runner):
    box.write("dial.py", 'import socket\nassert socket.create_connection(("localhost", 5001)).recv(1)')
    define(box, runner, without=("dial.py", ["localhost:1"]), down=("dial.py", ["localhost:5001"]))
    with box.runner() as gates:
        assert 'connect = ["localhost:1", "localhost:5001"]' in gates.run(gate="without").hints[0]
        assert gates.run(gate="down").hints == [
            "`connect` allows localhost:5001, but it could not be reached: Connection refused"
        ]


def test_a_service_that_is_down_gets_a_hint_though_the_gate_passes(box):
    box.write("skip.sh", "(exec 3<>/dev/tcp/127.0.0.1/5001 && read -r <&3) 2>/dev/null || echo skipped")
    box.policy('connect = ["localhost:5001"]')
    with box.runner() as gates:
        result = gates.run("skip.sh")
    assert passed(result) == "skipped\n"
    assert result.hints == ["`connect` allows localhost:5001, but it could not be reached: Connection refused"]


def test_a_cancelled_runs_connections_die_with_it(box, runner):
    server = Sink(("127.0.0.1", 5001))
    source = 'import socket, time\nheld = socket.create_connection(("127.0.0.1", 5001))\nheld.send(b"x")\n'
    box.write("hold.py", source + "print(1)\ntime.sleep(100)")
    define(box, runner, 'connect = ["localhost:5001"]')
    with box.session(standby=False) as session, Cancel() as cancel:
        assert session.run(Request(script="hold.py"), cancel, [Watcher(cancel.set)]).result.code == "CANCELLED"
        assert wait_until(lambda: server.heard) == [b"x"]


def test_the_proxy_dies_with_a_killed_gaterunner(box):
    server = Sink(("127.0.0.1", 5001))
    box.write("hold.py", 'import socket\nsocket.create_connection(("127.0.0.1", 5001)).recv(1)')
    define(box, "auto", 'connect = ["localhost:5001"]')
    with subprocess.Popen(box.command("run", "hold.py"), cwd=box.workspace) as command:
        wait_until(lambda: server.accepted)
        (proxy,) = [child for child in psutil.Process(command.pid).children() if "/proxy/" in str(child.cmdline())]
        command.kill()
    wait_until(lambda: server.heard)
    with contextlib.suppress(psutil.NoSuchProcess):
        wait_until(lambda: proxy.status() == psutil.STATUS_ZOMBIE)


def test_a_socket_that_a_caller_could_redirect_is_refused(box):
    server = Echo(str(box.outside / "other"))
    (box.workspace / "db").symlink_to(box.outside / "other")
    box.write("dial.py", DIAL)
    define(box, "auto", db=("dial.py", [str(box.workspace / "db")]))
    with box.runner() as gates:
        result = gates.run(gate="db", argv=[str(box.workspace / "db")])
    assert (result.code, server.accepted) == ("BAD_POLICY", 0)


def test_the_receipt_says_what_was_granted(box):
    box.write("ok.sh", "true")
    define(box, "auto", db=("ok.sh", ["*.wild.test:443"]))
    assert box.cli("check", "--receipt", box.outside / "receipt").returncode == 0
    assert b"*.wild.test:443" in base64.b64decode(json.loads((box.outside / "receipt").read_text())["payload"])


def test_a_gate_without_connect_loads_none_of_it(box):
    box.write("env.sh", "env")
    define(box, "auto", db=("env.sh", ["index.test:443"]), lint=("env.sh", []))
    said = {}
    for gate in ("db", "lint"):  # the first also fills the cache of the parsed policy
        done = box.cli("run", "--gate", gate, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
        said[gate] = ["HTTPS_PROXY" in done.stdout, "proxy.messages" in done.stderr, "ipaddress" in done.stderr]
    assert said == {"db": [True] * 3, "lint": [False] * 3}


@contextlib.contextmanager
def postgres(box, programs):
    """A server on port 5432, with its socket in the folder that this yields. It refuses to run as root."""
    folder = box.outside / "pg"
    folder.mkdir()
    settings = {"cwd": folder, "stdout": subprocess.DEVNULL}
    if os.geteuid() == 0:
        nobody = pwd.getpwnam("nobody")
        box.root.chmod(0o711)
        os.chown(folder, nobody.pw_uid, nobody.pw_gid)
        settings |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
    subprocess.run([f"{programs}/initdb", "--no-sync", "-A", "trust", "-U", "me", "data"], check=True, **settings)
    with subprocess.Popen([f"{programs}/postgres", "-D", "data", "-F", "-k", folder], **settings) as server:
        try:
            wait_until(
                lambda: subprocess.run([f"{programs}/pg_isready", "-q", "-U", "me", "-h", folder]).returncode == 0
            )
            yield folder
        finally:
            server.terminate()


def test_a_suite_uses_postgresql_by_port_and_by_socket(box, runner, needs):
    found = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
    needs(found, "PostgreSQL")
    programs = os.path.dirname(os.path.realpath(found))
    psql = [f"{programs}/psql", "-XAt", "-U", "me", "-d", "postgres"]
    box.write("insert.sh", f"""{" ".join(psql)} -h "$1" -c "insert into seen values ('$2')" """)
    with postgres(box, programs) as folder:
        path = f"{folder}/.s.PGSQL.5432"
        subprocess.run([*psql, "-h", folder, "-c", "create table seen (how text)"], check=True)
        define(box, runner, port=("insert.sh", ["localhost:5432"]), socket=("insert.sh", [path]))
        with box.runner() as gates:
            passed(gates.run(gate="port", argv=["localhost", "by port"]))
            passed(gates.run(gate="socket", argv=[str(folder), "by socket"]))
            assert f'"{path}"]' in gates.run(gate="port", argv=[str(folder), "not granted"]).hints[0]
            assert '"localhost:5432"]' in gates.run(gate="socket", argv=["localhost", "not granted"]).hints[0]
        assert subprocess.check_output([*psql, "-h", folder, "-c", "table seen"]) == b"by port\nby socket\n"


def pip_index():
    wheel = io.BytesIO()
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("tiny.py", "print('installed')")
        archive.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
        archive.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr("tiny-1.dist-info/RECORD", "")
    name = "/tiny-1-py3-none-any.whl"
    return {"/tiny/": ("text/html", f'<a href="{name}">tiny</a>'.encode()), name: ("binary/x", wheel.getvalue())}


def npm_index():
    packed, manifest = io.BytesIO(), {"name": "tiny", "version": "1.0.0"}
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in {"package.json": json.dumps(manifest), "index.js": "console.log('installed')"}.items():
            member = tarfile.TarInfo(f"package/{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    dist = {"tarball": "http://index.test:8001/tiny.tgz", "shasum": hashlib.sha1(packed.getvalue()).hexdigest()}
    listing = {"name": "tiny", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": manifest | {"dist": dist}}}
    return {"/tiny": ("application/json", json.dumps(listing).encode()), "/tiny.tgz": ("binary/x", packed.getvalue())}


# The settings files of this machine play no part.
PIP = (
    "PIP_CONFIG_FILE=/dev/null python3 -m pip install -q --no-deps --disable-pip-version-check --retries 0 --target . "
    '--trusted-host "$1" --index-url "http://$1:8001" tiny && python3 -m tiny'
)
NPM = (
    'npm install --globalconfig "$TMPDIR/none" --silent --no-audit --prefix . --registry "http://$1:8001" tiny'
    " && node node_modules/tiny"
)


@pytest.mark.parametrize(
    ("tool", "script", "index"), [("pip", PIP, pip_index), ("npm", NPM, npm_index)], ids=["pip", "npm"]
)
def test_a_package_is_installed_from_a_listed_index_only(box, runner, needs, tool, script, index):
    needs(tool)
    site = Site(8001, index()).start()
    box.write("install.sh", script)
    define(box, runner, install=("install.sh", ["index.test:8001", "127.0.0.1:8001"]))
    with box.runner() as gates:
        refused = gates.run(gate="install", argv=["other.test"])
        assert (refused.status, site.asked) == ("failed", [])
        assert '"other.test:8001"]' in refused.hints[0]
        assert passed(gates.run(gate="install", argv=["index.test"])) == "installed\n"
    assert set(site.asked) == {("index.test:8001", path) for path in index()}
