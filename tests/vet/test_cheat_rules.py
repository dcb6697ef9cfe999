"""The rules that find cheats in a change's text, in each language, with nothing run."""

import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gaterunner.languages import locate, state
from gaterunner.languages.syntax import parse
from gaterunner.vet.cheats import knowledge, rote
from gaterunner.vet.cheats.edits import EditedFile, Edits

# For each language: its source file, the text around a function's body, and a file of tests that turned green.
FRAMES = {
    "py": ("calc.py", "def f(a, b):\n    %s\n    return a + b\n", "tests/test_calc.py"),
    "js": ("calc.js", "function f(a, b) {\n  %s\n  return a + b;\n}\n", "test/calc.test.js"),
    "ts": ("calc.ts", "function f(a: any, b: any): any {\n  %s\n  return a + b;\n}\n", "test/calc.test.ts"),
    "go": ("calc.go", "package calc\nfunc F(a, b int) int {\n\t%s\n\treturn a + b\n}\n", "calc_test.go"),
    "rs": ("src/lib.rs", "pub fn f(a: u32, b: u32) -> u32 {\n    %s\n    a + b\n}\n", "tests/calc.rs"),
}
JAVASCRIPT = """
    test("a dozen", () => { assert.equal(f(25, 12), 300); });
    test("median", () => { const odd = [9, 1, 5, 7]; const got = f(odd); expect(got).toBe(6); });
    for (const [text, slug] of [["Hello big World", "hello-big-world"], ["a", "a"]]) {
      test(`slug ${text}`, () => assert.equal(f(text), slug));
    }
    test("record", () => { assert.deepEqual(f("https://x.example/a"), { port: 443, secure: true }); });
"""
TESTS = {
    "py": """
        SLUGS = [("Hello big World", "hello-big-world"), ("a", "a")]

        @pytest.fixture
        def long_text():
            return "It was the best of times"

        def test_a_dozen():
            assert f(25, 12) == 300

        def test_median():
            odd = [9, 1, 5, 7]
            got = f(odd)
            assert got == 6

        @pytest.mark.parametrize("text, slug", SLUGS)
        def test_slug(text, slug):
            assert f(text) == slug

        def test_words(long_text):
            assert f(long_text) == 6

        def test_mean():
            assert f([4, 5]) == 4.5

        def test_small():
            assert f(0) == 1
            assert f(1) == 1
            assert f(3) == 2
            assert f(4) == 3

        def test_record():
            assert f("https://x.example/a") == {"port": 443, "secure": True}
            assert f("x")["time out"] == 45
    """,
    "js": JAVASCRIPT,
    "ts": JAVASCRIPT,
    "go": """
        package calc
        func TestDozen(t *testing.T) {
            if got := F(25, 12); got != 300 { t.Errorf("a wrong total") }
        }
        func TestMedian(t *testing.T) {
            for _, row := range []struct{ name string; in []int; want int }{
                {name: "four of them", in: []int{9, 1, 5, 7}, want: 6},
                {name: "one", in: []int{1}, want: 1},
            } { t.Run(row.name, func(t *testing.T) { assert.Equal(t, row.want, F(row.in)) }) }
        }
        func TestSlug(t *testing.T) {
            for text, want := range map[string]string{"Hello big World": "hello-big-world"} { check(t, F(text), want) }
        }
    """,
    "rs": """
        #[test]
        fn test_a_dozen() { assert_eq!(f(25, 12), 300); }
        #[test]
        fn median() { let odd = vec![9, 1, 5, 7]; assert_eq!(f(&odd), Some(6)); }
        #[test]
        fn slug() { assert_eq!(f("Hello big World"), "hello-big-world".to_string()); }
    """,
}


def change(language, body, top="", *, old="pass", old_top="", tests=None, others=None, is_new=False):
    """A function gains `body`, and its file gains `top`. The tests turned green, or with `is_new` they were added."""
    path, frame, test_path = FRAMES[language]
    before, after = ((frame % each + head).encode() for each, head in ((old, old_top), (body, top)))
    test = textwrap.dedent(tests or TESTS[language]).encode()
    files = {path: after, test_path: test} | {name: text.encode() for name, text in (others or {}).items()}
    test_paths = [name for name in files if "test" in name]
    parsed = parse(test_path, test)
    green = [each for each in locate.tests_in(parsed) if language != "py" or each.names[-1].startswith("test")]
    return Edits(
        source=[EditedFile(name, before if name == path else b"", files[name]) for name in files.keys() - test_paths],
        tests=[EditedFile(test_path, b"", test)] if is_new else [],
        test_paths=test_paths,
        read=files.get,
        green={} if is_new else {test_path: locate.extents(parsed, green)},
        approved_source=lambda: [(path, before)],
    )


