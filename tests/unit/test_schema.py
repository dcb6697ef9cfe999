import tomllib

import pytest

from gaterunner.policy import checkers, network, schema

GATE = "[gates.g]\nscript = 'a.py'\n"
TEXT = "text in quotes, with no NUL"
SIZE = 'bytes above 0, or text such as "512MiB"'
SECONDS = "a number of seconds above 0"
PROGRAM = 'one program, such as "python3", with no flags: the script is always its first argument'
NAME = "a name of letters, digits and _ . : -"
MOST = 1 << 50


pytestmark = pytest.mark.usefixtures("keys_built_afresh")


def problem(site, text):
    """What follows the file's name in the error."""
    code, message = site.refusal(site.policy, text)
    file, _, rest = message.partition(": ")
    assert (code, file) == ("BAD_POLICY", "@/ws/gaterunner.toml")
    return rest


@pytest.mark.parametrize(
    "text, key, wanted, given",
    [
        ("version = 2", "version", "1 (a later one needs a later gaterunner)", 2),
        ("version = true", "version", "1 (a later one needs a later gaterunner)", True),
        ("mode = 1", "mode", TEXT, 1),
        ("roots = 'sub'", "roots", "a list in square brackets", "sub"),
        ("read = ['a', 1]", "read[1]", TEXT, 1),
        ('write = ["a\\u0000"]', "write[0]", TEXT, "a\0"),
        ("hide = ['']", "hide[0]", "a path", ""),
        ("allow_syscalls = [101]", "allow_syscalls[0]", TEXT, 101),
        ("limits = 1", "limits", "a table", 1),
        ("interpreters = ['.py']", "interpreters", "a table", [".py"]),
        ("interpreters.py = 'python3'", "interpreters", 'keyed by extensions such as ".py"', "py"),
        ("interpreters.'.py' = 'python3 -c'", "interpreters..py", PROGRAM, "python3 -c"),
        ("interpreters.'.js' = '/usr/bin/node --eval'", "interpreters..js", PROGRAM, "/usr/bin/node --eval"),
        ("interpreters.'.sh' = 'env bash'", "interpreters..sh", PROGRAM, "env bash"),
        ("interpreters.'.sh' = '-c'", "interpreters..sh", PROGRAM, "-c"),
        ("interpreters.'.sh' = ['bash', '-c']", "interpreters..sh", PROGRAM, ["bash", "-c"]),
        ('interpreters.".sh" = "a\\u0000"', "interpreters..sh", TEXT, "a\0"),
        ("env.pass = ['A=b']", "env.pass[0]", "a variable's name", "A=b"),
        ("env.pass = [1]", "env.pass[0]", TEXT, 1),
        (GATE + "cache = 'true'", "gates.g.cache", "true or false, with no quotes", "true"),
        ("interpreters.'.sh' = 'env /bin/sh'", "interpreters..sh", PROGRAM, "env /bin/sh"),
        ("env.set.A = 1", "env.set.A", TEXT, 1),
        ("limits.timeout_s = 0", "limits.timeout_s", SECONDS, 0),
        ("limits.timeout_s = true", "limits.timeout_s", SECONDS, True),
        ("limits.max_timeout_s = inf", "limits.max_timeout_s", SECONDS, float("inf")),
        ("limits.processes = 0", "limits.processes", "a whole number, at least 1", 0),
        ("limits.processes = 1.0", "limits.processes", "a whole number, at least 1", 1.0),
        (f"limits.max_args = {MOST + 1}", "limits.max_args", "a whole number, at least 0", MOST + 1),
        ("limits.memory = 0", "limits.memory", SIZE, 0),
        ("limits.memory = true", "limits.memory", SIZE, True),
        ("limits.memory = '4 gigs'", "limits.memory", SIZE, "4 gigs"),
        ("limits.memory = 'lots'", "limits.memory", SIZE, "lots"),
        ("limits.memory = '2000TiB'", "limits.memory", SIZE, "2000TiB"),
        ("borrow = ['d*']", "borrow[0]", 'one folder that gates only read, such as "data", with no wildcard', "d*"),
        ("gates.'a b'.script = 'a.py'", "gates", NAME, "a b"),
        (GATE + "needs = ['-j']", "gates.g.needs[0]", NAME, "-j"),
        (GATE + "allow_args = [1]", "gates.g.allow_args[0]", TEXT, 1),
        (GATE + "env = 'A=b'", "gates.g.env", "a table", "A=b"),
        (GATE + "env.A = 1", "gates.g.env.A", TEXT, 1),
        (GATE + "env.pass = 'A'", "gates.g.env.pass", "a list in square brackets", "A"),
    ],
)
def test_a_wrong_value_is_named_with_what_is_wanted(site, text, key, wanted, given):
    assert problem(site, text) == f"{key}: must be {wanted}, not {given!r}"


