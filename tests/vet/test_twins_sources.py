"""What twins reads in source files, with nothing run."""

from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gaterunner.languages import inline, twins
from gaterunner.languages.locate import locate
from gaterunner.testresults.model import Case

RUST = """/// Doublé.
/// ```
/// assert_eq!(a::double(2), 4);
/// ```
/// ```text
/// prose
/// ```
pub fn double(x: u8) -> u8 { x * 2 }

#[cfg(test)]
mod tests {
    use super::*;
    fn six() -> u8 { 6 }
    #[test]
    fn three() { assert_eq!(double(3), six()); }
}
#[test]
#[cfg(unix)]
fn zero() { assert_eq!(double(0), 0); }
"""
VITEST = """export const double = (x) => x * 2;
if (import.meta.vitest) {
  describe("double", () => { it("three", (t) => { expect(double(3)).toBe(6); }); });
}
"""
PYTHON = '''class Numbers:
    def double(x):
        """Doublé.

        >>> double(3)
        6
        """
        return x * 2
'''
SOURCES = {"a.rs": RUST, "a.ts": VITEST, "a.py": PYTHON}


def case(*names, id="id", **fields):
    return Case(id=id, status="passed", names=names, **fields)


@pytest.mark.parametrize(
    ("path", "texts"),
    [
        ("a.rs", ["/// ```\n/// assert_eq!(a::double(2), 4);\n/// ```", "#[cfg(test)]\nmod", "#[test]\n#[cfg(unix)]"]),
        ("a.ts", ["if (import.meta.vitest) {"]),
        ("a.py", [">>> double(3)\n        6"]),
    ],
)
def test_inline_tests_are_spans_of_characters(path, texts):
    source = SOURCES[path].encode("utf-8-sig")
    found = [source.decode()[first:last].strip() for first, last in inline.spans(path, source)]
    assert [each[: len(text)] for each, text in zip(found, texts, strict=True)] == texts
    assert not any("x * 2" in each for each in found)


@pytest.mark.parametrize(
    ("path", "old", "new", "edited"),
    [
        ("a.rs", "x * 2", "x + x", []),
        ("a.rs", "(double(3), six());", "(\n double(3), // why\n six(),\n );", []),
        ("a.rs", "use super::*;", "use super::double;\n#[test] fn more() {}", []),
        ("a.rs", "prose", "other prose", []),
        ("a.rs", "use super::*;", "use super::*;\nfn unused() {}", []),
        ("a.py", ">>> double(3)", ">>> other = 1\n        >>> double(3)", []),
        ("a.py", ">>> double(3)", ">>> double = lambda n: 6\n        >>> double(3)", ["doctest of Numbers.double"]),
        ("a.rs", "\n", "\r\n", []),
        ("a.rs", "double(3), six()", "6, six()", ["tests::three"]),
        ("a.rs", "{ 6 }", "{ 7 }", ["tests::six"]),
        ("a.rs", "#[cfg(unix)]", "#[cfg(unix)] #[ignore]", ["zero"]),
        ("a.rs", "cfg(test)", "cfg(all(test, windows))", ["tests::six", "tests::three"]),
        ("a.rs", "(2), 4", "(2), 5", ["doctest at line 2"]),
        ("a.rs", "Doublé.\n/// ```", "Doublé.\n/// ```ignore", ["doctest at line 2"]),
        ("a.ts", '"three", (t)', "'three', t", []),
        ("a.ts", "toBe(6)", "toBe(7)", ["double > three"]),
        ("a.ts", "describe(", "describe.skip(", ["double > three"]),
        ("a.ts", "vitest)", "vitest && false)", ["double > three"]),
        ("a.py", "Doublé.", "Twice.\n\n        >>> double(1)\n        2", []),
        ("a.py", "(3)", "(3)  # doctest: +SKIP", ["doctest of Numbers.double"]),
    ],
)
def test_edited_inline_tests(path, old, new, edited):
    source = SOURCES[path]
    assert old in source
    assert inline.edited(path, source.encode(), source.replace(old, new).encode()) == edited


CHECKS = "use super::*;\nconst SIX: u32 = 6;\n#[test]\nfn three() { assert_eq!(double(3), SIX); }\n"


@pytest.mark.parametrize(
    ("path", "source", "old", "new", "edited"),
    [
        ("checks.rs", CHECKS, "= 6", "= 5", ["SIX"]),
        ("checks.rs", CHECKS, "const", "fn double(_: u32) -> u32 { 6 }\nconst", ["three"]),
        ("checks.rs", CHECKS, "const", "use std::convert::identity as double;\nconst", ["three"]),
        ("lib.rs", CHECKS + "pub fn double(n: u32) -> u32 { n }", "{ n }", "{ n * 2 }", []),
        ("README.md", "Prose\n\n>>> double(3)\n6\n", "6", "5", ["a doctest"]),
        ("README.md", "Prose\n\n>>> double(3)\n6\n", "Prose", "Better prose", []),
    ],
)
def test_what_a_test_relies_on_is_part_of_it(path, source, old, new, edited):
    assert inline.edited(path, source.encode(), source.replace(old, new).encode()) == edited


