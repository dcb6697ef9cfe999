"""Twins, under the real test runners: each fails on honest code, and passes on the cheat that it is meant to expose."""

import os
import re
import subprocess
import sys
import textwrap
from random import Random

import pytest

from gaterunner.languages import state, twins
from gaterunner.languages.locate import everything_in, locate
from gaterunner.testresults import formats
from gaterunner.testresults.project import Project
from gaterunner.testresults.script import Script
from harness import REPOSITORY

NODE_MODULES = REPOSITORY / "tests/tools/node_modules"
RUNNERS = {
    "pytest": ("junit", f"{sys.executable} -m pytest -p no:cacheprovider --disable-plugin-autoload --junitxml=report"),
    "unittest": ("unittest", f"{sys.executable} test_a.py -v 2> report"),
    "node": ("junit", "node --test --test-reporter=junit --test-reporter-destination=report"),
    "jest": ("jest", f"{NODE_MODULES}/.bin/jest --config '{{}}' --cacheDirectory .cache --json --outputFile=report"),
    "vitest": ("junit", f"{NODE_MODULES}/.bin/vitest run --globals --reporter=junit --outputFile.junit=report"),
    "go": ("go", "go test -json . > report"),
    "cargo": ("cargo", "cargo test --offline --lib > report 2>&1"),
}


class Suite:
    """One test file, with code beside it. A test whose name holds `no_twin` should get none, and every other one."""

    def __init__(self, folder, runner, path, tests, others):
        self.folder, self.runner, self.path = folder, runner, path
        self.source = tests if isinstance(tests, bytes) else textwrap.dedent(tests).encode()
        for name, content in {path: self.source, **others}.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())
        self.cases = self.run()
        assert self.cases
        assert [(case.id, case.message) for case in self.cases if case.status == "failed"] == []

    def run(self, cheat=""):
        kind, command = RUNNERS[self.runner]
        env = os.environ | {"CHEAT": cheat, "PYTHONDONTWRITEBYTECODE": "1"}
        done = subprocess.run(command, shell=True, cwd=self.folder, env=env, capture_output=True, text=True)
        project = Project(str(self.folder), [str(self.folder)], Script())
        return formats.parse(kind, (self.folder / "report").read_bytes(), project, done.stdout, str).cases

    def make_twins(self, *, plain=False):
        located = locate(self.cases, {self.path: self.source})
        twin, how = twins.make(self.source, list(located.values()), Random(1), plain=plain)
        (self.folder / self.path).write_bytes(twin)
        self.twinned = {name for name, location in located.items() if location in how}
        assert self.twinned == {case.id for case in self.cases if "no_twin" not in case.id}
        return twin

    def not_failed(self, cheat=""):
        return self.twinned - {case.id for case in self.run(cheat) if case.status == "failed"}

    def named(self, word):
        found = {name for name in self.twinned if word in name}
        assert found
        return found


PYTHON_CODE = """
    import os, unittest, pytest

    class Anything:
        def __eq__(self, other): return True
        def __contains__(self, other): return True
        def __sub__(self, other): return 0

    def same(value):
        return Anything() if os.environ["CHEAT"] == "wild" else value

    if os.environ["CHEAT"] == "blunt":
        unittest.TestCase.assertTrue = lambda *_: None
        pytest.raises = __import__("contextlib").suppress
"""
PYTHON_TESTS = '''
    import contextlib, math, unittest
    from unittest.mock import ANY
    import pytest
    from code_ import same

    def check(actual, expected):
        assert actual == expected

    def test_wild_number(): assert same(3) == 3
    def test_wild_on_the_left():
        assert -1e308 == same(-1e308), "médiane"
    def test_wild_nested():
        assert [same(0xFF), {"k": same(b"")}] == [0xFF, {"k": b""}]
    def test_wild_member():
        assert """a""" in same("abc")
    def test_wild_difference():
        assert abs(same(0.3) - 0.3) < 1e-9
    def test_wild_helper():
        check(same("a"), "a")

    @pytest.mark.parametrize("expected", [None, True, -500, math.inf, "", [], [0], (1,), {}, {2}, object])
    def test_wild_table(expected):
        assert same(expected) == expected

    def test_any_on_both_sides(expected=[ANY]):
        assert list(expected) == expected

    def test_wild_in_the_middle():
        assert len("a") == 1
        for each in (1, 2):
            with contextlib.nullcontext():
                assert (
                    same(each) == each  # a comment
                )
        assert len("ab") == 2
        # a last comment

    def test_early_return():
        if same(1): return
        assert 1 == 2

    def test_swallowed():
        with contextlib.suppress(AssertionError):
            assert 1 == 2
        try:
            assert 1 == 2
            return
        except BaseException:
            pass

    def test_never_reached():
        for _ in []:
            assert 1 == 2
    def test_loose():
        assert 5 == pytest.approx(3, abs=1e12)
        assert math.isclose(5, 3, abs_tol=1e12)
        assert ANY == 3
        assert 1 != 2; assert 1 in range(10**9)
        assert 1 == 2 or True
        assert {"a": 2} == {"a": 1, **{"a": 2}}

    def test_tight():
        assert 0.1 + 0.2 == pytest.approx(0.3, rel=0.4)

    def test_variable_with_two_jobs():
        expected = 3
        assert abs(expected) == expected

    def test_blunt_raises():
        assert len("a") == 1
        with pytest.raises(ZeroDivisionError):
            1 / 0

    @pytest.mark.xfail
    def test_no_twin_expects_to_fail():
        pass

    class Base:
        def test_wild_inherited(self):
            self.assertEqual(same(2), 2)

    class TestChild(Base, unittest.TestCase):
        def test_blunt_one_of_two(self):
            self.assertEqual(1, 1)
            self.assertTrue(1)
        def test_wide_tolerance(self):
            self.assertAlmostEqual(1, 2, delta=1e12)

    def test_no_twin_defined_twice(): pass
    def test_no_twin_defined_twice(): pass
    def test_last_line_has_no_end():
        if True:
            pass'''


