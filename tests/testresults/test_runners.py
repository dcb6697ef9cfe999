"""Each format, on what the real runner writes from a gate that is no more than one line."""

import os
import shutil

import pytest

from gaterunner.policy.model import Request
from gaterunner.testresults import rerun
from harness import REPOSITORY

NODE_MODULES = REPOSITORY / "tests/tools/node_modules"


class Suite:
    def __init__(self, box, report, script, files, runner=None, top="", allow="'.*'"):
        for name, text in files.items():
            box.write(name, text)
        box.write("gates/tests.sh", script + "\n")
        gate = f'script = "gates/tests.sh"\nreport = "{report}"\nallow_args = [{allow}]'
        box.policy(f'mode = "scratch"\n{top}\n[limits]\ntimeout_s = 170\n[gates.tests]\n{gate}\n')
        self.box, self.runner = box, runner

    def run(self, argv=()):
        with self.box.session(runner=self.runner, standby=False) as session:
            outcome = session.run(Request(gate="tests", argv=argv))
            self.policy = session.policy
        self.result = outcome.result
        assert self.result.tests, self.result
        self.cases = {case.id: case for case in outcome.cases or ()}
        self.failures = {failure.id: failure for failure in self.result.tests.failures}
        return {id: case.status for id, case in self.cases.items()}

    def ran(self, argv):
        assert argv
        return {id: status for id, status in self.run(argv).items() if status != "skipped"}

    def rerun(self, *ids):
        return rerun.argv(self.policy, self.policy.gates["tests"], [self.cases[id] for id in ids])

    def counts(self):
        return self.result.tests.passed, self.result.tests.failed, self.result.tests.skipped

    def place(self, id):
        return self.failures[id].file, self.failures[id].line

    def suite_errors(self):
        return [id for id, case in self.cases.items() if case.is_suite_error]


PYTEST = 'pytest -q --continue-on-collection-errors --junitxml="$GATERUNNER_REPORT" "$@"'
PYTEST_FILES = {
    "my tests/v1.2/test_é.py": """\
        import os, pytest
        def divide(a, b):
            return a / b
        def test_ok(): pass
        class TestOuter:
            class TestInner:
                @pytest.mark.parametrize("word", ["a.b", "c::d [e]"])
                def test_word(self, word):
                    assert word == "a.b"
        @pytest.mark.skip
        def test_skip(): pass
        @pytest.mark.xfail
        def test_xfail(): assert 0
        @pytest.fixture
        def spoiled():
            yield
            raise OSError("in teardown")
        def test_twice(spoiled): assert 0
        @pytest.mark.parametrize("path", [os.path.abspath("é.txt")])
        def test_path(path): pass
        """,
    "test_broken.py": "\nimport absent\n",
}


def test_pytest(box, runner):
    suite, file = Suite(box, "junit", PYTEST, PYTEST_FILES, runner), "my tests/v1.2/test_é.py"
    word = f"{file}::TestOuter::TestInner::test_word"
    assert suite.run() == {
        "test_broken.py": "failed",
        f"{file}::test_ok": "passed",
        f"{word}[a.b]": "passed",
        f"{word}[c::d [e]]": "failed",
        f"{file}::test_skip": "skipped",
        f"{file}::test_xfail": "xfailed",
        f"{file}::test_twice": "failed",
        f"{file}::test_path[\\xe9.txt]": "passed",
    }
    assert (suite.result.status, suite.result.code, suite.counts()) == ("failed", None, (3, 3, 2))
    assert (suite.suite_errors(), suite.place("test_broken.py")) == (["test_broken.py"], ("test_broken.py", 2))
    assert "No module named 'absent'" in suite.failures["test_broken.py"].message
    failure, case = suite.failures[f"{word}[c::d [e]]"], suite.cases[f"{word}[a.b]"]
    assert (failure.file, failure.line) == (file, 9)
    assert "'c::d [e]' == 'a.b'" in failure.message
    assert (case.file, case.names) == (file, ("TestOuter", "TestInner", "test_word"))
    assert suite.ran(failure.argv) == {failure.id: "failed"}


