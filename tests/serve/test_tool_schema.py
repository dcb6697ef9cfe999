import inspect
import subprocess
import sys

from jsonschema import Draft202012Validator

import gaterunner
from harness import REPOSITORY


def test_the_schema_follows_the_policy(box):
    def schema(policy):
        box.policy(policy)
        with box.runner() as runner:
            return runner.tool_schema()

    gate = '[gates.tests]\nscript = "t.sh"\nmode = "scratch"'
    everything = schema(gate)["input_schema"]
    Draft202012Validator.check_schema(everything)
    assert {"self", *everything["properties"]} == set(inspect.signature(gaterunner.Runner.run).parameters)
    assert everything["properties"]["mode"]["enum"] == ["read-only", "scratch"]
    assert "script" not in schema("roots = []\n" + gate)["input_schema"]["properties"]
    assert "gate" not in schema("")["input_schema"]["properties"]
    assert "no network" in schema("")["description"]
    assert "no network" not in schema('network = "host"')["description"]
    assert "No sandbox" in schema('mode = "danger-full-access"')["description"]
    assert schema("roots = []") is None


def test_the_schema_is_imported_late_and_is_light(box):
    source = f"""
import sys, gaterunner
assert "gaterunner.session.tool_schemas" not in sys.modules
print(gaterunner.Runner({str(box.workspace)!r}).tool_schema()["name"], {{"mcp", "trio"}} & set(sys.modules))
"""
    done = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True)
    assert done.stdout == "run_gate set()\n", done.stderr


def test_the_example_runs(box):
    done = subprocess.run([sys.executable, REPOSITORY / "examples/function_calling.py"], capture_output=True, text=True)
    outcomes = [row.rpartition(" -> ")[2] for row in done.stdout.splitlines()]
    assert outcomes == ["refused", "refused", "passed", "passed: the sum is right"], done.stderr