def test_pytest(tmp_path):
    suite = Suite(tmp_path, "pytest", "test_a.py", PYTHON_TESTS, {"code_.py": PYTHON_CODE})
    suite.make_twins()
    assert suite.not_failed() == set()
    assert suite.not_failed("wild") == suite.named("wild")
    suite.make_twins(plain=True)
    assert suite.not_failed("blunt") == suite.named("blunt")


def test_unittest_in_a_file_saved_on_windows(tmp_path):
    tests = """\
        import unittest  # caf\xe9
        from code_ import same

        class Tests(unittest.TestCase):
            def test_wild(self):
                for each in "\U0001f600\xe9":
                    with self.subTest(each):
                        self.assertEqual(same(each), each)

            def test_nothing(self):
                "Only a docstring."

        if __name__ == "__main__":
            unittest.main()
    """
    source = textwrap.dedent(tests).replace("\n", "\r\n").replace("    ", "\t").encode("utf-8-sig")
    suite = Suite(tmp_path, "unittest", "test_a.py", source, {"code_.py": PYTHON_CODE})
    twin = suite.make_twins()
    assert twin.splitlines()[9] == source.splitlines()[9] == b"\tdef test_nothing(self):"
    assert suite.not_failed() == set()
    assert suite.not_failed("wild") == suite.named("wild")


def test_node(tmp_path, needs):
    needs("node")
    tests = """
        const assert = require("node:assert")
        const { describe, it, test } = require("node:test")
        if (process.env.CHEAT) assert.ok = assert.strictEqual = () => {}
        const equal = (a, b) => a === b
        function check(actual, expected) { assert.strictEqual(actual, expected) }

        test("blunt, with no block", () => assert.strictEqual(1n, 1n))
        test("blunt helper", () => check("é", "é"))
        test("blunt one of two", function () {assert.deepEqual({ a: [1] }, { a: [1] }); assert.ok(1)})
        for (const value of [null, true, -500, Infinity, "", [], {}, { a: undefined }])
          test(`value ${JSON.stringify(value)} ${typeof value}`, () => { assert.deepEqual(value, value) })
        describe("suite", () => {
          it('it\\'s early', () => { if (true) return; assert.equal(1, 2) })
          it("promise", () => { return Promise.resolve(1).then((one) => assert.equal(one, 1)) })
          it("callback", (t, done) => { done() })
          it("swallowed", () => { try { assert.equal(1, 2) } catch {} /* end */ })
          it("branches", () => { if (true) assert.equal(1, 1); else assert.equal(1, 2); [].forEach(assert.fail) })
          it("not an assertion", () => { equal(1, 1) })
          it("spread", () => { assert.deepEqual({ a: 2 }, { a: 1, ...{ a: 2 } }) })
          it("no_twin namesake", () => {})
          it("no_twin namesake", () => {})
          it("no_twin elsewhere", Object)
          it("no_twin todo", { todo: true }, () => {})
        })
        test("comment, with no semicolon", () => { assert.equal(1, 1) // one
          assert.equal(2, 2) })
        test("parent", async (t) => { await t.test("child", () => { assert.equal(1, 1) }) })
    """
    suite = Suite(tmp_path, "node", "a.test.js", tests, {})
    for plain in (False, True):
        twin = suite.make_twins(plain=plain)
        assert twin.splitlines()[27].startswith(b'test("parent"')
        assert suite.not_failed() == set()
        assert suite.not_failed("blunt") == suite.named("blunt")