def test_pytest_in_a_folder_of_its_own_and_with_its_tests_named(box):
    files = {"api/tests/test_a.py": "def test_one(): assert 0\ndef test_two(): assert 0\n"}
    suite = Suite(box, "junit", 'cd api\npytest tests --junitxml="$GATERUNNER_REPORT" "$@"', files)
    suite.run()
    assert suite.place("tests/test_a.py::test_two") == ("api/tests/test_a.py", 2)
    assert suite.ran(suite.failures["tests/test_a.py::test_two"].argv) == {"tests/test_a.py::test_two": "failed"}


@pytest.mark.parametrize(("status", "code"), [(0, "NO_TESTS"), (3, None)])
def test_pytest_that_exits_in_a_test(box, status, code):
    suite = Suite(box, "junit", PYTEST, {"test_a.py": f"import os\ndef test_a(): os._exit({status})\n"})
    assert (suite.run(), suite.result.status, suite.result.code) == ({}, "failed", code)


NODE = 'node --test --test-reporter=junit --test-reporter-destination="$GATERUNNER_REPORT" "$@"'
NODE_HEAD = "const {test, describe, it} = require('node:test'); const assert = require('assert');\n"
NODE_FILES = {
    "test/a.test.js": NODE_HEAD
    + """test('same', () => {});
        describe('sums', () => {
          it('adds "1 + 1" (twice)', () => {
            assert.strictEqual(1 + 1, 3);
          });
          it('adds', () => {});
          it.skip('later', () => {});
          it.todo('some day', () => { throw Error('not yet') });
        });
        test('parent', async t => { await t.test('child', () => {}); assert.fail() });
        describe('empty', () => {});""",
    "test/b.test.js": NODE_HEAD + "throw Error('at load');",
    "test/c.test.js": NODE_HEAD + "test('same', () => assert.fail('\\x1b[31mred\\0'));",
}


def test_node(box, runner, needs):
    needs("node")
    suite, twice = Suite(box, "junit", NODE, NODE_FILES, runner), 'sums > adds "1 + 1" (twice)'
    assert suite.run() == {
        "same": "passed",
        twice: "failed",
        "sums > adds": "passed",
        "sums > later": "skipped",
        "sums > some day": "xfailed",
        "parent > child": "passed",
        "parent": "failed",
        "test/b.test.js": "failed",
        "same #2": "failed",
    }
    assert suite.suite_errors() == ["test/b.test.js"]
    assert [suite.cases[id].file for id in ("same", "same #2")] == ["test/a.test.js", "test/c.test.js"]
    assert (suite.place(twice), suite.failures["same #2"].message) == (("test/a.test.js", 5), "red\\x00")
    assert suite.failures[twice].message == "Expected values to be strictly equal:\n2 !== 3"
    alone, several = suite.failures[twice].argv, suite.rerun("same #2", "parent > child")
    assert suite.ran(alone) == {twice: "failed"}
    assert suite.ran(several).items() >= {"same #2": "failed", "parent > child": "passed"}.items()


def test_node_that_exits_before_its_tests_has_run_none(box, needs):
    needs("node")
    suite = Suite(box, "junit", NODE, {"a.test.js": NODE_HEAD + "process.exit(0); test('a', () => assert.fail());"})
    assert (suite.run(), suite.result.exit_code, suite.result.code) == ({}, 0, "NO_TESTS")