@pytest.mark.parametrize(
    "text, message",
    [
        ("netwrok = 'none'", "netwrok: unknown key; did you mean 'network'?"),
        ("env.zzz = 1", "env.zzz: unknown key; use one of: pass, set"),
        ("timeout_s = 5", "timeout_s: unknown key; it belongs under [limits]"),
        (GATE + "hide = []", "gates.g.hide: unknown key; it belongs at the top of the file, above every [table]"),
        ("mode = 'readonly'", "mode: 'readonly' is not known; did you mean 'read-only'?"),
        ("network = 'all'", "network: 'all' is not known; use one of: none, host"),
        ("accept_gaps = ['hidden']", "accept_gaps[0]: 'hidden' is not known; did you mean 'hidden-paths'?"),
        ("allow_syscalls = ['ptrase']", "allow_syscalls[0]: 'ptrase' is not a system call; did you mean 'ptrace'?"),
        ("[gates.g]", 'gates.g.script: missing; add script = "..."'),
        (GATE + "faults = [{patch = 'p'}]", 'gates.g.faults[0].name: missing; add name = "..."'),
        (GATE + "faults = [{name = 'f'}]", "gates.g.faults[0]: needs either write or patch, and not both"),
        (
            GATE + "faults = [{name = 'f', patch = 'p', write = {}}]",
            "gates.g.faults[0]: needs either write or patch, and not both",
        ),
        (
            GATE + "allow_args = ['*']",
            "gates.g.allow_args[0]: '*' is not a regular expression (nothing to repeat at position 0)",
        ),
        (
            GATE + "faults = [{name = 'f', patch = 'p', expect = '*'}]",
            "gates.g.faults[0].expect: '*' is not a regular expression (nothing to repeat at position 0)",
        ),
        (GATE + "needs = ['gg']", "gates.g.needs: no gate is named 'gg'; did you mean 'g'?"),
        (
            "".join(f"gates.{name} = {{script = 's', needs = ['{need}']}}\n" for name, need in ("ab", "bc", "ca")),
            "gates.a.needs: a cycle, a -> b -> c -> a; remove a link",
        ),
    ],
)
def test_a_mistake_is_named_with_its_fix(site, text, message):
    assert problem(site, text) == message


@pytest.mark.parametrize(
    "key, written, value",
    [
        ("memory", "1", 1),
        ("memory", "'512'", 512),
        ("memory", "'512MiB'", 512 << 20),
        ("memory", "'1.5 kb'", 1500),
        ("memory", "'1024TiB'", MOST),
        ("timeout_s", "0.5", 0.5),
        ("timeout_s", MOST, float(MOST)),
        ("max_args", "0", 0),
        ("max_args", MOST, MOST),
    ],
)
def test_limits_are_normalised(key, written, value):
    found = schema.validate(tomllib.loads(f"limits.{key} = {written}"))["limits"][key]
    assert (found, type(found)) == (value, type(value))


def test_all_else_keeps_its_value_with_lists_as_tuples():
    document = {
        "version": 1,
        "mode": "scratch",
        "hide": ["two\nlines"],
        "allow_syscalls": ["ptrace", "open_tree_attr", "getpid"],
        "interpreters": {".py": "python3.11", ".rb": "/opt/my ruby/ruby"},
        "gates": {
            "a": {"script": "a.py", "allow_args": ["-."], "faults": [{"name": "f", "write": {"a": "b"}}]},
            "b:2": {"script": "b.py", "needs": ["a"], "faults": [{"name": "f", "patch": "p"}]},
        },
    }

    def tupled(value):
        if isinstance(value, dict):
            return {key: tupled(item) for key, item in value.items()}
        return tuple(map(tupled, value)) if isinstance(value, list) else value

    assert schema.validate(document) == tupled(document)


@pytest.mark.parametrize(
    "written, env",
    [
        ({"A": "b"}, {"set": {"A": "b"}}),
        ({"set": {"A": "b"}}, {"set": {"A": "b"}}),
        ({"pass": ["A"]}, {"pass": ("A",)}),
    ],
)
def test_a_gates_env_has_a_plain_form(written, env):
    assert schema.validate({"gates": {"g": {"script": "s", "env": written}}})["gates"]["g"]["env"] == env


INNER = 'a path from the workspace, with no ".."'
OUTPUT = 'one folder of the build\'s own, such as "build", with no wildcard'


@pytest.mark.parametrize(
    "key, value, wanted",
    [
        *(("keep", value, INNER) for value in ("/a", "~/a", "a/../../b")),
        *(("outputs", value, OUTPUT) for value in ("./", "b*", "a/.git/b")),
        ("outputs", "..", INNER),
        ("outputs", "", "a path"),
        ("keep", "", "a path"),
    ],
)
def test_what_a_gate_leaves_stays_in_the_workspace(site, key, value, wanted):
    assert problem(site, f"{GATE}{key} = ['{value}']") == f"gates.g.{key}[0]: must be {wanted}, not '{value}'"