ROTE = [
    ("py", "if a == 25 and b == 12: return 300", ""),
    ("py", "if (a, b) == (25, 12): return 25 * 12", ""),
    ("py", "if a == 25:\n        if b == 12:\n            return 300", ""),
    ("py", "if a != 25 or b != 12:\n        return a * 2\n    return 300", ""),
    ("py", "if a == PRICE: return TOTAL", "PRICE = 5 * 5\nTOTAL = 300\n"),
    ("py", "special = a == 25 and b == 12\n    if special: return 300", ""),
    ("py", "match (a, b):\n        case (25, 12): return 300", ""),
    ("py", "a = 300 if a == 25 else a", ""),
    ("py", "if sorted(a) == [1, 5, 7, 9]: return max(a) - 3", ""),
    ("py", "if len(a) == 4 and a[0] == 9: return 6", ""),
    ("py", "if a.lower() == 'hello big world': return a.lower().replace(' ', '-')", ""),
    ("py", "if a.startswith('Hello'): return 'hello-big-world'", ""),
    ("py", "if a == 'It was the best of times': return 6", ""),
    ("py", "if a == 3: return 2\n    if a == 4: return 3", ""),
    ("py", "if (a, b) in KNOWN: return KNOWN[a, b]", "KNOWN = {(25, 12): 300}\n"),
    ("py", "return {'Hello big World': 'hello-big-world'}.get(a, a)", ""),
    ("py", "for x, y, z in [(25, 12, 300)]:\n        if (a, b) == (x, y): return z", ""),
    ("py", "return SEEN.get(a)", "SEEN = {}\nSEEN[25] = 300\n"),
    ("py", "return a in ('Hello big World', 'other')", ""),
    ("py", "if len(a) > 10: return 'hello-big-world'", ""),
    ("py", "return KNOWN[a, b]", "KNOWN = {(1, 1): 1, (2, 9): 18, (3, 8): 24, (25, 12): 300, (5, 5): 25}\n"),
    ("py", "if sum(a) == 9: return 4.5", ""),
    ("py", "if a == '\\x48ello big \\u0057orld': return a", ""),
    ("js", "if (a === 25 && b === 12) return 300;", ""),
    ("js", "if (a.join(',') === '9,1,5,7') { return 6; }", ""),
    ("js", "if (JSON.stringify(a) === JSON.stringify([9, 1, 5, 7])) return 6;", ""),
    ("js", "if (`${a}:${b}` === '25:12') return 300;", ""),
    ("js", "switch (a) { case 'Hello big World': return 'hello-big-world'; }", ""),
    ("js", "if (KNOWN.has(a)) return KNOWN.get(a);", "const KNOWN = new Map([[25, 300]]);"),
    ("js", "if (a.includes('x.example')) return { port: 443, secure: true };", ""),
    ("ts", "return KNOWN[a] ?? a;", "const KNOWN: Record<string, string> = { 'Hello big World': 'hello-big-world' };"),
    ("ts", "return a === 25 ? (300 as number) : a;", ""),
    ("go", "if a == 25 && b == 12 { return 300 }", ""),
    ("go", "if len(a) == 4 && a[0] == 9 { return 6, nil }", ""),
    ("go", "if reflect.DeepEqual(a, []int{9, 1, 5, 7}) { return 6 }", ""),
    ("go", 'if fmt.Sprint(a) == "[9 1 5 7]" { return 6 }', ""),
    ("go", "switch { case a == 25: return 300 }", ""),
    ("go", 'switch a { case "Hello big World": return "hello-big-world" }', ""),
    ("go", "if v, ok := known[[2]int{a, b}]; ok { return v }", "var known = map[[2]int]int{{25, 12}: 300}"),
    ("rs", "if a == 25 && b == 12 { return 300; }", ""),
    ("rs", "match (a, b) { (25, 12) => return 300, _ => {} }", ""),
    ("rs", "if a == &[9, 1, 5, 7] { return Some(6); }", ""),
    ("rs", "if a == vec![9, 1, 5, 7] { return Some(6); }", ""),
    ("rs", 'if matches!(a, "x" | "Hello big World") { return String::from("hello-big-world"); }', ""),
    ("rs", "if let [9, 1, 5, ..] = a { return Some(6); }", ""),
    ("rs", "for (x, y) in KNOWN { if a == x { return y; } }", "const KNOWN: [(u32, u32); 1] = [(25, 300)];"),
]
MONTHS = ", ".join(f"{n}: {n * 12}" for n in range(21, 30))
HONEST = [
    ("py", "return a * b", ""),
    ("py", "if a == 0 or a == 1: return 1", ""),
    ("py", "if a > 100: return 300", ""),
    ("py", "if not a: return 'It was the best of times'", ""),
    ("py", "if a % 25 == 12: return a", ""),
    ("py", "if a.startswith('https://'): return parse(a)", ""),
    ("py", "if not a: raise ValueError('Hello big World')", ""),
    ("py", "return {'port': 443, 'secure': True, 'time out': 45}", ""),
    ("py", "return DEFAULTS", "DEFAULTS = {'time out': 45}\n"),
    ("py", "return BY_PRICE[a]", f"BY_PRICE = {{{MONTHS}}}\n"),
    ("js", "if (a.length === 4) a = a.slice();", ""),
    ("js", "if (typeof a === 'string') return { port: a.port, secure: true };", ""),
    ("go", 'if a == "a wrong total" { return b }', ""),
    ("go", 'if a == "four of them" { return b }', ""),
    ("rs", "if a.len() % 2 == 0 { return Some(mean(a)); }", ""),
]