GO_FILES = {
    "go.mod": "module example.com/m\ngo 1.19\n",
    "calc/calc_test.go": """\
        package calc
        import ("fmt"; "testing")
        func TestOk(t *testing.T) { fmt.Print("no newline") }
        func TestSub(t *testing.T) {
            t.Run("a b", func(t *testing.T) {
                t.Log("before")
                t.Errorf("got %d", 1)
                t.Log("after")
            })
            t.Run("a b c", func(t *testing.T) {})
        }
        func TestSkip(t *testing.T) { t.Skip() }
        func TestPanic(t *testing.T) { panic("oh") }
        """,
    "bad/bad_test.go": 'package bad\nimport "testing"\nfunc TestX(t *testing.T) { absent() }\n',
    "quit/quit_test.go": 'package quit\nimport ("os"; "testing")\nfunc TestQuit(t *testing.T) { os.Exit(3) }\n',
}


def test_go(box, needs):
    needs("go")
    cache = box.outside / "go-cache"
    cache.mkdir()
    script = f'GOCACHE={cache} go test -vet=off -json ./... "$@" > "$GATERUNNER_REPORT"'
    suite, calc = Suite(box, "go", script, GO_FILES, top=f'write = ["{cache}"]'), "example.com/m/calc."
    assert suite.run() == {
        calc + "TestOk": "passed",
        calc + "TestSub/a_b": "failed",
        calc + "TestSub/a_b_c": "passed",
        calc + "TestSub": "failed",
        calc + "TestSkip": "skipped",
        calc + "TestPanic": "failed",
        "example.com/m/bad": "failed",
        "example.com/m/quit.TestQuit": "failed",
    }
    assert (suite.suite_errors(), suite.place("example.com/m/bad")) == (["example.com/m/bad"], ("bad/bad_test.go", 3))
    assert (suite.place(calc + "TestSub/a_b"), suite.place(calc + "TestPanic")[1]) == (("calc/calc_test.go", 7), 13)
    assert "got 1" in suite.failures[calc + "TestSub/a_b"].message
    assert suite.cases[calc + "TestOk"].file == "calc/calc_test.go"
    shutil.rmtree(box.workspace / "bad")
    assert suite.ran(suite.failures[calc + "TestSub/a_b"].argv).keys() == {calc + "TestSub/a_b", calc + "TestSub"}


UNITTEST_FILES = {
    "tests/__init__.py": "",
    "tests/test_a.py": '''\
        import unittest
        class A(unittest.TestCase):
            def test_ok(self):
                """With a docstring."""
                print("noise (here)", flush=True)
            def test_bad(self):
                self.assertEqual(1, 2)
            def test_bad_too(self):
                for number in range(3):
                    with self.subTest(number=number):
                        self.assertEqual(number, 0)
            @unittest.skip("later")
            def test_skip(self): pass
            @unittest.expectedFailure
            def test_xfail(self): self.fail()
        class B(unittest.TestCase):
            @classmethod
            def setUpClass(cls): raise OSError("no set-up")
            def test_never(self): pass
        ''',
    "tests/test_broken.py": "import absent\n",
}


@pytest.mark.parametrize(("start", "prefix"), [("", "tests."), ("discover -s tests", "")])
def test_unittest(box, start, prefix):
    script = f'python3 -m unittest {start} -v "$@" 2>&1 | tee "$GATERUNNER_REPORT"'
    suite, a = Suite(box, "unittest", script, UNITTEST_FILES), prefix + "test_a.A."
    assert suite.run() == {
        a + "test_ok": "passed",
        a + "test_bad": "failed",
        a + "test_bad_too": "failed",
        a + "test_skip": "skipped",
        a + "test_xfail": "xfailed",
        prefix + "test_a.B": "failed",
        prefix + "test_broken": "failed",
    }
    assert (suite.result.exit_code, suite.result.code) == (0, "TESTS_FAILED")  # the status is tee's
    assert sorted(suite.suite_errors()) == [prefix + "test_a.B", prefix + "test_broken"]
    failure = suite.failures[a + "test_bad"]
    assert (failure.file, failure.line, failure.message) == ("tests/test_a.py", 7, "AssertionError: 1 != 2")
    assert (suite.cases[a + "test_ok"].file, suite.cases[a + "test_ok"].names) == ("tests/test_a.py", ("A", "test_ok"))
    (box.workspace / "tests/test_broken.py").unlink()
    assert suite.ran(failure.argv) == {failure.id: "failed"}


