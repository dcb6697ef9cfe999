"""Find the tests that lie inside source files, where a caller may edit them along with the code."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ast_grep_py import SgNode

from . import javascript, rust
from .syntax import Source, end, field_text, find, parts, start

# With none of these, a file need not be parsed.
MARKS = re.compile(rb">>>|test\b|```")
_CFG_TEST = re.compile(r"#\[\s*cfg\s*\(\s*(all\s*\((.*,)?\s*)?test\b")
_DOCTEST = re.compile(r"^[ \t]*>>>.*(?:\n[ \t]*(?!>>>)\S.*)*", re.MULTILINE)
# What an example binds or patches: `total = ...`, `prices.total = ...`, `... as total`, `import total`, `def total`.
_BINDS = re.compile(r">>> +(?:\w+\.)*(\w+) *=(?!=)|\b(?:as|import|def|class) +(\w+)")
_DOC_COMMENT = re.compile(r"[ \t]*//[/!]")
_RUST_FENCE = re.compile(r"(rust|should_panic|no_run|compile_fail|edition\d+|[,\s])*")


@dataclass(frozen=True)
class InlineTest:
    name: str
    start: int  # in characters
    end: int
    content: tuple[str, ...]  # what it says, however it is laid out


def spans(source: Source) -> list[tuple[int, int]]:
    """The stretches of a file that hold its tests and their helpers, in characters, in order."""
    found = [(test.start, test.end) for test in tests(source)] + [_span(node) for node in _test_blocks(source)]
    outermost: list[tuple[int, int]] = []
    for first, last in sorted(found, key=lambda span: (span[0], -span[1])):
        if not outermost or first >= outermost[-1][1]:
            outermost.append((first, last))
    return outermost


def tests(source: Source) -> list[InlineTest]:
    """Each test, and each definition that only tests use: editing a helper changes what they check."""
    if source.language == "python":
        return _python_doctests(source)
    if source.language == "rust":
        items = [test for block in _test_blocks(source) for test in _rust_items(block, ())]
        return _rust_doctests(source) + _with_what_shadows(items)
    return _vitest_tests(source) if _test_blocks(source) else []


def _test_blocks(source: Source) -> list[SgNode]:
    """The outermost nodes that exist for tests alone."""
    if source.language == "rust":
        return _rust_blocks(source.root, _is_file_of_tests(source))
    if source.language in ("javascript", "typescript"):
        return [node for node in find(source.root, "if_statement") if "meta.vitest" in field_text(node, "condition")]
    return []


def _is_file_of_tests(source: Source) -> bool:
    """As with `#[cfg(test)] mod checks;`, where the mark is in the parent's file."""
    items = parts(source.root)
    offers_code = any(node.text().startswith(("pub", "fn main", "impl")) for node in items)
    return any(map(rust.is_test, items)) and "use super::" in source.text and not offers_code


def _rust_blocks(scope: SgNode, is_all_tests: bool = False) -> list[SgNode]:
    found = []
    for node in parts(scope):
        if node.kind() == "attribute_item":
            continue
        if is_all_tests or rust.is_test(node) or any(_CFG_TEST.match(each.text()) for each in rust.attributes(node)):
            found.append(node)
        elif node.kind() == "mod_item" and (body := node.field("body")):
            found += _rust_blocks(body)
    return found


def _span(node: SgNode) -> tuple[int, int]:
    return start([*rust.attributes(node), node][0]), end(node)


def _tokens(*nodes: SgNode) -> tuple[str, ...]:
    """The words of some code, without what a formatter may change: comments, separators and the kind of quote."""
    found, waiting = [], list(reversed(nodes))
    while waiting:
        node = waiting.pop()
        if node.kind().endswith("comment"):
            continue
        if "string" in node.kind():
            found.append(re.sub(r"""\\?['"]""", '"', node.text()))
        elif children := node.children():
            is_lone_parameter = node.kind() == "formal_parameters" and len(parts(node)) == 1
            waiting += reversed(parts(node) if is_lone_parameter else children)
        elif node.text() not in (",", ";"):
            found.append(node.text())
    return tuple(found)


