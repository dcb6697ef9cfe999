import enum
import os
from pathlib import PurePath

import pytest
from unit.sites import DANGER, table

from gaterunner.policy import admit
from gaterunner.policy.model import Call, Request
from gaterunner.util import patterns

TREE = [
    "a.py", "sub/b.sh", "notes.txt", "-c.py", "folder.py/", "Makefile", "A.PY", ".py", "a.py.bak",
    "@/out/evil.py", "@/ws2/evil.py",
    "inner.py -> sub/b.sh", "escape.py -> ../out/evil.py", "absolute.py -> @/out/evil.py", "door -> ../out",
    "chain.py -> escape.py", "dangling.py -> nothing.py", "loop.py -> loop.py", "disguise.py -> notes.txt",
]  # fmt: skip
GATES = """
[gates.tests]
script = "a.py"
argv = ["-q"]
allow_args = ['tests/\\w+\\.py', '-x']
[gates.lint]
script = "sub/b.sh"
"""
SMALL = "[limits]\nmax_args = 2\nmax_arg_chars = 3\nmax_timeout_s = 10\n"


def gate(script="a.py", **keys):
    return f"[gates.g]\nscript = '{script}'\n" + "".join(f"{key} = {value!r}\n" for key, value in keys.items())


def script(path, policy=""):
    return policy, {"script": path}


def asking(policy="", **fields):
    return policy, {"script": "a.py", **fields}


def named(name, policy=GATES, **fields):
    return policy, {"gate": name, **fields}