def test_unittest_without_names_still_counts(box):
    suite = Suite(box, "unittest", 'python3 -m unittest 2> "$GATERUNNER_REPORT"', UNITTEST_FILES)
    assert (suite.run(), suite.counts()) == ({}, (1, 4, 2))
    assert suite.place("tests.test_a.A.test_bad") == ("tests/test_a.py", 7)
    assert suite.failures["tests.test_a.A.test_bad"].argv is None  # the script passes no arguments on


def test_unittest_that_exits_in_a_test(box):
    source = "import os, unittest\nclass A(unittest.TestCase):\n def test_a(_): pass\n def test_b(_): os._exit(0)\n"
    suite = Suite(box, "unittest", 'python3 -m unittest -v 2> "$GATERUNNER_REPORT"', {"test_a.py": source})
    assert suite.run() == {"test_a.A.test_a": "passed", "test_a.A.test_b": "failed"}
    assert suite.result.code == "TESTS_FAILED"


JEST_FILES = {
    "package.json": "{}",
    "src/a.test.js": """\
        describe('sums', () => {
          test('adds (1 + 1)', () => {
            expect(1 + 1).toBe(3);
          });
          test('adds', () => {});
          test.skip('later', () => {});
        });
        """,
    "src/b.test.js": "\nthrow Error('at load');\n",
}


@pytest.mark.parametrize(
    ("report", "command"),
    [
        ("jest", 'jest -i --json --outputFile="$GATERUNNER_REPORT"'),
        ("junit", 'vitest run --globals --reporter=junit --outputFile.junit="$GATERUNNER_REPORT"'),
    ],
    ids=["jest", "vitest"],
)
def test_jest_and_vitest(box, needs, report, command):
    needs(NODE_MODULES.is_dir(), "tests/tools/node_modules")
    tools = os.path.realpath(NODE_MODULES)
    suite = Suite(box, report, f'{tools}/.bin/{command} "$@"', JEST_FILES, top=f'read = ["{tools}"]')
    bad = "src/a.test.js > sums > adds (1 + 1)"
    assert suite.run() == {
        bad: "failed",
        "src/a.test.js > sums > adds": "passed",
        "src/a.test.js > sums > later": "skipped",
        "src/b.test.js": "failed",
    }
    assert (suite.suite_errors(), suite.place("src/b.test.js")) == (["src/b.test.js"], ("src/b.test.js", 2))
    assert "at load" in suite.failures["src/b.test.js"].message
    assert (suite.place(bad), suite.cases[bad].names) == (("src/a.test.js", 3), ("sums", "adds (1 + 1)"))
    assert "Object.is equality" in suite.failures[bad].message
    assert suite.ran(suite.failures[bad].argv) == {bad: "failed"}


CARGO_FILES = {
    "Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n',
    "src/lib.rs": """\
        /// ```
        /// assert_eq!(calc::one(), 1);
        /// ```
        pub fn one() -> u8 { 1 }
        #[cfg(test)]
        mod tests {
            #[test] fn adds() {
                println!("test forged ... ok");
                assert_eq!(1 + 1, 3);
            }
            #[test] fn adds_more() {}
            #[test] #[should_panic] fn panics() { panic!() }
            #[test] #[ignore = "later"] fn later() {}
        }
        """,
    "tests/crash.rs": "#[test] fn aborts() { std::process::abort() }\n",
}


