"""A made-up host for in-process tests. In their tables, `@` at the start of a path is that host's root."""

import os
import re
import tomllib
from pathlib import Path

import pytest

from gaterunner.errors import Refusal
from gaterunner.policy import load
from gaterunner.policy.access import Access, Guards
from gaterunner.policy.model import Call, Request
from gaterunner.policy.plan import Plan, Planner
from gaterunner.util import tables
from gaterunner.util.record import Record

TABLES = {file.stem: tomllib.loads(file.read_text()) for file in Path(tables.DATA, "policy").glob("*.toml")}
DANGER = "danger-full-access"


class Site:
    """The workspace is @/ws, the home folder @/home, the state folder @/state, and the system @/usr and @/etc."""

    def __init__(self, root):
        self.root = root
        self.workspace = root + "/ws"
        self.state = root + "/state"
        host = {"system": ["@/usr", "@/bin", "@/etc"], "network": ["@/run/resolv.conf"]}
        host |= {"secrets": ["@/etc/shadow", "@/etc/ssl/private"], "secret_folders": ["@/etc"]}
        shared = {"shared": [root + "/opt", "~/.local"], "version_files": [".made-up-version"]}
        self.tables = TABLES | {"paths": TABLES["paths"] | self.at(host), "toolchains": TABLES["toolchains"] | shared}
        os.mkdir(self.workspace)

    def at(self, value):
        """`value`, with real paths."""
        return _rewritten(value, lambda text: re.sub(r"(?<!\w)@(?=/|$)", self.root, text))

    def told(self, value):
        """`value`, with paths as the tables spell them."""
        return _rewritten(value, lambda text: text.replace(self.root, "@"))

    def make(self, *entries):
        """Entries are "file", "file = text", "program*", "folder/" and "link -> target", from the workspace."""
        for entry in map(self.at, entries):
            name, is_link, target = entry.partition(" -> ")
            name, _, text = name.partition(" = ")
            path = os.path.join(self.workspace, name.removesuffix("*"))
            os.makedirs(os.path.dirname(path), exist_ok=True)
            if is_link:
                os.symlink(target, path)
            elif not name.endswith("/"):
                with open(path, "wb") as file:
                    file.write(os.fsencode(text))
                os.chmod(path, 0o755 if name.endswith("*") else 0o644)

    def policy(self, text="", **options):
        """The policy that this text is as @/ws/gaterunner.toml, trusted or not. The file does not stay."""
        file = self.workspace + "/gaterunner.toml"
        if text:
            self.make("gaterunner.toml = " + text)
        try:
            return load.parse(self.workspace, self.state, None, options)
        finally:
            if text:
                os.unlink(file)

    def planner(self, text="", environ=None, **options):
        self.make("@/usr/bin/python3*", "gate.py")
        return Planner(self.policy(text, **options), self.at({"PATH": "@/usr/bin"} | (environ or {})))

    def plan(self, text="", **options):
        return self.planner(text, **options).plan(Request("gate.py"))

    def refusal(self, action, *arguments, **named):
        """The code and the message with which an action is refused."""
        with pytest.raises(Refusal) as caught:
            action(*arguments, **named)
        return caught.value.code, self.told(caught.value.message)


def _rewritten(value, change):
    if isinstance(value, str):
        return change(value)
    if isinstance(value, bytes):
        return os.fsencode(change(os.fsdecode(value)))
    if isinstance(value, dict):
        return {_rewritten(key, change): _rewritten(item, change) for key, item in value.items()}
    if isinstance(value, Record):
        return type(value)(**_rewritten(vars(value), change))
    if isinstance(value, list | tuple | set):
        return type(value)(_rewritten(item, change) for item in value)
    return value


def access(mode="read-only", **fields):
    """A view of no real host, for the code that only renders one."""
    writable = ("/ws",) if mode == "workspace-write" else ()
    return Access(mode, "/ws", ("/usr",), writable, {}, (), "none", (), 1000, 512)._replace(**fields)


def guards(**fields):
    return Guards((), (), (), ())._replace(**fields)


def plan(policy, access, guards):
    script = access.workspace + "/gate.py"
    call = Call(script, script, "python3", ("-q",), None, access.workspace, access.mode, 30)
    return Plan(policy, call, access, guards, "/usr/bin/python3", {"PATH": "/usr/bin"}, None, {})


def table(names, rows):
    """`parametrize`, from a dict whose keys say what each row is about."""
    return pytest.mark.parametrize(names, list(rows.values()), ids=list(rows))


def index(*names, version=2, id_size=20, extended=False):
    """A git index that lists these paths."""
    body, before = b"DIRC" + version.to_bytes(4) + len(names).to_bytes(4), b""
    for name in map(os.fsencode, names):
        entry = b"\xff" * (40 + id_size) + (b"\x40\1\1\1" if extended else b"\xbf\xff")
        if version == 4:
            shared = len(os.path.commonprefix([before, name]))  # noqa: RUF071  (git shares bytes)
            dropped, before = len(before) - shared, name
            number = [dropped] if dropped < 128 else [127 + dropped // 128, dropped % 128]
            body += entry + bytes(number) + name[shared:] + b"\0"
        else:
            body += entry + name + bytes(8 - len(entry + name) % 8)
    return body + b"\xff" * id_size
