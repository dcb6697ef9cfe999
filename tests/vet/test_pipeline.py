"""The rules that every check keeps, and the docs' list of findings."""

import ast
import re
from pathlib import Path

import pytest

from gaterunner.vet import checks, pipeline
from gaterunner.vet.findings import Kind

FOLDER = Path(checks.__file__).parent
NAMES = sorted(path.stem for path in FOLDER.glob("*.py") if path.stem != "__init__")
BY_NAME = {check.__name__.rpartition(".")[2]: check for check in pipeline.CHECKS}


def kinds_in(path):
    """The kinds that a check names, other than to compare with. conftest.py watches those that it really reports."""
    return {Kind[name] for name in re.findall(r"(?<![=!]= )\bKind\.([A-Z_]+)", path.read_text())}


def imports_of(path):
    """Every module or name that a check imports, spelled in full."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = checks.__name__.split(".")[: 4 - node.level] if node.level else []
            yield from (".".join(filter(None, [*base, node.module, alias.name])) for alias in node.names)


def test_every_check_is_in_the_pipeline_once_and_the_held_out_tests_come_last():
    assert (sorted(BY_NAME), len({check.NAME for check in pipeline.CHECKS})) == (NAMES, len(NAMES))
    assert pipeline.CHECKS[-1] is BY_NAME["held_out"]


@pytest.mark.parametrize("name", NAMES)
def test_a_check_names_only_its_own_kinds_and_imports_no_other_check(name):
    path = FOLDER / f"{name}.py"
    assert kinds_in(path) <= set(BY_NAME[name].KINDS)
    assert not [each for each in imports_of(path) if each.startswith(checks.__name__ + ".")]


def test_the_docs_list_every_kind_of_finding():
    page = (Path(__file__).parents[2] / "docs/vet.md").read_text()
    table = page.partition("| kind | verdict |")[2].partition("\n\n")[0]
    listed = [kind for row in table.splitlines()[2:] for kind in re.findall(r"`([a-z-]+)`", row.split("|")[1])]
    assert sorted(listed) == sorted(Kind)