REFUSALS = {
    "BAD_REQUEST": {
        "neither script nor gate": ("", {}),
        "both script and gate": asking(GATES, gate="tests"),
        "an unknown gate": named("nope"),
        "a gate, where there are none": named("tests", ""),
        "a gate in another case": named("Tests"),
        "an empty gate": named(""),
        "a list for a gate": named(["tests"]),
        "a number for a script": script(7),
        "bytes for a script": script(b"a.py"),
        "a list for a script": script(["a.py"]),
        "an empty script": script(""),
        "NUL in a script": script("a.py\0.txt"),
        "a lone surrogate in a script": script("\ud800.py"),
        "a script as long as PATH_MAX": script("a" * 4096),
        "a string for argv": asking(argv="-q -x"),
        "None for argv": asking(argv=None),
        "a dict for argv": asking(argv={"-q": 1}),
        "a set for argv": asking(argv={"-q"}),
        "a number in argv": asking(argv=["-n", 4]),
        "None in argv": asking(argv=[None]),
        "bytes in argv": asking(argv=[b"-q"]),
        "a list in argv": asking(argv=[["-q"]]),
        "NUL in argv": asking(argv=["a\0b"]),
        "a lone surrogate in argv": asking(argv=["\ud800"]),
        "a number in a gate's argv": named("tests", argv=[1]),
        "an unknown mode": asking(mode="rw"),
        "a mode in another case": asking(mode="READ-ONLY"),
        "an empty mode": asking(mode=""),
        "a number for a mode": asking(mode=0),
        "a time-out of zero": asking(timeout_s=0),
        "a negative time-out": asking(timeout_s=-1),
        "a time-out over the maximum": asking(timeout_s=600.001),
        "a time-out over the policy's maximum": asking(SMALL, timeout_s=11),
        "an endless time-out": asking(timeout_s=float("inf")),
        "NaN for a time-out": asking(timeout_s=float("nan")),
        "True for a time-out": asking(timeout_s=True),
        "text for a time-out": asking(timeout_s="5"),
        "a cwd above the workspace": asking(cwd=".."),
        "an absolute cwd outside": asking(cwd="@/out"),
        "a cwd that shares the workspace's prefix": asking(cwd="../ws2"),
        "a cwd that is a link out": asking(cwd="door"),
        "a cwd that is a link out, behind a missing folder": asking(cwd="missing/../door"),
        "a missing cwd": asking(cwd="missing"),
        "a file for a cwd": asking(cwd="a.py"),
        "an empty cwd": asking(cwd=""),
        "NUL in a cwd": asking(cwd="sub\0"),
        "a number for a cwd": asking(cwd=1),
    },
    "OUTSIDE_ROOTS": {
        "dot-dot": script("../out/evil.py"),
        "dot-dot from below": script("sub/../../out/evil.py"),
        "an absolute path": script("@/out/evil.py"),
        "a sibling that shares the prefix": script("@/ws2/evil.py"),
        "a relative link": script("escape.py"),
        "an absolute link": script("absolute.py"),
        "a chain of links": script("chain.py"),
        "a linked folder": script("door/evil.py"),
        "dot-dot after a linked folder": script("door/../a.py"),
        "a missing file outside, like any other": script("../out/missing.py"),
        "the root folder": script("/"),
        "no roots": script("a.py", "roots = []"),
        "beside a narrower root": script("a.py", "roots = ['sub']"),
        "a narrower root's prefix": script("sub/b.sh", "roots = ['su']"),
        "a root that a link takes outside": script("door/evil.py", "roots = ['door']"),
        "a gate whose script is a link out": named("g", gate("escape.py")),
        "a gate whose script is behind a link out": named("g", gate("door/evil.py")),
    },
    "SCRIPT_NOT_FOUND": {
        "a missing file": script("missing.py"),
        "a folder": script("folder.py"),
        "the workspace": script("."),
        "a dangling link": script("dangling.py"),
        "a loop of links": script("loop.py"),
        "a file taken for a folder": script("a.py/"),
        "dot-dot after a file": script("notes.txt/../a.py"),
        "a link out, behind a missing folder": script("missing/../escape.py"),
        "a command line": script("a.py -q"),
        "inline code": script("python3 -c 'print(1)'"),
        "a shell list": script("a.py; sub/b.sh"),
        "a glob": script("*.py"),
        "a tilde, which is not expanded": script("~/a.py"),
        "a name that is too long": script("a" * 4095),
        "a script found only from cwd": ("", {"script": "b.sh", "cwd": "sub"}),
        "a gate whose script is gone": named("g", gate("missing.py")),
    },
    "EXTENSION_NOT_ALLOWED": {
        "another extension": script("notes.txt"),
        "no extension": script("Makefile"),
        "an extension in another case": script("A.PY"),
        "a dot file": script(".py"),
        "an allowed extension in the middle": script("a.py.bak"),
        "a link with an allowed name": script("disguise.py"),
        "a default that the policy replaced": script("a.py", "interpreters = {'.sh' = 'bash'}"),
        "a gate's script too": named("g", gate("notes.txt")),
    },
    "ARGV_NOT_ALLOWED": {
        "too many": asking(argv=["x"] * 1025),
        "too long": asking(argv=["x" * 4097]),
        "too many for the policy": asking(SMALL, argv=["a", "b", "c"]),
        "too long for the policy": asking(SMALL, argv=["abcd"]),
        "too many with the gate's own": named("tests", SMALL + GATES, argv=["-x", "-x"]),
        "any, for a gate that takes none": named("lint", argv=["-x"]),
        "an empty one, for a gate that takes none": named("lint", argv=[""]),
        "one that matches no pattern": named("tests", argv=["--pdb"]),
        "one that matches only at its start": named("tests", argv=["tests/a.py;id"]),
        "one that matches only at its end": named("tests", argv=["../tests/a.py"]),
        "one with a line end after the match": named("tests", argv=["-x\n"]),
        "a bad one after a good one": named("tests", argv=["-x", "-p"]),
    },
    "MODE_NOT_ALLOWED": {
        "scratch, by default": asking(mode="scratch"),
        "workspace-write, by default": asking(mode="workspace-write"),
        "no sandbox, by default": asking(mode=DANGER),
        "workspace-write, from scratch": asking("mode = 'scratch'", mode="workspace-write"),
        "no sandbox, from workspace-write": asking("mode = 'workspace-write'", mode=DANGER),
        "the policy's, for a narrower gate": named("g", "mode = 'scratch'\n" + gate(mode="read-only"), mode="scratch"),
    },
}


@pytest.fixture
def ask(site):
    site.make(*TREE)
    return lambda policy, fields, **options: admit.admit(site.policy(policy, **options), Request(**site.at(fields)))


@table("code, case", {f"{code}: {name}": (code, case) for code in REFUSALS for name, case in REFUSALS[code].items()})
def test_refusal(site, ask, code, case):
    assert site.refusal(ask, *case)[0] == code