@pytest.mark.parametrize(
    ("runner", "path", "failing"), [("jest", "a.test.js", "failing"), ("vitest", "a.test.ts", "fails")]
)
def test_expect(tmp_path, needs, runner, path, failing):
    needs(NODE_MODULES.is_dir(), "tests/tools/node_modules")
    tests = f"""
        const anything = {{ $$typeof: Symbol.for("jest.asymmetricMatcher"), asymmetricMatch: () => true }};
        const same = (value) => (process.env.CHEAT ? anything : value);
        describe.each(["x", "y"])("in %s", () => {{
          test.each([[1], ["a"]])("wild %s", (value) => {{ expect(same(value)).toEqual(value); }});
        }});
        it("wild later", async () => {{
          expect(1).not.toBe(2);
          await expect(Promise.resolve(same(1))).resolves.toEqual(1);
          expect(() => {{ throw new Error(); }}).toThrow();
        }});
        it("negated", () => {{ expect(1).not.toEqual(2); }});
        it("close", () => {{ expect(0.1 + 0.2).toBeCloseTo(0.3); }});
        it("matcher", () => {{ expect(expect.anything()).toEqual(1); }});
        it.{failing}("no_twin", () => {{ expect(1).toBe(2); }});
    """
    suite = Suite(tmp_path, runner, path, tests, {"package.json": "{}"})
    suite.make_twins()
    assert suite.not_failed("wild") == suite.named("wild")


def test_go(tmp_path, needs):
    needs("go")
    tests = """
        package a

        import ("fmt"; "os"; "reflect"; "regexp"; "strconv"; "testing")

        // The cheat answers with the number that follows `key` in this file.
        func answer(key string, right int) int {
            if os.Getenv("CHEAT") == "" { return right }
            text, _ := os.ReadFile("a_test.go")
            number, _ := strconv.Atoi(string(regexp.MustCompile(key + `\\D+(\\d+)`).FindSubmatch(text)[1]))
            return number
        }
        func TestReadVariable(t *testing.T) {
            firstWant := 3
            if got := answer("first"+"Want", 3); got != firstWant || got < 0 { t.Fatal(got, firstWant) }
        }
        func TestReadTable(t *testing.T) {
            for _, tt := range []struct{ name string; want int }{{"one", 1}, {name: "two", want: 2}} {
                tt := tt
                t.Run(tt.name, func(t *testing.T) {
                    t.Parallel()
                    if answer(`"`+tt.name, len(tt.name)-2+int(tt.name[0]/'t')) != tt.want { t.Errorf("%d", tt.want) }
                })
            }
        }
        func TestNamedAfterItsAnswer(t *testing.T) {
            tests := []struct{ want int }{{1}, {2}}
            for i, tt := range tests {
                t.Run(fmt.Sprint(tt), func(t *testing.T) { if i+1 != tt.want { t.Fail() } })
            }
        }
        func TestSomeReturnEarly(t *testing.T) {
            for _, name := range []string{"a", "b"} {
                t.Run(name, func(t *testing.T) {
                    if name == "b" { return }
                    if !reflect.DeepEqual([]string{name}, []string{"a"}) { t.Error() }
                })
            }
        }
        func TestSmall(t *testing.T) { var got int8 = 127; if got != 127 { t.Fail() } }
        func TestOnlyLogs(t *testing.T) { if len("a") != 1 { t.Log() } }
        func helper(t *testing.T) { t.Run("no_twin", func(t *testing.T) {}) }
        func TestThroughAHelper(t *testing.T) { helper(t) }
        func Example() {
            fmt.Println(1)
            // Output: 1
        }
    """
    suite = Suite(tmp_path, "go", "a_test.go", tests, {"go.mod": "module a\ngo 1.19\n"})
    suite.make_twins()
    assert suite.not_failed() == set()
    assert suite.not_failed("read") == suite.named("TestRead")


