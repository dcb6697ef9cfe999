"""Servers for a proxy to reach, which record what reached them."""

import contextlib
import http.server
import socket
import threading


def listening(address):
    """A Unix socket for a path; otherwise TCP, on a (host, port)."""
    if isinstance(address, tuple):
        family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        return socket.create_server(address, family=family, backlog=1024)
    return socket.create_server(str(address), family=socket.AF_UNIX, backlog=1024)


def read_all(connection):
    return b"".join(iter(lambda: connection.recv(1 << 16), b""))


def read_head(connection):
    head = b""
    while not head.endswith(b"\r\n\r\n") and (byte := connection.recv(1)):
        head += byte
    return head


class Echo:
    """Greets, reads to the end, and only then answers. `heard` has what each finished connection sent."""

    def __init__(self, address):
        self.listener = listening(address)
        self.accepted = 0
        self.heard = []
        self.ended = []
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        while True:
            connection, _ = self.listener.accept()
            self.accepted += 1
            threading.Thread(target=self._close_after, args=[connection], daemon=True).start()

    def _close_after(self, connection):
        with connection, contextlib.suppress(OSError):
            self.talk(connection)
        self.ended.append(connection)

    def talk(self, connection):
        connection.sendall(b"hello ")
        self.heard.append(data := read_all(connection))
        connection.sendall(data)


class Sink(Echo):
    """Says nothing."""

    def talk(self, connection):
        self.heard.append(read_all(connection))


class Canned(Echo):
    """Reads the head of a request, sends `answer`, and notes whatever else comes."""

    def __init__(self, address, answer):
        self.answer = answer
        super().__init__(address)

    def talk(self, connection):
        head = read_head(connection)
        connection.sendall(self.answer)
        connection.shutdown(socket.SHUT_WR)
        self.heard.append(head + read_all(connection))


class Site:
    """Serves `files`, a dict of path to (type, content). `asked` has each request's Host and path."""

    def __init__(self, port, files):
        asked = self.asked = []

        class Handler(http.server.BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def do_GET(self):
                asked.append((self.headers["Host"], self.path))
                kind, content = files.get(self.path, ("text/plain", b""))
                self.send_response(200 if self.path in files else 404)
                self.send_header("Content-Type", kind)
                self.send_header("Content-Length", str(len(content)))
                self.end_headers()
                self.wfile.write(content)

            def log_message(self, *_):
                pass

        self.server = http.server.ThreadingHTTPServer(("127.0.0.1", port), Handler)

    def start(self):
        threading.Thread(target=self.server.serve_forever, daemon=True).start()
        return self
