"""Each release is really installed and run. This code opens all that they stored, and answers as the last one did."""

import functools
import json
import os
import subprocess
import sys

import pytest

from harness import REPOSITORY

FIRST, LAST = "695f3af", "347ab53"
POLICY = """\
version = 1
mode = "scratch"
judges = ["judges/**"]
network = "host"

[gates.tests]
script = "gates/tests.sh"
allow_args = ["-v"]
faults = [{ name = "broken", write = { "answer" = "no" } }]
"""
# In the order in which they are run. Each prints JSON.
COMMANDS = [
    ["run", "--gate", "tests"],
    ["run", "missing.sh"],
    ["explain", "--gate", "tests"],
    ["check"],
    ["falsify"],
    ["compare"],
    ["verify", "--strict", "../receipt.json"],
    ["verify"],
    ["log"],
    ["key"],
    ["doctor"],
    ["probe", "--mode", "read-only", "create"],
    ["init"],
    ["trust"],
]
LIBRARY = """
import inspect, json, gaterunner
def offers(thing):
    if inspect.isfunction(thing):
        return [[p.name, p.kind.name, repr(p.default)] for p in inspect.signature(thing).parameters.values()]
    methods = {name: offers(each) for name, each in vars(thing).items() if inspect.isfunction(each) and name[0] != "_"}
    if thing is gaterunner.Runner:
        methods["__init__"] = offers(thing.__init__)
    return {"fields": list(thing.__annotations__), **methods}
print(json.dumps({name: offers(getattr(gaterunner, name)) for name in gaterunner.__all__}))
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("releases")

    @functools.cache
    def install(commit):
        """A release needs no building: its package runs from its source."""
        (source := folder / commit).mkdir()
        words = ["git", "archive", commit, "gaterunner", "policy", "probes"]
        archive = subprocess.run(words, cwd=REPOSITORY, capture_output=True)
        assert archive.returncode == 0, "this test needs the repository's history: git fetch --unshallow"
        subprocess.run(["tar", "x"], cwd=source, input=archive.stdout, check=True)
        return os.fspath(source)

    return install


@pytest.fixture
def release(installed):
    return installed(LAST)


def python(box, site, *words, **settings):
    env = os.environ | {"PYTHONPATH": site or ""}
    return subprocess.run(
        [sys.executable, *words], cwd=box.workspace, env=env, capture_output=True, text=True, **settings
    )


def cli(box, site, command, *words):
    return python(box, site, "-m", "gaterunner", command, *words, input="")


def shape(value, at=""):
    """Each field's path, with the type of its value."""
    if isinstance(value, dict):
        return {at}.union(*(shape(item, f"{at}.{name}") for name, item in value.items()))
    if isinstance(value, list) and any(isinstance(item, dict) for item in value):
        return {at}.union(*(shape(item, at + "[]") for item in value))
    return {at, f"{at}: {type(value).__name__}"} if value is not None else {at}


def lacks(old, new, at=""):
    """What a description of the old surface has, and the new one does not. A list may only grow at its end."""
    if isinstance(old, dict):
        return [each for name in old for each in lacks(old[name], new.get(name, {}), f"{at}.{name}")]
    if isinstance(old, list):
        return [] if list(new)[: len(old)] == old else [at]
    return [] if old == new else [at]


def store(box, site, policy=POLICY):
    """Have a release write a pin, a baseline, a receipt and the ledger."""
    assert python(box, site, "-c", "import gaterunner; print(gaterunner.__file__)").stdout.startswith(site)
    box.write("gaterunner.toml", policy)
    box.write("gates/tests.sh", "echo ran; touch left; grep -q yes answer && sh tests/one.sh\n")
    box.write("answer", "yes")
    box.write("judges/one", "")
    box.write("tests/one.sh", "test ! -e broken")
    box.commit()
    for words in (["trust", "--yes"], ["baseline"], ["check", "--receipt", "../receipt.json"]):
        assert cli(box, site, *words).returncode == 0


@pytest.mark.parametrize("commit", [FIRST, LAST])
def test_what_a_release_stored_opens(box, installed, commit):
    def now(command, *words):
        return json.loads(cli(box, None, command, "--json", *words).stdout)

    store(box, site := installed(commit), POLICY if commit == FIRST else 'tests = ["tests/**"]\n' + POLICY)
    old_runs, new_runs = json.loads(cli(box, site, "log", "--json").stdout)["runs"], now("log")["runs"]
    assert old_runs and [lacks(was, run) for was, run in zip(old_runs, new_runs, strict=True)] == [[]] * len(old_runs)
    assert now("verify", "--strict", "../receipt.json")["ok"]
    assert now("compare")["gates"]["tests"]["verdict"] == "AGREE"  # which needs the pin, for the policy's grant
    assert now("verify")["ok"]  # the chain, with a row of this code's on its end
    if commit == LAST:  # its pin holds the approved tree
        box.write("broken")
        box.write("tests/one.sh", "true")
        assert [each["kind"] for each in now("vet")["findings"]] == ["test-changed"]
    box.write("judges/one", "edited")
    assert now("run", "--gate", "tests")["code"] == "JUDGE_CHANGED"


def test_every_answer_keeps_its_fields(box, release):
    store(box, release)
    old = [cli(box, release, command, "--json", *words) for command, *words in COMMANDS]
    for (command, *words), was in zip(COMMANDS, old, strict=True):
        now = cli(box, None, command, "--json", *words)
        assert (command, now.returncode) == (command, was.returncode), now.stdout + now.stderr
        assert (command, shape(json.loads(was.stdout)) - shape(json.loads(now.stdout))) == (command, set())
    assert [done.returncode for done in old[:8]] == [0, 126, 0, 0, 0, 0, 0, 0]


def test_every_name_and_argument_of_the_library_is_still_offered(box, release):
    old, new = (json.loads(python(box, site, "-c", LIBRARY).stdout) for site in (release, None))
    assert "Runner" in old and lacks(old, new) == []
    del new["Result"]["fields"][3]
    assert lacks(old, new) == [".Result.fields"]


def test_every_tool_and_argument_of_the_server_is_still_offered(box, release):
    box.write("gaterunner.toml", '[gates.a]\nscript = "a.sh"\n')
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    messages = [{"id": 1, "method": "initialize", "params": hello}, {"method": "notifications/initialized"}]
    messages.append({"id": 2, "method": "tools/list"})

    def tools(site):
        argv, pipe = [sys.executable, "-m", "gaterunner", "serve"], subprocess.PIPE
        env = os.environ | {"PYTHONPATH": site or ""}
        with subprocess.Popen(argv, cwd=box.workspace, env=env, stdin=pipe, stdout=pipe, text=True) as server:
            print(
                *(json.dumps({"jsonrpc": "2.0", **each}) for each in messages), sep="\n", file=server.stdin, flush=True
            )
            answers = [json.loads(server.stdout.readline()) for _ in range(2)]
        return {tool["name"]: tool for tool in answers[1]["result"]["tools"]}

    old, new = tools(release), tools(None)
    assert "run_gate" in old and shape(old) - shape(new) == set()
    assert all(old[name]["inputSchema"].get("required") == new[name]["inputSchema"].get("required") for name in old)