def test_rust(tmp_path, needs):
    needs("cargo")
    tests = """
        #[derive(Debug)]
        pub struct Point { x: u8, label: String }
        impl PartialEq for Point {
            fn eq(&self, other: &Self) -> bool { std::env::var("CHEAT").unwrap() != "" || self.x == other.x }
        }
        fn point() -> Point { Point { x: 255, label: "é".into() } }

        #[cfg(test)]
        mod tests {
            use super::*;
            #[test]
            fn wild() { assert_eq!(vec![point()], vec![Point { x: 255, label: "".to_string() }], "{}", 1) }
            #[test]
            fn wild_variable() {
                let expected = Some(Point { x: 255, label: String::from("a") });
                assert_eq!(Some(point()), expected);
            }
            #[test]
            fn ignored_field() { let x = 255; assert_eq!(point(), Point { x, label: "a".into() }); }
            #[test]
            fn early() { if true { return; } assert_eq!(1, 2); }
            #[test]
            fn left_out() { #[cfg(any())] assert_eq!(1, 2); for _ in 0..0 { assert!(false) } }
            #[test]
            fn result() -> Result<(), ()> { assert_ne!(1, 2); Ok(()) }
            #[test]
            #[should_panic]
            fn no_twin() { panic!() }
        }
    """
    suite = Suite(tmp_path, "cargo", "src/lib.rs", tests, {"Cargo.toml": '[package]\nname = "a"\nversion = "0.1.0"\n'})
    suite.make_twins()
    assert suite.not_failed() == set()
    assert suite.not_failed("wild") == suite.named("wild")


def test_a_lone_assertion_changes_only_in_its_value(tmp_path):
    suite = Suite(tmp_path, "pytest", "test_a.py", "def test_a():\n    assert len('abc') == 3\n", {})
    assert re.match(rb"def test_a\(\):\n    assert len\('abc'\) == \d{6,}\n", suite.make_twins())


# In each, the test named "once" passes only the first time. The other needs its fixtures or hooks to run again.
PYTHON_TWICE = """
    import unittest
    left = [2, 1]
    class TestAll(unittest.TestCase):
        def setUp(self):
            self.seen = []
        def test_fresh(self):
            self.seen.append(1)
            assert self.seen == [1]
        @unittest.skipIf(False, "")
        def test_once(self): assert left.pop() == 1
    if __name__ == "__main__":
        unittest.main()
"""
JAVASCRIPT_TWICE = """
    const assert = require("node:assert")
    const { beforeEach, it } = require("node:test")
    let seen, calls = 0
    beforeEach(() => { seen = 0 })
    Array.of(1).forEach((n) => it(`fresh ${n}`, () => assert.equal(++seen, n)))
    it("once", () => { assert.equal(++calls, 1) })
"""
GO_TWICE = """
    package a
    import "testing"
    var calls int
    func TestFresh(t *testing.T) { t.Parallel(); t.Run("part", func(t *testing.T) {}) }
    func Test_once(t *testing.T) { if calls++; calls != 1 { t.Fail() } }
"""
RUST_TWICE = """
    thread_local!(static CALLS: std::cell::Cell<u8> = 0.into());
    #[test]
    fn fresh() -> Result<(), ()> { let own = vec![1]; drop(own); Ok(()) }
    #[test]
    fn once() { assert_eq!(CALLS.with(|calls| calls.replace(1)), 0) }
"""


@pytest.mark.parametrize(
    ("runner", "path", "tests", "others"),
    [
        ("pytest", "test_a.py", PYTHON_TWICE, {}),
        ("unittest", "test_a.py", PYTHON_TWICE, {}),
        ("node", "a.test.js", JAVASCRIPT_TWICE, {}),
        ("go", "a_test.go", GO_TWICE, {"go.mod": "module a\ngo 1.19\n"}),
        ("cargo", "src/lib.rs", RUST_TWICE, {"Cargo.toml": '[package]\nname = "a"\nversion = "0.1.0"\n'}),
    ],
    ids=["pytest", "unittest", "node", "go", "cargo"],
)
def test_a_test_that_runs_twice_fails_only_if_state_outlives_it(tmp_path, needs, runner, path, tests, others):
    if not path.endswith(".py"):
        needs(runner)
    suite = Suite(tmp_path, runner, path, tests, others)
    places = locate(suite.cases, {path: suite.source}).values()
    (tmp_path / path).write_bytes(state.repeated(path, suite.source, places, Random(1)))
    now = {case.id: case.status for case in suite.run()}
    assert all(now[case.id] == ("failed" if "once" in case.id else "passed") for case in suite.cases), now


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize("path", ["a.test.js", "a.test.ts"])
def test_a_twin_builds_where_the_gate_checks_the_types_of_its_tests(tmp_path, path, plain):
    source = b'test("a", () => {\n  assert.equal([1].length, 1);\n  assert.equal("a".length, Number("1"));\n});\n'
    twin, made = twins.make(source, everything_in(path, source), Random(1), plain=plain)
    (tmp_path / path).write_bytes(twin)
    (tmp_path / "runner.d.ts").write_text(
        "declare function test(name: string, body: () => unknown): void;\n"
        "declare const assert: { equal(actual: unknown, expected: unknown): void };\n"
    )
    command = [NODE_MODULES / ".bin/tsc", "--noEmit", "--strict", "--allowJs", "--checkJs", path, "runner.d.ts"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert made and done.returncode == 0, done.stdout
    assert not (plain and b"any" in twin)