def _rust_items(node: SgNode, outer: tuple[str, ...], conditions: tuple[SgNode, ...] = ()) -> list[InlineTest]:
    """A module's attributes count as part of each item in it, since they can leave it out of the build."""
    names = (*outer, field_text(node, "name") or field_text(node, "type") or node.kind())
    attributes = (*conditions, *rust.attributes(node))
    if node.kind() == "mod_item" and (body := node.field("body")):
        inner = [each for each in parts(body) if each.kind() == "inner_attribute_item"]
        kept = (*(each for each in (*attributes, *inner) if "cfg" in each.text()),)
        items = [each for each in parts(body) if not each.kind().endswith("attribute_item")]
        return [test for item in items for test in _rust_items(item, names, kept)]
    if node.kind() == "use_declaration":  # Imports follow the code when it moves. One that renames is a definition.
        aliases = [field_text(clause, "alias") for clause in find(node, "use_as_clause")]
        return [InlineTest("::".join([*outer, alias]), *_span(node), _tokens(node)) for alias in aliases]
    return [InlineTest("::".join(names), *_span(node), _tokens(*attributes, node))]


def _with_what_shadows(items: list[InlineTest]) -> list[InlineTest]:
    """A function that is added beside a test wins over the one of that name that `use super::*` gave it."""
    defined = {item.name.rpartition("::")[2] for item in items}
    return [replace(item, content=(*item.content, *sorted(defined.intersection(item.content)))) for item in items]


def _vitest_tests(source: Source) -> list[InlineTest]:
    found, done = [], 0
    for test in javascript.tests(source):
        if start(test.node) < done:
            continue  # It is part of the test around it.
        done = end(test.node)
        # What encloses a test can turn it off: `describe.skip`, or another condition.
        around = [node.field("function") or node.field("condition") for node in test.node.ancestors()]
        switches = ["".join(node.text()[:200].split()) for node in around if node]
        if any("meta.vitest" in switch for switch in switches):
            name = " > ".join(test.names).replace(javascript.ANY, "...")
            found.append(InlineTest(name, start(test.node), done, (*switches, *_tokens(test.node))))
    return found


def _python_doctests(source: Source) -> list[InlineTest]:
    """Each example of each docstring, named for the function or class that it describes."""
    found: list[InlineTest] = []
    for scope in find(source.root, "module", "class_definition", "function_definition"):
        first = parts(scope.field("body") or scope)[:1]
        if not first or first[0].kind() != "expression_statement" or parts(first[0])[0].kind() != "string":
            continue
        names = [name for node in [scope, *scope.ancestors()] if (name := field_text(node, "name"))]
        name = f"doctest of {'.'.join(reversed(names)) or 'the module'}"
        for text in find(first[0], "string_content"):
            found += doctests(name, text.text(), start(text))
    return found


def doctests(name: str, text: str, offset: int = 0) -> Iterator[InlineTest]:
    """The examples in some text. Each counts those before it that bind a name which it uses, as they can change it."""
    binders: dict[str, tuple[str, ...]] = {}
    for example in _DOCTEST.finditer(text):
        words = tuple(example[0].split())
        used = dict.fromkeys(re.findall(r"\w+", example[0]))
        before = [word for each in used for word in binders.get(each, ())]
        yield InlineTest(name, offset + example.start(), offset + example.end(), (*words, *before))
        binders.update({"".join(groups): words for groups in _BINDS.findall(example[0])})


def _rust_doctests(source: Source) -> list[InlineTest]:
    found = []
    opened: tuple[int, int, str] | None = None  # an open fence's line, offset and options
    words: list[str] = []
    offset = 0
    for number, line in enumerate(source.text.split("\n"), start=1):
        comment = _DOC_COMMENT.match(line)
        text = line[comment.end() :].strip() if comment else ""
        if not comment:
            opened = None
        elif text.startswith("```") and opened is None:
            opened, words = (number, offset, text.lstrip("`")), []
        elif text.startswith("```") and opened:
            if _RUST_FENCE.fullmatch(opened[2]):
                content = (opened[2].replace("rust", "").strip(", "), "".join(words))
                found.append(InlineTest(f"doctest at line {opened[0]}", opened[1], offset + len(line), content))
            opened = None
        elif not text.startswith("//"):
            words += text.split()
        offset += len(line) + 1
    return found
