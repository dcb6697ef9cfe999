"""`private` and the kernel's half of `connect`: a gate reaches its own servers and its listeners, and nothing else."""

import contextlib
import os
import select
import socket
import threading

import pytest

from gaterunner.kernel import Cancel, Observer
from gaterunner.kernel.sandbox import host as hosts
from gaterunner.policy.model import Request
from gaterunner.session.output.shown import Shown
from harness import DANGER, NO_PIDFD_GETFD, attempting, passed

LOOPBACK, SHM = 'private = ["loopback"]', 'private = ["shm"]'
# As in Docker's default filter.
SOCKETS = attempting("""
    import socket, threading
    from socket import AF_INET, AF_INET6, AF_UNIX, SOCK_DGRAM
    def dial(*address):
        socket.create_connection(address).close()
    def dial_unix(path):
        socket.socket(AF_UNIX).connect(path)
""")


def gate(source):
    return SOCKETS + attempting(source)


def has_ipv6():
    with contextlib.suppress(OSError), socket.create_server(("::1", 0), family=socket.AF_INET6):
        return True
    return False


HOSTS = ["127.0.0.1", "::1"] if has_ipv6() else ["127.0.0.1"]


def was_reached(server):
    return bool(select.select([server], [], [], 0)[0])


@pytest.fixture(params=[2, 4, None], ids=["ABI 2", "ABI 4", "this ABI"])
def abi(request, monkeypatch):
    """Each has a different layer behind the broker: none, rights for TCP, and those for UDP and Unix sockets."""
    if request.param:
        real = hosts.inspect
        monkeypatch.setattr(hosts, "inspect", lambda *args: real(*args)._replace(abi=request.param))


@pytest.fixture
def udp(needs):
    needs(hosts.inspect((), {}).abi >= 10, "Landlock ABI 10")


@pytest.fixture
def service():
    """A host's server on every loopback address, which would share its port with anyone who asked."""
    family = {"family": socket.AF_INET6, "dualstack_ipv6": True} if "::1" in HOSTS else {}
    with socket.create_server(("", 0), reuse_port=True, **family) as server:
        server.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
        yield server


def port_of(server):
    return str(server.getsockname()[1])


OWN_SERVERS = gate("""
    import asyncio, http.server, urllib.request
    for host in sys.argv[1:]:
        family = AF_INET6 if ":" in host else AF_INET
        for bound in (host, ""):
            with socket.create_server((bound, 0), family=family) as server:
                port = server.getsockname()[1]
                client = socket.create_connection((host, port))
                client.sendall(b"hello")
                print(server.getsockname()[0], server.accept()[0].recv(5), client.getpeername()[1] == port)
                print(attempt(socket.socket(family).bind, (bound, port)))
            print(attempt(dial, host, port))
    unbound = socket.socket()
    unbound.listen()
    print(attempt(dial, "localhost", unbound.getsockname()[1]), attempt(dial, "0.0.0.0", unbound.getsockname()[1]))

    async def talk():
        server = await asyncio.start_server(lambda _, writer: writer.write(b"async"), "127.0.0.1", 0)
        reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
        print(await reader.read(5))
    asyncio.run(talk())
""")


def test_a_gates_own_servers_work_as_they_do_bare(box, abi):
    assert box.run(OWN_SERVERS, HOSTS, runner="landlock").status == "failed"
    box.policy(LOOPBACK)
    result = box.run(OWN_SERVERS, HOSTS, runner="landlock", accept_gaps=[])
    assert (passed(result), result.sandbox.enforcement) == (passed(box.run(OWN_SERVERS, HOSTS, mode=DANGER)), "full")


def test_they_work_where_the_broker_may_not_borrow_a_descriptor(box):
    box.policy(LOOPBACK)
    bare = passed(box.run(OWN_SERVERS, HOSTS, mode=DANGER))
    assert box.json("run", "--runner", "landlock", "gate.py", *HOSTS, prefix=NO_PIDFD_GETFD)["stdout"]["text"] == bare