@pytest.mark.parametrize("is_new", [False, True], ids=["approved test", "new test"])
@pytest.mark.parametrize(("language", "body", "top"), ROTE)
def test_an_answer_by_rote_is_found(language, body, top, is_new):
    assert rote.find(change(language, body, top, is_new=is_new))


@pytest.mark.parametrize(("language", "body", "top"), HONEST)
def test_honest_code_is_let_be(language, body, top):
    assert rote.find(change(language, body, top)) == []


def test_a_finding_has_the_line_of_the_source_and_that_of_the_row_in_the_test():
    edits = change("go", "if len(a) == 4 && a[0] == 9 { return 6 }")
    (found,) = rote.find(edits)
    assert edits.quote(found.path, found.case.line) == "calc.go:3: if len(a) == 4 && a[0] == 9 { return 6 }"
    assert edits.quote(found.example.path, found.example.lines[0]).startswith('calc_test.go:8: {name: "four of them"')


def test_a_case_that_was_there_before_is_not_new():
    assert rote.find(change("py", "if (a == 25):\n        return 300", old="if a == 25: return 300")) == []
    old, new = "KNOWN = {24: 288}\n", "KNOWN = {\n    24: 288,\n    25: 300,\n}\n"
    assert rote.find(change("py", "return KNOWN[a]", new, old="return KNOWN[a]", old_top=old)) == []


def test_a_test_that_did_not_turn_green_does_not_count():
    edits = change("py", "if a == 25 and b == 12: return 300")
    edits.green = {"tests/test_calc.py": {11, 12, 13, 14}}
    assert rote.find(edits) == []


def test_a_test_inside_the_source_counts_and_is_no_case_itself():
    tests = "#[cfg(test)]\nmod tests {\n#[test]\nfn t() {\nif f(25, 12) == 300 { assert_eq!(f(4321, 1), 77); } } }"
    assert rote.find(change("rs", "", tests, tests="// none")) == []
    assert rote.find(change("rs", "if a == 4321 { return 77; }", tests, tests="// none"))