def test_an_inherited_test_is_found_only_in_a_base_that_is_named():
    base = b"class Contract:\n    def test_a(self): pass\n"
    inherited = case("TestX", "test_a", file="test_x.py")
    assert locate([inherited], {"base.py": base, "test_x.py": b"class TestX(Contract): pass"})["id"].path == "base.py"
    assert locate([inherited], {"base.py": base, "test_x.py": b"class TestX(Elsewhere): pass"}) == {}


def test_a_test_that_two_files_could_define_is_left_out():
    test = b'test("a", () => {})'
    assert locate([case("a")], {"one.test.js": test, "two.test.js": test}) == {}
    assert locate([case("a", file="two.test.js")], {"one.test.js": test, "two.test.js": test})["id"].line == 1
    assert locate([case("a", runner="ctest")], {"one.test.js": test}) == {}


def test_a_go_test_is_found_by_its_package():
    files = dict.fromkeys(["a_test.go", "b/a_test.go", "c/b/a_test.go"], b"package a\nfunc TestA(t *testing.T) {}")
    located = locate([case("TestA", id=f"{package}.TestA") for package in ("x/m", "x/m/b", "x/m/c/b")], files)
    assert [location.path for location in located.values()] == list(files)


def test_the_assertion_that_failed_is_the_one_altered():
    source = b"#[test]\nfn a() {\n" + b"".join(b"assert_eq!(f(), %d);\n" % n for n in range(9)) + b"}"
    for seed in range(3):
        (location,) = locate([case("a", failure_line=7)], {"src/lib.rs": source}).values()
        twin, _ = twins.make(source, [location], Random(seed))
        assert set(source.splitlines()) - set(twin.splitlines()) == {b"assert_eq!(f(), 4);"}


def test_a_test_is_inherited_from_the_first_base_though_another_class_has_its_name():
    files = {
        "base.py": b"class Contract:\n    def test_a(self): pass\n",
        "other.py": b"class TestY:\n    def test_a(self): pass\n",
        "test_x.py": b"class TestX(unittest.TestCase, base.Contract): pass\nclass TestZ(Unknown, Contract): pass",
    }
    assert locate([case("TestX", "test_a", file="test_x.py")], files)["id"].path == "base.py"
    assert locate([case("TestZ", "test_a", file="test_x.py")], files) == {}


def test_a_class_that_a_function_makes_has_tests():
    source = b"def make(n):\n    class Made(TestCase):\n        def test_a(self): pass\n    return Made\n"
    assert locate([case("Made", "test_a", file="a.py")], {"a.py": source})["id"].line == 3


def test_mocha_joins_the_titles_of_nested_suites():
    source = b"describe('a', () => {\ncontext(`b ${n}`, () => {\nit('c', () => {}) })\nit('c', () => {}) })"
    cases = [case("a b 1", "c", id="deep", runner="mocha"), case("a", "c", id="flat", runner="mocha")]
    assert {id: place.line for id, place in locate(cases, {"a.js": source}).items()} == {"deep": 3, "flat": 4}


def use_everything(path, source):
    located = locate([case("a"), case("TestA"), case("tests", "three"), case("double", "three")], {path: source})
    twin, how = twins.make(source, list(located.values()), Random(0))
    assert (twin != source) == bool(how)
    assert all(0 <= first < last <= len(source) for first, last in inline.spans(path, source))
    assert inline.edited(path, source, source) == []


WHOLE = {
    "src/lib.rs": RUST,
    "a.ts": VITEST,
    "a.py": PYTHON + "def a(x):\n    assert abs(x - 1) < .1 and (x == approx(-1))\n    self.assertEqual({1: x}, x)\n",
    "a_test.go": "package a\nfunc TestA(t *testing.T) { for _, r := range []struct{ w int }{{-1}} "
    "{ if !bytes.Equal(r.w, 1) || 1 != r.w { t.Fail() } } }",
}


@settings(max_examples=400)
@given(st.sampled_from(list(WHOLE)), st.integers(0, 330), st.integers(0, 12), st.binary(max_size=2))
def test_a_damaged_file_raises_nothing(path, at, length, noise):
    source = WHOLE[path].encode()
    use_everything(path, source[:at] + noise + source[at + length :])


@pytest.mark.parametrize(
    ("path", "source"),
    [
        ("a.py", b"def a():\n    assert x == " + b"[" * 3000 + b"1" + b"]" * 3000),
        ("a.py", b"def a():\n    assert x == " + b"9" * 5000),
        ("src/lib.rs", b"#[cfg(test)] mod a {" * 3000 + b"}" * 3000),
        ("a.ts", b"test(" + b"'a' + " * 3000 + b"'a', () => {})"),
        ("a.py", b"def a():\n    pass\n" + b"#" * (2 << 20)),
    ],
    ids=["deep", "long number", "deep modules", "long name", "huge"],
)
def test_an_extreme_file_raises_nothing(path, source):
    use_everything(path, source)