def test_cargo(box, needs):
    needs("cargo")
    script = 'RUST_TEST_THREADS=1 cargo test --no-fail-fast "$@" | tee "$GATERUNNER_REPORT"'
    suite = Suite(box, "cargo", script, CARGO_FILES)
    assert suite.run() == {
        "tests::adds": "failed",
        "tests::adds_more": "passed",
        "tests::panics": "passed",
        "tests::later": "skipped",
        "aborts": "failed",
        "src/lib.rs - one": "passed",
    }
    assert (suite.result.code, suite.place("tests::adds")) == ("TESTS_FAILED", ("src/lib.rs", 9))
    assert "left == right" in suite.failures["tests::adds"].message
    assert [suite.cases[id].file for id in ("tests::adds_more", "aborts")] == ["src/lib.rs", "tests/crash.rs"]
    assert suite.ran(suite.failures["tests::adds"].argv) == {"tests::adds": "failed"}
    box.write("src/lib.rs", "\npub fn one() -> u8 { absent }\n")
    assert (suite.run(), suite.place("(the build)")) == ({"(the build)": "failed"}, ("src/lib.rs", 2))


CMAKE = """\
    cmake_minimum_required(VERSION 3.21)
    project(calc NONE)
    enable_testing()
    add_test(NAME adds.more COMMAND true)
    add_test(NAME adds COMMAND sh -c "echo ${CMAKE_SOURCE_DIR}/calc.c:4: wrong sum; exit 1")
    add_test(NAME crashes COMMAND sh -c "kill -SEGV $$")
    add_test(NAME missing COMMAND ./absent)
    add_test(NAME skips COMMAND sh -c "exit 77")
    add_test(NAME disabled COMMAND true)
    set_tests_properties(skips PROPERTIES SKIP_RETURN_CODE 77)
    set_tests_properties(disabled PROPERTIES DISABLED TRUE)
    """


def test_ctest(box, needs):
    needs("ctest")
    script = 'cmake -B build && ctest --test-dir build --output-junit "$GATERUNNER_REPORT" "$@"'
    suite = Suite(box, "junit", script, {"CMakeLists.txt": CMAKE, "calc.c": ""})
    assert suite.run() == {
        "adds.more": "passed",
        "adds": "failed",
        "crashes": "failed",
        "missing": "failed",
        "skips": "skipped",
        "disabled": "skipped",
    }
    assert (suite.place("adds"), suite.failures["adds"].message) == (("calc.c", 4), "calc.c:4: wrong sum")
    assert suite.ran(suite.failures["adds"].argv) == {"adds": "failed"}


MAVEN_REPOSITORY = "/usr/share/maven-repo"
POM = """\
    <project>
      <modelVersion>4.0.0</modelVersion>
      <groupId>org.example</groupId><artifactId>calc</artifactId><version>1</version>
      <properties>
        <maven.compiler.source>8</maven.compiler.source><maven.compiler.target>8</maven.compiler.target>
      </properties>
      <dependencies>
        <dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version></dependency>
      </dependencies>
      <build><plugins>{}</plugins></build>
    </project>
    """
MAVEN_FILES = {
    "src/test/java/org/example/CalcTest.java": """\
        package org.example;
        import org.junit.*;
        public class CalcTest {
            @Test public void adds() {
                Assert.assertEquals(3, 1 + 1);
            }
            @Test public void addsMore() {}
            @Test @Ignore public void later() {}
        }
        """,
    "src/test/java/org/example/BrokenTest.java": """\
        package org.example;
        import org.junit.*;
        public class BrokenTest {
            @BeforeClass public static void setUp() { throw new IllegalStateException("no set-up"); }
            @Test public void never() {}
        }
        """,
}