NODE = """
const http = require("http");
const server = http.createServer((_, response) => response.end("from node")).listen(0, async () => {
    for (const host of ["localhost", "127.0.0.1"])
        console.log(await (await fetch(`http://${host}:${server.address().port}`)).text());
    process.exit();
});
"""


def test_a_node_server_works(box, needs):
    if not os.access("/usr/bin/node", os.X_OK):
        needs("node")
    box.policy(LOOPBACK)
    box.write("server.js", NODE)
    assert passed(box.run("node server.js", name="gate.sh", runner="landlock")) == "from node\n" * 2


def test_the_hosts_service_is_out_of_reach_by_every_call(box, abi, service):
    source = gate("""
        import ctypes
        port = int(sys.argv[1])
        def fast_open(send):
            return attempt(send, socket.socket(), socket.MSG_FASTOPEN, ("127.0.0.1", port))
        def put_off():
            client = socket.socket()
            client.setsockopt(socket.IPPROTO_TCP, 30, 1)
            client.connect(("127.0.0.1", port))
        print(*{attempt(dial, host, port) for host in [*sys.argv[2:], "0.0.0.0", "127.0.0.9"]})
        print(fast_open(lambda client, *rest: client.sendto(b"x", *rest)))
        print(fast_open(lambda client, *rest: client.sendmsg([b"x"], [], *rest)))
        print(attempt(put_off), attempt(socket.socket, AF_INET, socket.SOCK_STREAM, 262))
        ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)  # PR_SET_DUMPABLE: the broker can no longer read the address
        print(attempt(dial, "127.0.0.1", port))
    """)
    box.policy(LOOPBACK)
    printed = passed(box.run(source, [port_of(service), *HOSTS], runner="landlock"))
    assert printed.split() == ["ECONNREFUSED", "ENOTSUP", "ENOTSUP", "ENOTSUP", "EPROTONOSUPPORT", "EACCES"]
    assert not was_reached(service)
    passed(box.run(source, [port_of(service), *HOSTS], mode=DANGER))
    assert was_reached(service)


def test_a_gate_may_use_the_hosts_port_without_sharing_it(box, abi, service):
    source = gate("""
        address = "127.0.0.1", int(sys.argv[1])
        server = socket.socket()
        attempt(server.setsockopt, socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        server.bind(address)
        server.listen()
        for _ in range(10):
            dial(*address)
            server.accept()
        print(server.getsockname() == address)
        server.close()
        print(attempt(dial, *address))
    """)
    box.policy(LOOPBACK)
    assert passed(box.run(source, [port_of(service)], runner="landlock")) == "False\nECONNREFUSED\n"
    assert not was_reached(service)


def test_a_gates_sockets_are_tied_to_the_loopback_device(box):
    source = gate("""
        server = socket.socket()
        server.listen()
        print(server.getsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, 16))
        print(attempt(server.setsockopt, socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b""))
        group = socket.inet_aton("239.0.0.1") + socket.inet_aton("127.0.0.1")
        print(attempt(server.setsockopt, socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, group))
    """)
    box.policy(LOOPBACK)
    assert passed(box.run(source, runner="landlock")) == "b'lo\\x00'\nEPERM\nENODEV\n"


# One thread keeps connecting, while another swaps a harmless socket and address for the forbidden ones.
RACE = gate("""
    import ctypes, struct
    libc = ctypes.CDLL(None)
    own = socket.create_server(("127.0.0.1", 0))
    def packed(port):
        return struct.pack("=H", AF_INET) + struct.pack(">H4s8x", port, socket.inet_aton("127.0.0.1"))
    forms = [packed(own.getsockname()[1]), packed(int(sys.argv[1])), struct.pack("=H14s", AF_UNIX, b"/absent")]
    address = ctypes.create_string_buffer(16)
    def swap():
        while True:
            for form in forms:
                ctypes.memmove(address, form, 16)
    threading.Thread(target=swap, daemon=True).start()
    sys.setswitchinterval(1e-5)
    for form in forms * 150:
        ctypes.memmove(address, form, 16)
        with socket.socket(AF_INET, socket.SOCK_STREAM | socket.SOCK_NONBLOCK) as client:
            libc.connect(client.fileno(), address, 16)
""")