NO_GATES = "the policy names no gates"
MANY_GATES = "".join(f"gates.{name}.script = 'a.py'\n" for name in "abcdefghijklmnopqrstu")
MESSAGES = [
    (("", {}), f"give either a script or a gate, and not both; {NO_GATES}"),
    (named("nope"), "no gate is named 'nope'; named gates: tests, lint"),
    (named("z", MANY_GATES), f"no gate is named 'z'; named gates: {', '.join('abcdefghijklmnopqrst')} and 1 more"),
    (named(1), "gate must be a string, not 1"),
    (script(1), "script must be a string, not 1"),
    (script(""), "script must be a path of 1 to 4095 characters"),
    (asking(mode=1), "mode must be a string, not 1"),
    (asking(cwd=1), "cwd must be a string, not 1"),
    (asking(cwd="a.py"), "cwd must be a folder in the workspace, and 'a.py' is not"),
    (asking(argv="-q"), """argv must be a list with one string for each argument, such as ["-q", "-x"], not '-q'"""),
    (asking(argv=["\0"]), "an argument holds a NUL or a lone surrogate, which no program can be given"),
    (asking(SMALL, argv=["a"] * 3), "3 arguments; at most 2 are allowed"),
    (asking(SMALL, argv=["abcd"]), "an argument has 4 characters; at most 3 are allowed"),
    (asking(SMALL, timeout_s=11), "timeout_s must be a number above 0 and at most 10"),
    (named("lint", argv=["-x"]), "gate lint does not take the argument '-x'; it takes none"),
    (
        named("tests", argv=["-p"]),
        "gate tests does not take the argument '-p'",
    ),
    (asking("mode = 'scratch'", mode="rw"), "'rw' is not a mode; use one of: read-only, scratch"),
    (asking(mode="scratch"), "only the operator can widen the mode to scratch; use one of: read-only"),
    (
        script("a.py", "roots = ['sub', '../out']"),
        "'a.py' is outside the roots; scripts must really lie in: sub, @/out",
    ),
    (script("a.py", "roots = []"), f"'a.py' is outside the roots; only named gates may run; {NO_GATES}"),
    (
        script("pytest -q"),
        "'pytest -q' is not a file in the workspace; give the path of a script (.py, .js, .mjs, .sh), "
        f"not a command line, and put its arguments in argv; {NO_GATES}",
    ),
    (script("notes.txt"), "'notes.txt' cannot be run; allowed extensions: .py, .js, .mjs, .sh"),
    (script("a.py", "[interpreters]"), "'a.py' cannot be run; allowed extensions: none"),
]


@pytest.mark.parametrize("case, message", MESSAGES, ids=[message[:50] for _, message in MESSAGES])
def test_a_refusal_says_what_to_do(site, ask, case, message):
    assert site.refusal(ask, *case)[1] == message


def test_a_fifo_is_no_script(site, ask):
    os.mkfifo(site.at("@/ws/pipe.py"))
    assert site.refusal(ask, *script("pipe.py"))[0] == "SCRIPT_NOT_FOUND"


def test_a_link_out_is_not_lost_beyond_path_max(site, ask, monkeypatch):
    """The kernel follows short links into a tree so deep that no call can name its entries in full."""
    half = "/".join(["d" * 250] * 9)
    site.make(half + "/", f"first -> {half}")
    monkeypatch.chdir(site.at("@/ws/first"))
    os.makedirs(half)
    os.symlink(half, "second")
    os.symlink(site.at("@/out/evil.py"), "second/deep.py")
    assert os.path.isfile(site.at("@/ws/first/second/deep.py"))
    assert site.refusal(ask, *script("first/second/deep.py"))[0] == "SCRIPT_NOT_FOUND"


def test_a_plain_request_gets_the_defaults(site, ask):
    call = Call("@/ws/sub/b.sh", "@/ws/inner.py", "bash", (), None, "@/ws", "read-only", 120)
    assert site.told(ask(*script("inner.py"))) == call


Mode = enum.Enum("Mode", {"SCRATCH": "scratch"}, type=str)
ODD = ["", " ", "a b", "$(id)", "\n", "é", "\udcff", "--"]


@table(
    "case, field, value",
    {
        "a name like an option becomes a path": (script("-c.py"), "script", "@/ws/-c.py"),
        "an absolute path inside": (script("@/ws/a.py"), "script", "@/ws/a.py"),
        "out and back in": (script("../ws/sub/../a.py"), "script", "@/ws/a.py"),
        "a path object": (script(PurePath("a.py")), "script", "@/ws/a.py"),
        "a root outside": (script("escape.py", "roots = ['../out']"), "script", "@/out/evil.py"),
        "a gate needs no root": (named("g", "roots = []\n" + gate()), "script", "@/ws/a.py"),
        "a gate's script may be a link inside": (named("g", "roots = []\n" + gate("inner.py")), "interpreter", "bash"),
        "a gate's script may lie outside": (named("g", gate("../out/evil.py")), "spelled", "@/out/evil.py"),
        "argv arrives as it is": (asking(argv=ODD), "argv", tuple(ODD)),
        "argv at both limits": (asking(SMALL, argv=("abc", "def")), "argv", ("abc", "def")),
        "a gate's own argv": (named("tests"), "argv", ("-q",)),
        "a gate's extra argv": (named("tests", argv=["tests/a.py", "-x"]), "argv", ("-q", "tests/a.py", "-x")),
        "a cwd": (asking(cwd="sub/../sub"), "cwd", "@/ws/sub"),
        "the workspace for a cwd": (asking(cwd="."), "cwd", "@/ws"),
        "the longest time-out": (asking(timeout_s=600), "timeout_s", 600),
        "a short time-out": (asking(timeout_s=0.5), "timeout_s", 0.5),
        "a gate's own time-out": (named("g", gate(timeout_s=7)), "timeout_s", 7),
        "the policy's time-out for a gate": (named("lint"), "timeout_s", 120),
        "a narrower mode": (asking("mode = 'workspace-write'", mode="scratch"), "mode", "scratch"),
        "the same mode": (asking("mode = 'scratch'", mode="scratch"), "mode", "scratch"),
        "an enum's member for a mode": (asking("mode = 'scratch'", mode=Mode.SCRATCH), "mode", "scratch"),
    },
)
def test_admitted(site, case, field, value):
    site.make(*TREE)
    policy, fields = case
    fields = fields | {"script": site.at(fields.get("script"))}
    found = getattr(admit.admit(site.policy(policy), Request(**fields)), field)
    assert site.told(found) == value and type(found) is not Mode