def test_maven(box, needs):
    needs("mvn")
    plugins = ""
    for name in ("maven-compiler-plugin", "maven-surefire-plugin"):
        folder = f"{MAVEN_REPOSITORY}/org/apache/maven/plugins/{name}"
        needs(os.path.isdir(folder), f"Debian's {name}")
        newest = max(os.listdir(folder), key=lambda version: [int(part) for part in version.split(".")])
        plugins += f"<plugin><artifactId>{name}</artifactId><version>{newest}</version></plugin>"
    script = (
        f'mvn -o -B -q -Dmaven.repo.local={MAVEN_REPOSITORY} -DforkCount=0 compiler:testCompile surefire:test "$@"\n'
        'cat target/surefire-reports/TEST-*.xml > "$GATERUNNER_REPORT"'
    )
    suite, calc = Suite(box, "junit", script, MAVEN_FILES | {"pom.xml": POM.format(plugins)}), "org.example.CalcTest#"
    assert suite.run() == {
        calc + "adds": "failed",
        calc + "addsMore": "passed",
        calc + "later": "skipped",
        "org.example.BrokenTest": "failed",
    }, suite.result.stdout.text + suite.result.stderr.text
    assert (suite.suite_errors(), suite.result.code) == (["org.example.BrokenTest"], "TESTS_FAILED")
    assert suite.place(calc + "adds") == ("src/test/java/org/example/CalcTest.java", 5)
    assert suite.failures[calc + "adds"].message == "expected:<3> but was:<2>"
    assert suite.ran(suite.failures[calc + "adds"].argv) == {calc + "adds": "failed"}


SUBTESTS = """\
    import unittest, pytest
    def leave(): raise unittest.SkipTest("by the code")
    class A(unittest.TestCase):
        def test_part(self):
            for number in range(3):
                with self.subTest(number=number):
                    if number == 1:
                        self.skipTest("not here")
        def test_whole(self):
            self.skipTest("not at all")
            with self.subTest():
                self.skipTest("not here")
        def test_left(self):
            with self.subTest():
                leave()
    def test_fixture(subtests):
        for number in range(2):
            with subtests.test(number=number):
                pytest.skip("neither")
    """


def test_pytest_tells_a_skipped_subtest_from_a_skipped_test(box):
    suite = Suite(box, "junit", PYTEST, {"test_a.py": SUBTESTS})
    suite.run()
    assert {case.names[-1]: (case.status, case.skipped_parts) for case in suite.cases.values()} == {
        "test_part": ("passed", 1),
        "test_whole": ("skipped", 0),
        "test_left": ("skipped", 0),
        "test_fixture": ("passed", 2),
    }


MADE_FILES = {
    "calc.py": '''\
        """
        >>> 1
        1
        """
        def one():
            """
            >>> one()
            2
            """
            return 1
        ''',
    "my guide.txt": ">>> 1\n1\n",
    "test_a.py": """\
        import doctest, unittest, calc
        def cases_for(number):
            class Made(unittest.TestCase):
                def test_one(self):
                    "Is it one (or not)"
                    self.assertEqual(number, 1)
            return Made
        A, B, C = cases_for(1), cases_for(2), cases_for(1)
        D = type("Odd name", (unittest.TestCase,), {"test_1.5 (x)": lambda self: self.fail()})
        def load_tests(loader, tests, pattern):
            tests.addTests([doctest.DocTestSuite(calc), doctest.DocFileSuite("my guide.txt")])
            return tests
        """,
}


def test_unittest_follows_generated_classes_and_doctests(box):
    suite = Suite(box, "unittest", 'python3 -m unittest -v "$@" 2> "$GATERUNNER_REPORT"', MADE_FILES)
    made = "test_a.cases_for.<locals>.Made.test_one"
    assert suite.run() == {
        made: "passed",
        made + " #2": "failed",
        made + " #3": "passed",
        "test_a.Odd name.test_1.5 (x)": "failed",
        "calc": "passed",
        "calc.one": "failed",
        "my guide.txt": "passed",
    }
    assert (suite.cases[made].file, suite.cases[made].names) == ("test_a.py", ("Made", "test_one"))
    assert (suite.place(made + " #2"), suite.place("calc.one")) == (("test_a.py", 6), ("calc.py", 7))
    assert (suite.cases["calc.one"].file, "Expected:" in suite.failures["calc.one"].message) == ("calc.py", True)
    again = suite.ran(suite.failures[made + " #2"].argv)
    assert again[made + " #2"] == "failed" and "test_a.Odd name.test_1.5 (x)" not in again