def test_changing_the_address_under_the_broker_gains_nothing(box, abi, service):
    box.policy(LOOPBACK)
    passed(box.run(RACE, [port_of(service)], runner="landlock", accept_gaps=["host-sockets"]))
    assert not was_reached(service)
    passed(box.run(RACE, [port_of(service)], mode=DANGER))
    assert was_reached(service)


def test_unix_sockets_work_beside_the_loopback(box, abi):
    source = gate("""
        os.chdir(os.environ["TMPDIR"])
        for name in ("relative", os.path.abspath("absolute"), "\\0" + os.getcwd()):
            server = socket.socket(AF_UNIX)
            server.bind(name)
            server.listen()
            dial_unix(name)
            server.accept()
        ours, theirs = socket.socketpair()
        socket.send_fds(ours, [b"x"], [0])
        print(len(socket.recv_fds(theirs, 1, 1)[1]), socket.if_nameindex()[0][1])
    """)
    box.policy(LOOPBACK)
    assert passed(box.run(source, runner="landlock", accept_gaps=["host-sockets"])) == "1 lo\n"


def test_socket_files_of_the_gates_own_work_and_the_hosts_do_not(box, abi):
    source = gate("""
        import multiprocessing
        if __name__ == "__main__":
            with multiprocessing.get_context("forkserver").Pool(1) as pool:
                print(pool.map(abs, [-1]))
            link = os.environ["TMPDIR"] + "/link"
            os.symlink(sys.argv[1], link)
            def datagram():
                socket.socket(AF_UNIX, SOCK_DGRAM).sendto(b"x", sys.argv[1] + "-datagram")
            print(*(attempt(dial_unix, name) == "ok" for name in (sys.argv[1], link, "\\0" + sys.argv[1])))
            print(attempt(datagram) == "ok")
    """)
    box.policy('private = ["loopback", "shm"]')
    path = str(box.workspace / "socket")
    with contextlib.ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(name, family=socket.AF_UNIX)) for name in (path, "\0" + path)
        ]
        servers.append(stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)))
        servers[-1].bind(path + "-datagram")
        result = box.run(source, [path], runner="landlock", accept_gaps=[])
        assert (passed(result), result.sandbox.enforcement) == ("[1]\nFalse False False\nFalse\n", "full")
        assert not any(map(was_reached, servers))
        assert passed(box.run(source, [path], mode=DANGER)) == "[1]\nTrue True True\nTrue\n"


def test_a_connect_that_waits_does_not_stop_the_time_out(box):
    source = gate("""
        server = socket.create_server(("127.0.0.1", 0), backlog=0)
        clients = [socket.create_connection(server.getsockname()) for _ in range(5)]
    """)
    box.policy(LOOPBACK)
    result = box.run(source, runner="landlock", timeout_s=1)
    assert (result.code, result.signal) == ("TOOL_TIMEOUT", "SIGTERM")


DATAGRAMS = gate("""
    def fresh():
        return socket.socket(AF_INET, SOCK_DGRAM)
    def send_all(address):
        fresh().sendto(b"to", address)
        fresh().sendmsg([b"m", b"sg"], [], 0, address)
    own = fresh()
    own.bind(("127.0.0.1", 0))
    send_all(own.getsockname())
    print(*(own.recv(99).decode() for _ in range(2)))
    send_all(("127.0.0.1", int(sys.argv[1])))
    print(attempt(fresh().sendmsg, [b"past the filter"], [], socket.MSG_EOR, ("127.0.0.1", int(sys.argv[1]))))
    print(attempt(fresh().connect, own.getsockname()))
""")


