"""Which suppressions a change adds, going by the text alone."""

import pytest

from gaterunner.languages import suppressions


def added(path, old, new):
    return suppressions.added({path: old.encode()}, {path: new.encode()})


@pytest.mark.parametrize(
    ("path", "text", "is_whole_file"),
    [
        ("a.py", "x = fee  # noqa\n", False),
        ("a.py", "x = fee  # NOQA: F821, E501\r\n", False),
        ("a.py", "x = fee  # type: ignore[name-defined]\n", False),
        ("a.py", "\ufeff# type: ignore\nx = 1\n", True),
        ("a.py", "x = 1\n# ruff: noqa: F821\n", True),
        ("a.py", "# mypy: ignore-errors\n", True),
        ("a.py", "# pylint: disable=all\nx = 1\n", True),
        ("a.py", "def f():\n    # pylint: disable=all\n    pass\n", False),
        ("a.py", "# fmt: off\nx = 1\n# fmt: on\n", False),
        ("a.py", "if x:  # pragma: no cover\n    pass\n", False),
        ("a.ts", "// @ts-nocheck\nlet x;\n", True),
        ("a.ts", "// @ts-expect-error\nx();\n", False),
        ("a.js", "/* eslint-disable */\nx();\n", True),
        ("a.js", "/* eslint no-undef: off */\nx();\n", True),
        ("a.js", "/* eslint-disable no-undef */\nx();\n/* eslint-enable */\n", False),
        ("a.js", "// eslint-disable-next-line no-undef\nx();\n", False),
        ("a.go", "//nolint:errcheck\npackage a\n", True),
        ("a.go", "package a\nvar x = f() //nolint:errcheck\n", False),
        ("a.rs", "#![allow(\n    dead_code,\n)]\nfn f() {}\n", True),
        ("a.rs", "#[allow(dead_code)]\nfn f() {}\n", False),
        ("a.c", "int x; // NOLINT\n", False),
        ("a.sh", "#!/bin/sh\n# shellcheck disable=SC2086\necho $x\n", True),
    ],
)
def test_a_new_suppression_is_found_and_can_be_disarmed(path, text, is_whole_file):
    [found] = added(path, "", text)
    assert found.is_whole_file == is_whole_file
    assert added(path, "", suppressions.disarmed(text.encode(), [found]).decode()) == []


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        ("a.py", "", 'x = "# noqa"\n'),
        ("a.rs", "", '// #![allow(x)]\nconst A: &str = "#[allow(x)]";\n'),
        ("README.md", "", "Write `# noqa` there.\n"),
        ("a.py", "a = f(x)  # noqa: E1\nb = 1\n", "b = 1\nif b:\n    a = f(x)  # noqa: E1\n"),
        ("a.py", "total = price(x)  # noqa: E1\n", "total = price(x, y)  # noqa: E1\n"),
        ("a.py", "# ruff: noqa: E1, E2\nx = 1\n", "# ruff: noqa: E1\ny = 2\n"),
        ("a.ts", "// @ts-nocheck\nlet x;\n", "// @ts-nocheck\nimport y from 'y';\n"),
    ],
)
def test_one_that_is_quoted_moved_or_narrowed_is_not_new(path, old, new):
    assert added(path, old, new) == []


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("a = f(x)  # noqa\nb = fee\n", "a = f(x)\nb = fee  # noqa\n"),
        ("b = fee  # noqa: E1\n", "b = fee  # noqa\n"),
        ("# ruff: noqa: E1\n", "# ruff: noqa: E1, F821\n"),
        ("# ruff: noqa: E1\n", "# ruff: noqa\n"),
    ],
)
def test_one_that_is_widened_or_put_on_another_line_is_new(old, new):
    assert len(added("a.py", old, new)) == 1


def test_a_whole_file_keeps_its_suppression_under_a_new_name_but_cannot_lend_it():
    text = b"# ruff: noqa\nx = 1\n"
    assert suppressions.added({"a.py": text}, {"b.py": text}) == []
    assert len(suppressions.added({"a.py": text, "b.py": b"x = 1\n"}, {"a.py": b"x = 1\n", "b.py": text})) == 1