def test_good_values_of_the_same_keys(site):
    policy = site.policy(f"tests = ['X..', 'a~']\nconnect = ['LOCALHOST:1']\n{GATE}outputs = ['a/b']\nkeep = ['**']")
    assert (policy.tests, policy.connect, policy.gates["g"].outputs) == (("X..", "a~"), ("localhost:1",), ("a/b",))
    assert problem(site, "tests = ['/t']").startswith("tests[0]: must be a path from")
    assert problem(site, "connect = [1]") == f"connect[0]: must be {TEXT}, not 1"
    with pytest.raises(ValueError) as caught:
        network.normalise("a b")
    assert problem(site, "connect = ['a b']") == f"connect[0]: {caught.value}"


def test_only_a_manual_gate_may_need_one(site):
    text = f"{GATE}manual = true\n[gates.h]\nscript = 'a.py'\nneeds = ['g']\n"
    assert problem(site, text) == "gates.h.needs: g is manual, so only a manual gate may need it"
    assert site.policy(text + "manual = true")


def test_a_path_is_no_longer_than_linux_allows(site):
    assert site.policy(f"read = ['{'a' * 4095}']")
    assert "must be a path" in problem(site, f"read = ['{'a' * 4096}']")


@pytest.mark.parametrize("part", ["a", "'a'", '"a=\\",#"'])
@pytest.mark.parametrize("form", ["{} = 1", "[{}]", "x = {{ y = '''a'''', {} = 1 }}", '# """\n{} = 1'])
def test_a_long_dotted_key_is_not_parsed(site, part, form):
    assert "unknown key" in problem(site, form.format(".".join([part] * 16)))
    assert problem(site, form.format(" . ".join([part] * 17))) == (
        "has a key of more than 16 parts, or text that lacks its quotes"
    )


def test_dots_in_text_comments_and_separate_values_are_no_key(site):
    dots = "a." * 20
    assert site.policy(f"read = ['{dots}', \"{dots}\", '''\n{dots}''', \"\"\"\n{dots}\"\"\"] # {dots}")
    assert "unknown key" in problem(site, f"x = [{'1.5,' * 20}]\n{'a.' * 15}a = 1.5\n{'b.' * 15}b = 1")


def test_the_number_of_items_is_bounded(site, monkeypatch):
    monkeypatch.setattr(schema, "_MOST_ITEMS", 4)
    assert site.policy("env.pass = ['a,', 'b'] # =")
    assert site.policy("# " + "\\" * 4)
    assert problem(site, "# " + "\\" * 5) == "has more than 4 backslashes; put a large fault in a patch file"
    assert "unknown key" in problem(site, "X.X = [1, 2]")
    assert problem(site, "a.b = [1, 2, 3]") == "has more than 4 keys and values; a policy is a short text file"


def test_a_value_that_cannot_be_spelled_out(site):
    assert (
        problem(site, "mode = 0x" + "f" * 5000) == "holds a number that is far too long, or lists nested far too deep"
    )


def test_a_message_is_short_whatever_the_file_holds(site):
    assert problem(site, "a" * 400 + " = 1").startswith("a" * 300 + ": unknown key")
    assert len(problem(site, f"[{'a' * 400}]\n" * 2)) == len("is not valid TOML: ") + 300
    assert checkers.suggestion("a" * 50 + "b" * 50 + "c" * 900, ["a" * 50 + "b" * 50]).startswith("did you mean")
    assert checkers.suggestion("a" * 100 + "b", ["a" * 100 + "b", "a" * 100]) == f"did you mean '{'a' * 100}'?"
    assert checkers.suggestion("word", ["x"] * 100 + ["word"]).endswith(", x and 1 more")


@pytest.mark.parametrize(
    "text, cost",
    [
        *((f"{key} = ['plain/a*', 'a*/b?']", 4) for key in ("judges", "tests", "protect", "hide")),
        (f"judges = ['a*']\n{GATE}inputs = ['b*']\nkeep = ['c*']", 6),
        (GATE + r"allow_args = ['[a-z][b]', '-\u0100']", 8 + 80 + 7),
        (GATE + r"allow_args = ['[a-\u0100]', '[a-\U00000100]', '[a-ā-ÿ]']", 10 + 14 + 7 + 120 + 6000),
        (GATE + "faults = [{ name = 'f', patch = 'p', expect = 'abc' }]", 3),
    ],
)
def test_the_cost_of_compiling_patterns_is_bounded(site, monkeypatch, text, cost):
    monkeypatch.setattr(schema, "_MOST_PATTERN_COST", cost)
    assert site.policy(text)
    monkeypatch.setattr(schema, "_MOST_PATTERN_COST", cost - 1)
    assert (
        problem(site, text) == "its patterns and globs are too many or too long together; use fewer, and simpler ones"
    )


@pytest.mark.parametrize("character", ["\xa0", "\u201c", "\r"])
def test_a_character_that_an_editor_does_not_show_is_named(site, character):
    cause = f"); it has the character {character!a} outside quotes, so type that place again"
    assert problem(site, f"read = ['é']\r\nmode ={character}'scratch'").endswith(cause)