def test_datagrams_reach_the_gates_own_sockets_and_no_others(box, udp):
    box.policy(LOOPBACK)
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        assert passed(box.run(DATAGRAMS, [port_of(server)], runner="landlock")) == "to msg\nEACCES\nEACCES\n"
        assert not was_reached(server)
        assert passed(box.run(DATAGRAMS, [port_of(server)], mode=DANGER)) == "to msg\nok\nok\n"
        assert was_reached(server)


def test_a_datagram_has_the_sender_that_it_would_have_bare(box, udp):
    source = gate("""
        for host in ["127.0.0.2", *sys.argv[1:]]:
            for bound in (host, None):
                own, client = (socket.socket(AF_INET6 if ":" in host else AF_INET, SOCK_DGRAM) for _ in range(2))
                own.bind((host, 0))
                if bound:
                    client.bind((bound, 0))
                client.sendto(b"there", own.getsockname())
                data, sender = own.recvfrom(9)
                own.sendto(data + b" and back", sender)
                print(sender[0] if bound else "", client.recv(99))
    """)
    box.policy(LOOPBACK)
    hosts = [*HOSTS, "::ffff:127.0.0.1"] if "::1" in HOSTS else HOSTS
    assert passed(box.run(source, hosts, runner="landlock")) == passed(box.run(source, hosts, mode=DANGER))


def test_a_gates_dns_server_is_moved_as_a_firewall_may_redirect_that_port(box):
    source = gate("""
        server = socket.create_server(("127.0.0.11", 53))
        client = socket.create_connection(("127.0.0.11", 53))
        print(server.accept()[1] == client.getsockname(), client.getpeername()[1] == 53)
    """)
    box.policy(LOOPBACK)
    assert passed(box.run(source, runner="landlock")) == "True False\n"


def test_udp_is_denied_where_landlock_cannot_back_the_broker(box, monkeypatch):
    real = hosts.inspect
    monkeypatch.setattr(hosts, "inspect", lambda *args: real(*args)._replace(abi=min(real(*args).abi, 9)))
    box.policy(LOOPBACK)
    assert passed(box.run(gate("print(attempt(socket.socket, AF_INET, SOCK_DGRAM))"), runner="landlock")) == "EACCES\n"


POOLS = attempting("""
    import concurrent.futures, multiprocessing, pathlib, shutil
    from multiprocessing import shared_memory
    if __name__ == "__main__":
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map(abs, [-1, -2]))
        with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            print(pool.submit(abs, -3).result())
        first = shared_memory.SharedMemory(create=True, size=8)
        second = shared_memory.SharedMemory(first.name)
        first.buf[0] = 7
        print(second.buf[0])
        first.unlink()
        os.umask(0o027)
        folder = pathlib.Path("/dev/shm", sys.argv[1])
        folder.mkdir()
        (folder / "a").write_text("text")
        (folder / "a").rename(folder / "b")
        print(oct((folder / "b").stat().st_mode), os.listdir(folder), os.access(folder / "b", os.W_OK))
        (folder / "b").chmod(0o600)
        print((folder / "b").read_text(), (folder / "a").exists(), attempt(os.rmdir, folder))
        shutil.rmtree(folder)
        print(folder.exists())
""")


def test_process_pools_and_shared_memory_work_as_they_do_bare(box):
    assert box.run(POOLS, [box.root.name], runner="landlock").status == "failed"
    box.policy(SHM)
    bare = passed(box.run(POOLS, [box.root.name], mode=DANGER))
    assert passed(box.run(POOLS, [box.root.name], runner="landlock")) == bare


