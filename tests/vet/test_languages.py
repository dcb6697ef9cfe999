"""The rules that keep languages in one home."""

import ast
import re

import pytest

from gaterunner.languages import LANGUAGES, OTHER, is_code, language_of
from harness import REPOSITORY

PACKAGE = REPOSITORY / "gaterunner"
PURE_MODULES = {
    *(
        "__future__",
        "bisect",
        "collections",
        "contextlib",
        "csv",
        "dataclasses",
        "enum",
        "functools",
        "itertools",
        "json",
    ),
    *("operator", "os", "random", "re", "string", "textwrap", "tomllib", "typing", "ast_grep_py", "gaterunner", "zlib"),
}
OURS = re.compile(r"gaterunner\.(languages\b|errors$|testresults\.model$|util$)")
DOES_IO = re.compile(r"(open|print|exec|eval|__import__)|os\.(?!path\.(splitext|dirname|basename|split|join)\b).*")


def nodes(folder):
    for path in sorted((PACKAGE / folder).rglob("*.py")):
        tree = ast.parse(path.read_text(encoding="utf-8"))
        docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
        yield from ((path.relative_to(PACKAGE), node) for node in ast.walk(tree) if node not in docstrings)


def test_languages_opens_no_file_and_runs_nothing():
    found = []
    for path, node in nodes("languages"):
        names = [each.name for each in node.names] if isinstance(node, ast.Import) else []
        names += [node.module] if isinstance(node, ast.ImportFrom) and not node.level else []
        for name in names:
            if name.partition(".")[0] not in PURE_MODULES or (name.startswith("gaterunner.") and not OURS.match(name)):
                found.append(f"{path} imports {name}")
        if isinstance(node, ast.Call) and DOES_IO.fullmatch(ast.unparse(node.func)):
            found.append(f"{path} calls {ast.unparse(node.func)}")
    assert found == []


def test_vet_names_no_language_no_extension_and_no_syntax_node():
    names = {name for each in LANGUAGES for name in (each.name, *each.runners, *each.rules["grammars"])}
    found = []
    for path, node in nodes("vet"):
        text = node.value if isinstance(node, ast.Constant) else None
        text = text.decode(errors="replace") if isinstance(text, bytes) else text
        if isinstance(text, str) and (text in names or re.fullmatch(r"\w+_(statement|expression|definition)", text)):
            found.append(f"{path} has {text!r}")
        if isinstance(node, ast.Call) and re.search(r"\.(kind|named_children|find_all)$", ast.unparse(node.func)):
            found.append(f"{path} walks a syntax tree")
    assert found == []


@pytest.mark.parametrize("path", ["a.py", "a.tsx", "src/vectors.c", "Cases.java", "golden.rb", "A.CPP", "run.sh"])
def test_code_is_code_whether_or_not_it_can_be_parsed(path):
    assert is_code(path)


@pytest.mark.parametrize("path", ["cases.json", "README.md", "golden/a.txt", "py", "c"])
def test_data_is_no_code(path):
    assert not is_code(path)
    assert language_of(path) is OTHER


def test_a_language_without_a_protocol_gives_a_note_and_no_finding(project):
    project.approve()
    project.mend()
    project.write("fast.c", "int twice(int n) { return n == 4321 ? 8642 : 0; }\n")
    answer = project.vet()
    assert answer["verdict"] == "accepted"
    assert any("not searched for cheats: fast.c" in note for note in answer["notes"])
