import ast

import pytest

from gaterunner.languages import faults, syntax

WRAPPERS = {
    "a.py": "def f(a, b){}:\n    {}\n",
    "a.js": "function f(a, b){} {{\n  {}\n}}\n",
    "a.ts": "function f(a, b){} {{\n  {}\n}}\n",
    "a.go": "func f(a, b int) {} {{\n\t{}\n}}\n",
    "a.rs": "fn f(a: i32, b: i32){} {{\n    {}\n}}\n",
}


def chosen(path, body, result=""):
    content = WRAPPERS[path].format(result, body).encode()
    found = faults.choose(path, content, range(1, 100))
    for each in found:
        altered = faults.applied(path, content, each.edit)
        assert altered != content and not syntax.is_broken(syntax.parse(path, altered).root)
        if path == "a.py":
            ast.parse(altered)
    return [(each.original, each.replacement) for each in found]


@pytest.mark.parametrize(
    ("path", "result", "body", "expected"),
    [
        ("a.py", "", "if a > 100:\n        return g(a)", [(">", ">="), ("g(a)", "0")]),
        ("a.py", "", "if a > b:\n        a = b", [("a > b", "not (a > b)")]),
        ("a.py", "", "if not a:\n        raise ValueError(a + b)", [("not a", "a"), ("raise ValueError(a + b)", "")]),
        ("a.py", "", "return a + b", [("+", "-")]),
        ("a.py", "", "return a + b + 1", [("a + b + 1", "a + b - 1")]),
        ("a.py", "", "return a + 'x'", [("a + 'x'", "0")]),
        ("a.py", "", "return a not in b", [("not in", "in")]),
        ("a.py", " -> str", "return g(a)", [("g(a)", '""')]),
        ("a.py", "", "return 42", [("42", "43")]),
        ("a.py", "", "return [x for x in a]", [("[x for x in a]", "[]")]),
        (
            "a.py",
            "",
            "a.b = b\n    c = g(a)\n    c += 1\n    d = True",
            [("a.b = b", ""), ("c += 1", ""), ("True", "False")],
        ),
        ("a.py", "", "yield a", [("yield a", "")]),
        ("a.js", "", "if (a.ok) b.push(a)", [("a.ok", "!a.ok")]),
        (
            "a.js",
            "",
            "if (a)\n  b.push(a)\nelse\n  throw new Error(a + b)",
            [("a", "!a"), ("b.push(a)", ""), ("throw new Error(a + b)", "")],
        ),
        ("a.js", "", "for (let i = 0; i < a; i++) {\n  b.n += i;\n}", [("0", "1"), ("b.n += i;", "")]),
        ("a.js", "", "return a === b ? 1 : 2", [("a === b", "!(a === b)")]),
        ("a.ts", ": boolean", "return g(a)", [("g(a)", "!(g(a))")]),
        ("a.go", "int", "if a <= 3 {\n\t\ta++\n\t}\n\treturn a", [("<=", "<"), ("a++", ""), ("a", "(a) + 1")]),
        ("a.go", "(*T, error)", 'return nil, errors.New("no")', [('errors.New("no")', "nil")]),
        ("a.go", "(t T, err error)", "return g(a), nil", [("g(a)", "*new(T)")]),
        (
            "a.rs",
            " -> Option<i32>",
            "if a == b {\n None\n } else {\n Some(a)\n }",
            [("a == b", "!(a == b)"), ("Some(a)", "None")],
        ),
        ("a.rs", " -> Result<u8, E>", "g(a)?;\n Ok(h(b))", [("g(a)?;", ""), ("h(b)", "(h(b)) + 1")]),
    ],
)
def test_each_statement_gets_one_fault_that_parses(path, result, body, expected):
    assert chosen(path, body, result) == expected


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("a.py", "logger.info('%d', a + b)"),
        ("a.py", "if a > 3:\n        warnings.warn('x')"),
        ("a.py", "assert a > b"),
        ("a.py", "c: Annotated[int, a > 3]"),
        ("a.py", "if TYPE_CHECKING:\n        g(a)"),
        ("a.py", "timeout = 30"),
        ("a.py", "raise NotImplementedError"),
        ("a.js", "console.log(a > b)"),
        ("a.ts", "type T = A extends B ? 1 : 2"),
        ("a.go", "if err != nil {\n\t\tg(a)\n\t}"),
        ("a.go", "defer g(a + b)"),
        ("a.go", 'return fmt.Errorf("in a: %w", err)'),
        ("a.rs", 'println!("{}", a + b);'),
    ],
)
def test_a_line_that_nobody_would_test_gets_no_fault(path, body):
    assert chosen(path, body, "error" if path == "a.go" else "") == []


def test_only_changed_lines_get_faults_however_the_file_is_saved():
    text = "def f(a):\n    a.append('é')\n    if a > 3:\n        return 1\n"
    for content in (text.encode(), b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(), text.encode("latin-1")):
        (fault,) = faults.choose("a.py", content, [3])
        assert (fault.line, faults.applied("a.py", content, fault.edit)) == (3, content.replace(b">", b">="))


def test_the_tests_inside_a_source_file_get_no_fault():
    content = b"fn f() -> u8 { 1 }\n#[cfg(test)]\nmod tests {\n    fn helper() -> u8 { 2 }\n}\n"
    assert [fault.original for fault in faults.choose("lib.rs", content, range(1, 6))] == ["1"]
