"""Give the project in the current folder a dependency named `tiny`, and fetch that into the tool's own cache.

The package is made here, and served on loopback only until the tool has it. Usage: warm.py uv|cargo|go
"""

import hashlib
import http.server
import io
import json
import os
import subprocess
import sys
import tarfile
import threading
import zipfile
from pathlib import Path

SERVED: dict[str, bytes] = {}


class Registry(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self) -> None:
        self.send_response(200 if self.path in SERVED else 404)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(SERVED.get(self.path, b""))))
        self.end_headers()

    def do_GET(self) -> None:
        self.do_HEAD()
        self.wfile.write(SERVED.get(self.path, b""))

    def log_message(self, *_: object) -> None:
        pass


def zipped(files: dict[str, str]) -> bytes:
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return buffer.getvalue()


def tarred(files: dict[str, str]) -> bytes:
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return buffer.getvalue()


def uv(url: str) -> None:
    wheel = "tiny-1.0-py3-none-any.whl"
    SERVED["/tiny/"] = f'<a href="/{wheel}">{wheel}</a>'.encode()
    SERVED[f"/{wheel}"] = zipped(
        {
            "tiny.py": "ANSWER = 42\n",
            "tiny-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n",
            "tiny-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "tiny-1.0.dist-info/RECORD": "",
        }
    )
    subprocess.run(["uv", "add", "--quiet", "--default-index", url, "tiny"], check=True)


def cargo(url: str) -> None:
    manifest = '[package]\nname = "tiny"\nversion = "1.0.0"\nedition = "2021"\n'
    crate = tarred({"tiny-1.0.0/Cargo.toml": manifest, "tiny-1.0.0/src/lib.rs": "pub const ANSWER: u8 = 42;\n"})
    entry = {"name": "tiny", "vers": "1.0.0", "deps": [], "features": {}, "cksum": hashlib.sha256(crate).hexdigest()}
    SERVED["/config.json"] = json.dumps({"dl": url}).encode()
    SERVED["/ti/ny/tiny"] = json.dumps(entry).encode()
    SERVED["/tiny/1.0.0/download"] = crate
    Path(os.environ["CARGO_HOME"]).mkdir()
    with Path(os.environ["CARGO_HOME"], "config.toml").open("x") as settings:
        settings.write(f'source.crates-io.replace-with = "own"\nsource.own.registry = "sparse+{url}/"\n')
    subprocess.run(["cargo", "add", "--quiet", "tiny@1"], check=True)
    subprocess.run(["cargo", "fetch", "--quiet"], check=True)


def go(url: str) -> None:
    module = "tiny.test/tiny"
    files = {"go.mod": f"module {module}\n", "tiny.go": "package tiny\nconst Answer = 42\n"}
    SERVED[f"/{module}/@v/v1.0.0.info"] = b'{"Version": "v1.0.0"}'
    SERVED[f"/{module}/@v/v1.0.0.mod"] = files["go.mod"].encode()
    SERVED[f"/{module}/@v/v1.0.0.zip"] = zipped({f"{module}@v1.0.0/{name}": text for name, text in files.items()})
    env = os.environ | {"GOPROXY": url, "GOSUMDB": "off", "GOFLAGS": "-modcacherw"}
    subprocess.run(["go", "get", f"{module}@v1.0.0"], env=env, check=True)


if __name__ == "__main__":
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Registry)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    {"uv": uv, "cargo": cargo, "go": go}[sys.argv[1]](f"http://127.0.0.1:{server.server_port}")