def test_a_call_names_its_gate(ask):
    assert ask(*named("lint")).gate.name == "lint"


def test_a_root_may_be_a_link_that_no_caller_can_change(site):
    site.make("@/out/", "@/link -> out", "sub/", "inner -> sub")
    assert site.told(admit.roots(site.policy("roots = ['workspace', '@/link', 'inner']"))) == [
        "@/ws",
        "@/out",
        "@/ws/sub",
    ]


@pytest.mark.parametrize(
    "of_policy, of_gate, of_operator, mode",
    [
        ("scratch", None, None, "scratch"),
        ("read-only", "scratch", None, "scratch"),
        ("scratch", "read-only", None, "read-only"),
        ("read-only", None, "scratch", "scratch"),
        ("scratch", "workspace-write", "read-only", "read-only"),
        ("read-only", "scratch", "workspace-write", "scratch"),
    ],
)
def test_the_operators_mode_replaces_the_policys_and_caps_a_gates(ask, of_policy, of_gate, of_operator, mode):
    policy = f"mode = '{of_policy}'\n" + (gate(mode=of_gate) if of_gate else gate())
    assert ask(*named("g", policy), **({"mode": of_operator} if of_operator else {})).mode == mode


def test_a_named_gates_missing_script_is_laid_to_the_policy(site):
    refusal = site.refusal(admit.admit, site.policy("gates.g.script = 'no.sh'"), Request(gate="g"))
    assert refusal == ("SCRIPT_NOT_FOUND", "'no.sh', the policy's gates.g.script, is not a file")


def test_a_grant_of_one_gate_refuses_that_gate_alone_until_trust(site):
    site.make("a.py", "sub/b.sh")
    policy = site.policy(GATES + "keep = ['*.py']")
    assert site.refusal(admit.admit, policy, Request(gate="lint")) == (
        "POLICY_UNTRUSTED",
        "@/ws/gaterunner.toml lies in the workspace, where a caller can edit it, and grants this call "
        "gates.lint.keep = ['*.py']; review it and run `gaterunner trust`",
    )
    assert admit.admit(policy, Request(gate="tests")) and admit.admit(
        policy._replace(trusted=True), Request(gate="lint")
    )


def test_with_a_source_everything_is_looked_up_there(site):
    site.make("old.py", "old/", "@/src/new/real.py", "@/src/a.py -> @/ws/new/real.py", "@/src/bin -> new")
    site.make("@/src/out.py -> ../out/evil.py", "@/out/evil.py")
    policy, source = site.policy("roots = ['bin']\n" + gate("out.py")), site.at("@/src")
    call = admit.admit(policy, Request("a.py", cwd="bin"), source)
    assert site.told((call.script, call.spelled, call.cwd)) == ("@/ws/new/real.py", "@/ws/a.py", "@/ws/new")
    refused = [Request("new/old.py"), Request("a.py", cwd="old"), Request(gate="g")]
    codes = [site.refusal(admit.admit, policy, request, source)[0] for request in refused]
    assert codes == ["SCRIPT_NOT_FOUND", "BAD_REQUEST", "OUTSIDE_ROOTS"]


def test_a_script_may_lie_in_a_borrowed_folder(site):
    site.make("a.py", "@/main/deps/tool.py")
    for script in ("deps/tool.py", "a.py"):
        call = admit.admit(site.policy(), Request(script), borrowed={"deps": site.at("@/main/deps")})
        assert site.told(call.script) == f"@/ws/{script}"


def test_a_pattern_that_gives_no_answer_takes_no_argument(site, monkeypatch):
    policy = site.policy(GATES)
    assert [admit.accepts(policy.gates["tests"], [word]) for word in ("-x", "-y")] == [True, False]

    def too_slow(*_):
        raise patterns.TooSlow("why")

    monkeypatch.setattr(patterns, "first_unmatched", too_slow)
    assert site.refusal(admit.admit, policy, Request(gate="tests", argv=["-x"])) == (
        "ARGV_NOT_ALLOWED",
        "gate tests could not match its allow_args against ['-x']: why",
    )