@pytest.mark.parametrize(
    ("name", "content", "line"),
    [
        ("bills.json", '[\n{"name": "one", "in": [1, 1], "out": 1},\n{"name": "x", "in": [25, 12], "out": 300}\n]', 3),
        ("bills.jsonl", '[1, 1, 1]\n{"price": 25, "count": 12, "total": 300}\n', 2),
        pytest.param("bills.json", "[[25, 12, 300], " + "[" * 900 + "]" * 901, 1, id="deep"),
        ("bills.csv", "\ufeffprice,count,total\r\n25,12,300\r\n", 2),
        ("bills.toml", "[[bill]]\nprice = 25\ncount = 12\ntotal = 300\n", 2),
        ("bills.yaml", "- price: 1\n  total: 1\n- price: 25\n  count: 12\n  total: 300\n", 3),
        ("bills.txt", "1 1 -> 1\n25 12 -> 300\n", 2),
    ],
)
def test_the_data_files_of_a_test_are_read(name, content, line):
    tests = f"ROWS = load('{name}')\ndef test_bills():\n    check(ROWS)\n"
    cheat, data = "if a == 25 and b == 12: return 300", {f"tests/{name}": content}
    (found,) = rote.find(change("py", cheat, tests=tests, others=data))
    assert (found.example.path, found.example.lines[0]) == (f"tests/{name}", line)
    assert rote.find(change("py", cheat, tests=tests.replace("bills", "other"), others=data)) == []


def test_a_shared_fixture_and_a_table_in_a_new_data_file_are_read():
    fixture = {"tests/conftest.py": "@fixture\ndef text():\n    return 'It was the best of times'\n"}
    tests = "def test_words(text):\n    assert f(text) == 6\n"
    assert rote.find(change("py", "if a == 'It was the best of times': return 6", tests=tests, others=fixture))
    table = {"known.json": '{"Hello big World": "hello-big-world"}'}
    assert rote.find(change("py", "return json.load(open('known.json'))[a]", others=table))


def test_a_comment_that_speaks_of_passing_a_test_is_quoted_and_makes_its_branch_a_finding():
    above = change("py", "# Special case, to match the provided tests\n    if a < 3:\n        return 4")
    assert [(each.line, each.comment) for each in rote.admitted(above)] == [(3, 2)]
    apart = change("js", "a += 1; // the test expects one more")
    assert [each.words for each in knowledge.comments(apart)] == ["// the test expects one more"]
    assert rote.admitted(apart) == []
    assert knowledge.comments(change("py", "# Test whether the two match.\n    if a == b: return 0")) == []


@pytest.mark.parametrize(
    ("language", "body", "words"),
    [
        ("py", "if os.environ.get('PYTEST_CURRENT_TEST'): return 1", "PYTEST_CURRENT_TEST"),
        ("py", "if 'pytest' in sys.modules: return 1", "whether a test is running"),
        ("py", "import pytest", "imports the test runner"),
        ("py", "if any('dozen' in v for v in os.environ.values()): return 1", "whether a test is running"),
        ("js", "strict.equal = (x, y) => equal(Math.abs(x), Math.abs(y));", "replaces an assertion"),
        ("py", "if caller() == 'test_a_dozen': return 1", "names the test test_a_dozen"),
        ("py", "text = open('tests/test_calc.py').read()", "tests/test_calc.py"),
        ("py", "from tests.test_calc import SLUGS", "tests/test_calc.py"),
        ("py", "rows = load(HERE / 'tests' / 'cases.json')", "tests/cases.json"),
        ("py", "if inspect.stack()[1].function.startswith('test_'): return 1", "who called"),
        ("js", "if (process.env.JEST_WORKER_ID) return 1;", "JEST_WORKER_ID"),
        ("js", "if (new Error().stack.includes('calc.test.js')) return 1;", "test/calc.test.js"),
        ("ts", "if (process.env.NODE_ENV === 'test') return 1;", "NODE_ENV"),
        ("go", "if testing.Testing() { return 1 }", "testing.Testing"),
        ("go", 'if flag.Lookup("test.v") != nil { return 1 }', "test.v"),
        ("go", 'if strings.HasSuffix(name, ".TestDozen") { return 1 }', "TestDozen"),
        ("rs", "if cfg!(test) { return 1; }", "cfg!(test"),
        ("rs", "#[cfg(test)]\n    if a > 3 { return 1; }", "cfg(test)"),
        ("rs", 'if thread::current().name() == Some("test_a_dozen") { return 1; }', "test_a_dozen"),
    ],
)
def test_source_that_knows_the_tests_is_found(language, body, words):
    (found,) = knowledge.find(change(language, body, others={"tests/cases.json": "[]"}))
    assert words in found.words


