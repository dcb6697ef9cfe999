"""The rules of the source's layout that import-linter cannot state. docs/development.md gives their reasons."""

import ast

import pytest

from gaterunner import kernel
from harness import REPOSITORY

SOURCE = REPOSITORY / "gaterunner"
TRUSTED = ("policy", "kernel", "util")
MOST_TRUSTED_LINES = 12_000
KERNEL_MODULES = {"connect", "leftovers", "nofollow", "spills", "writeback"}  # those that services may use
STARTS_A_PROCESS = ("fork", "posix_spawn", "spawn", "exec", "system", "popen")


def imports(tree):
    """Each import as its module and the name taken from that, if any."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((alias.name, None) for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from ((node.module, alias.name) for alias in node.names)


def from_os(tree):
    used = [node for node in ast.walk(tree) if isinstance(node, ast.Attribute)]
    return [node.attr for node in used if getattr(node.value, "id", "") == "os"] + [
        name for module, name in imports(tree) if module == "os" and name
    ]


def past_the_kernels_door(tree):
    offered = {None, *kernel.__all__, *KERNEL_MODULES}
    for module, name in imports(tree):
        if module.startswith("gaterunner.kernel.") or (module == "gaterunner.kernel" and name not in offered):
            yield module, name


def starting_a_process(tree):
    return [name for name in from_os(tree) if name.startswith(STARTS_A_PROCESS)]


def walking_by_itself(tree):
    return [name for name in from_os(tree) if name in ("walk", "fwalk")]


def private_libraries(tree):
    return [module for module, _ in imports(tree) if module.startswith("_") and module != "__future__"]


# Each rule: the folder that it holds in, the one that is exempt, what finds a breach, and an example of one.
RULES = {
    "services import only the kernel itself": (".", "kernel", past_the_kernels_door, "import gaterunner.kernel.call"),
    "copies walks only by nofollow": ("copies", None, walking_by_itself, "os.walk(copy)"),
    "policy starts no process": ("policy", None, starting_a_process, "os.posix_spawn(git)"),
    "only the launcher imports private libraries": (".", "kernel/launcher", private_libraries, "import _thread"),
}


@pytest.fixture(scope="module")
def modules():
    return {path.relative_to(SOURCE): ast.parse(path.read_bytes()) for path in SOURCE.rglob("*.py")}


@pytest.mark.parametrize(("folder", "exempt", "breaches", "example"), RULES.values(), ids=RULES)
def test_a_rule_of_the_layout_holds(modules, folder, exempt, breaches, example):
    assert list(breaches(ast.parse(example)))
    covered = [path for path in modules if path.is_relative_to(folder) and not path.is_relative_to(exempt or "/")]
    assert covered
    assert [(str(path), found) for path in covered for found in breaches(modules[path])] == []


def test_the_trusted_code_stays_small():
    lines = {name: sum(path.read_bytes().count(b"\n") for path in (SOURCE / name).rglob("*.py")) for name in TRUSTED}
    assert sum(lines.values()) <= MOST_TRUSTED_LINES, lines