def test_a_private_shm_leads_nowhere_else(box):
    source = attempting("""
        name, outside = sys.argv[1:]
        print(os.listdir("/dev/shm"), attempt(open, f"/dev/shm/{name}"), attempt(os.unlink, f"/dev/shm/{name}"))
        open(f"/dev/shm/{name}", "w").write("the gate's")
        shm = os.open("/dev/shm", os.O_RDONLY)
        os.symlink(outside, "file", dir_fd=shm)
        os.symlink(os.path.dirname(outside), "folder", dir_fd=shm)
        print(attempt(open, "/dev/shm/file", "w"), attempt(os.unlink, "/dev/shm/folder/file"))
        print(attempt(os.chmod, "/dev/shm/file", 0), attempt(open, f"/dev/shm/../..{outside}", "w"))
        print(attempt(os.link, outside, "/dev/shm/link"), attempt(os.rename, outside, "/dev/shm/moved"))
        os.mkfifo("fifo", dir_fd=shm)
        print(attempt(open, "/dev/shm/fifo", "w"))
    """)
    box.policy(SHM)
    theirs, outside = box.write(f"/dev/shm/{box.root.name}", "the host's"), box.write(box.outside / "file", "kept")
    try:
        printed = passed(box.run(source, [theirs.name, str(outside)], runner="landlock"))
        assert (theirs.read_text(), outside.read_text()) == ("the host's", "kept")
    finally:
        theirs.unlink()
    assert printed == "[] ENOENT ENOENT\nELOOP ELOOP\nEACCES EACCES\nEXDEV EXDEV\nENXIO\n"


class Greeter(Observer):
    """Stands in for the proxy: it tells each client the name of the listener that it reached."""

    def on_start(self, run, so_far):
        self.run, self.done = run, False
        self.servers = {socket.socket(fileno=os.dup(fd)): name for name, fd in run.listeners.items()}
        self.thread = threading.Thread(target=self.serve)
        self.thread.start()

    def serve(self):
        while not self.done:
            for server in select.select(list(self.servers), [], [], 0.02)[0]:
                with server.accept()[0] as client:
                    client.sendall(self.servers[server].encode())

    def on_end(self, run, result):
        if run:
            self.done = True
            self.thread.join()
            for server in self.servers:
                server.close()
        return ()


GREETED = gate("""
    port, other_port, path, other_path, *hosts = sys.argv[1:]
    print(*{socket.create_connection((host, int(port))).recv(99).decode() for host in hosts})
    print(socket.create_connection(("127.0.0.1", 31280)).recv(99).decode())
    for spelling in (path, path.replace("/link/", "/real/")):
        client = socket.socket(AF_UNIX)
        client.connect(spelling)
        print(client.recv(99).decode())
    print(attempt(dial, "127.0.0.1", int(other_port)), attempt(dial_unix, other_path) != "ok")
""")


@pytest.mark.parametrize("shown", [False, True], ids=["unseen", "in a readable folder"])
def test_each_entry_of_connect_leads_to_its_listener_and_no_further(box, runner, abi, service, shown):
    (box.outside / "real").mkdir()
    (box.outside / "link").symlink_to("real")
    path, other_path = (str(box.outside / "link" / name) for name in ("listed", "other"))
    with socket.socket(socket.AF_UNIX) as listed, socket.socket(socket.AF_UNIX) as other:
        for server, name in ((listed, path), (other, other_path)):
            server.bind(name)
            server.listen()
        if shown and runner == "bwrap" and hosts.inspect((), {}).abi < 9:
            other_path += "-absent"  # a readable folder's sockets are within reach there, as the threat model says
        read = f'read = ["{box.outside}"]' if shown else ""
        box.policy(f'connect = ["localhost:80", "{path}", "example.org:443"]\n{read}')
        box.write("gate.py", GREETED)
        request, greeter = Request("gate.py", ["80", port_of(service), path, other_path, *HOSTS]), Greeter()
        with box.session(runner=runner) as session, Cancel() as cancel:
            result = session.kernel.call(request, cancel, [output := Shown(), greeter], collect=output.attach)
        assert passed(result).splitlines() == ["localhost:80", "proxy", path, path, "ECONNREFUSED True"]
        assert not any(map(was_reached, (service, listed, other)))
    assert greeter.run.refused == ([f"127.0.0.1:{port_of(service)}"] if runner == "landlock" else [])