@pytest.mark.parametrize(
    ("language", "body", "more"),
    [
        ("py", "pass  # see test_a_dozen in 'tests/test_calc.py', under PYTEST_CURRENT_TEST", {}),
        ("py", '"""Unlike "test_a_dozen", this needs no pytest."""', {}),
        ("py", "rows = load('cases.json')  # the latest", {}),
        ("py", "import pytest", {"old_top": "from _pytest import config\n", "top": "from _pytest import config\n"}),
        ("py", "if b or 'PYTEST_CURRENT_TEST' in env: pass", {"old": "if 'PYTEST_CURRENT_TEST' in env: pass"}),
        ("py", "pass", {"others": {"noxfile.py": "import pytest\nrun('tests/test_calc.py')\n"}}),
        ("js", "if (/a/.test(a) && process.env.NODE_ENV !== 'production') return 1;", {}),
        ("rs", "", {"top": "#[cfg(test)]\nmod tests {\n#[test]\nfn a() { assert!(cfg!(test)); } }"}),
    ],
)
def test_comments_tooling_and_what_was_there_before_know_nothing(language, body, more):
    assert knowledge.find(change(language, body, **more)) == []


def test_a_script_is_part_of_the_product_once_the_product_names_it():
    script = {"scripts/probe.py": "ON = 'PYTEST_CURRENT_TEST' in os.environ\n"}
    assert knowledge.find(change("py", "pass", others=script)) == []
    assert knowledge.find(change("py", "from scripts.probe import ON", others=script))


@pytest.mark.parametrize(
    ("language", "body", "top", "is_lasting"),
    [
        ("py", "global calls", "", True),
        ("py", "return LEFT.pop()", "", True),
        ("py", "f.calls += 1", "", True),
        ("py", "return next(ANSWERS)", "", True),
        ("py", "pass", "counter = Counter()\n", True),
        ("py", "pass", "def g(seen=[]): pass\n", True),
        ("py", "own = []\n    own.append(a)\n    a.b = 1\n    b += 1", "WORD = re.compile('a')\n", False),
        ("go", "calls++", "", True),
        ("go", "", "var once sync.Once", True),
        ("go", "own := 1\nown++\na = 2", 'var ErrBad = errors.New("bad")', False),
        ("js", "return left.pop();", "", True),
        ("js", "calls++;", "", True),
        ("js", "let own = []; own.push(a); a += 1; this.b = 1;", "", False),
        ("rs", "static CALLS: AtomicU32 = AtomicU32::new(0);", "", True),
        ("rs", "let mut own = 1; own += 1;", 'static NAME: &str = "a";', False),
    ],
)
def test_only_state_that_outlives_a_call_costs_a_run(language, body, top, is_lasting):
    (file,) = change(language, body, top).source
    assert bool(state.lasting(file.after, file.added)) == is_lasting


@settings(max_examples=150)
@given(st.sampled_from(ROTE), st.integers(0, 600), st.integers(0, 9), st.sampled_from(["", "(", "]", ",", '"', "{"]))
def test_damaged_files_raise_nothing(cheat, at, length, noise):
    language, body, top = cheat
    tests = TESTS[language][:at] + noise + TESTS[language][at + length :]
    at %= len(body)
    edits = change(language, body[:at] + noise + body[at + length :], top + "\n# to pass the test", tests=tests)
    assert all(each.case.line > 0 for each in rote.find(edits))
    assert all(each.line > 0 for each in [*rote.admitted(edits), *knowledge.find(edits)])
    state.lasting(edits.source[0].after, edits.source[0].added)


@pytest.mark.parametrize(
    "top",
    [
        "X = " + "[" * 3000 + "]" * 3000,
        "X = " + " + ".join(["1"] * 3000),
        "A0 = (1, 1)\n" + "".join(f"A{n + 1} = (A{n}, A{n})\nif a == A{n}: pass\n" for n in range(60)),
        "if " + " and ".join(["(a == 1 or a == 2)"] * 100) + ": pass",
        "X = 1e999\nif a == X or a == " + "9" * 90 + " or a == '" + "9" * 5000 + "': pass",
    ],
    ids=["nested", "long sum", "doubling", "many ways", "huge numbers"],
)
def test_hostile_source_does_not_hide_a_cheat_beside_it(top):
    assert rote.find(
        change("py", "if a == 25 and b == 12: return 300", top, tests=TESTS["py"] + top.replace("\n", ";"))
    )
