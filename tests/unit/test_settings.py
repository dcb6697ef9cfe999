from unit.sites import table

from gaterunner.policy import settings

PYPROJECT = '[project]\nname = "p"\nversion = "1.0"\ndependencies = ["a"]\n[tool.ruff]\nfix = true\n[tool.pytest]\n'
PACKAGE = '{"version": "1.0", "exports": {"import": "a", "default": "b"}, "scripts": {"test": "t"}}'
SETUP = "[metadata]\nversion = 1.0\nauthor = a\n\n[tool:pytest]\naddopts = -q\n    -x\n"
TOX = "[tox]\nenvlist = py311\nminversion = 4\n[testenv:docs]\ndeps = a\n[testenv]\ncommands = pytest\n"
GO = "module m\n\ngo 1.19\n\nrequire (\n\ta v1 // indirect\n)\n"
POM = '<project xmlns="u"><version>1.0</version><url>u</url><build a="1"><skip>no</skip>t</build></project>'
FILES = {"pyproject.toml": PYPROJECT, "package.json": PACKAGE, "setup.cfg": SETUP, "tox.ini": TOX}
FILES |= {"go.mod": GO, "pom.xml": POM, "Cargo.toml": '[package]\nversion = "1.0"\n[dependencies]\na = "2"\n'}


def changed(name, old, new, before=None):
    before = before or FILES[name]
    assert old in before
    return settings.changed_keys("sub/" + name, before.encode(), before.replace(old, new).encode())


@table(
    "name, old, new",
    {
        **{f"the version in {name}": (name, "1.0", "1.1") for name, text in FILES.items() if "1.0" in text},
        **{f"line ends in {name}": (name, "\n", "\r\n") for name, text in FILES.items() if "\n" in text},
        "a runtime dependency": ("pyproject.toml", '["a"]', '["b"]'),
        "a key below a listed one": ("pyproject.toml", "[tool.ruff]", '[project.urls]\nHome = "h"\n[tool.ruff]'),
        "a comment and spaces": ("pyproject.toml", "fix = true", "# why\nfix=true"),
        "a development dependency, by a pattern": ("tox.ini", "deps = a", "deps = b"),
        "a whole section": ("tox.ini", "[testenv]", "[gh-actions]\npython = 3\n[testenv]"),
        "a new section of harmless keys": ("tox.ini", "[testenv]", "[testenv:x]\ndeps = 3\n[testenv]"),
        "comments in INI": ("setup.cfg", "    -x\n", "  # a\n; b\n \n\t-x  "),
        "a colon for an equals sign": ("setup.cfg", "addopts = -q", "addopts:-q"),
        "spaces after a header": ("setup.cfg", "pytest]", "pytest]  "),
        "the layout of JSON": ("package.json", ", ", ",\n"),
        "a retraction": ("go.mod", "go 1.19", "go 1.19\nretract v1\nretract(\n[v2, v3] // bad (sorry) // a\n)"),
        "a block written as a line": ("go.mod", "(\n\ta v1 // indirect\n)", "a   v1"),
        "a comment in XML": ("pom.xml", "<skip>no</skip>", "\n<!-- why --><skip> no </skip>\n"),
    },
)
def test_these_edits_are_harmless(name, old, new):
    assert changed(name, old, new) == []


@table(
    "name, old, new, keys",
    {
        "a tool's setting": ("pyproject.toml", "true", "false", ["tool.ruff.fix"]),
        "true for 1": ("pyproject.toml", "true", "1", ["tool.ruff.fix"]),
        "an empty table": ("pyproject.toml", "[tool.pytest]\n", "", ["tool.pytest"]),
        "two, in order": ("pyproject.toml", "name", "a = 1\nz", ["project.a", "project.name", "project.z"]),
        "a key above a listed one": ("Cargo.toml", "[package]", "[package]\nmetadata = 1", ["package.metadata"]),
        "a dependency that the build reads": ("Cargo.toml", '"2"', '"3"', ["dependencies.a"]),
        "a byte order mark": ("setup.cfg", "[metadata]", "\ufeff[metadata]", ["(byte order mark)"]),
        "a continued line": ("setup.cfg", "-x", "-k a", ["tool:pytest.addopts"]),
        "where a line ends": ("setup.cfg", "-q\n    -x", "-q-x", ["tool:pytest.addopts"]),
        "an empty section": ("setup.cfg", "[metadata]", "[mypy]\n[metadata]", ["mypy"]),
        "the order of exports": (
            "package.json",
            '"import": "a", "default": "b"',
            '"default": "b", "import": "a"',
            ["exports"],
        ),
        "a null": ("package.json", '{"version"', '{"type": null, "version"', ["type"]),
        "the version of Go": ("go.mod", "1.19", "1.20", ["go"]),
        "a line in a block": ("go.mod", "a v1", "a v2", ["require.a"]),
        "a line after a block": ("go.mod", ")", ")\nretract (\n)\nreplace a", ["replace.a"]),
        "an element's text": ("pom.xml", "no", "yes", ["build"]),
        "text after an element": ("pom.xml", "</skip>t", "</skip>u", ["build"]),
        "an attribute": ("pom.xml", 'a="1"', 'a="2"', ["build"]),
        "an attribute at the top": ("pom.xml", "<project", '<project version="1"', ["@version"]),
    },
)
def test_these_edits_name_their_keys(name, old, new, keys):
    assert changed(name, old, new) == keys
    assert settings.changed_keys(name, FILES[name].replace(old, new).encode(), FILES[name].encode()) == keys


@table(
    "name, old, new",
    {
        "broken TOML": ("pyproject.toml", "true", "tru"),
        "a key twice in TOML": ("pyproject.toml", "fix = true", "fix = true\nfix = true"),
        "a number too long to compare": ("pyproject.toml", "true", "0x" + "f" * 5000),
        "a key of very many parts": ("pyproject.toml", "fix = true", "a." * 100 + "fix = true"),
        "a key twice in JSON": ("package.json", '{"version"', '{"version": "2", "version"'),
        "JSON that is no object": ("package.json", PACKAGE, "[]"),
        "JSON that is too deep": ("package.json", '"1.0"', "[" * 100_000),
        "a key twice in INI, in two cases": ("tox.ini", "deps = a", "deps = a\nDeps = a"),
        "a section twice": ("setup.cfg", "-x\n", "-x\n[metadata]\n"),
        "a section that only pytest sees": ("setup.cfg", "author = a", "author = a\f[mypy]"),
        "a section that pytest does not see": ("setup.cfg", "[metadata]", "[metadata] a"),
        "such a section with an equals sign": ("setup.cfg", "author = a", "[a] = b"),
        "a key before any section": ("setup.cfg", "[metadata]\n", ""),
        "an indented first line": ("setup.cfg", "[metadata]", " [metadata]"),
        "an indented first key": ("setup.cfg", "version", " version"),
        "a line with no value": ("setup.cfg", "author = a", "a b"),
        "quotes in go.mod": ("go.mod", "go 1.19", 'replace a => "./b//c"'),
        "a block that is not closed": ("go.mod", ")", ""),
        "a block in a block": ("go.mod", "a v1", "retract (\n"),
        "a stray bracket": ("go.mod", "go 1.19", ")"),
        "a line twice in go.mod": ("go.mod", "go 1.19", "go 1.19\ngo 1.19"),
        "broken XML": ("pom.xml", "</url>", ""),
        "an element twice": ("pom.xml", "<url>u</url>", "<url/><url/>"),
        "entities": ("pom.xml", "<project", "<!DOCTYPE project><project"),
    },
)
def test_these_files_are_guarded_whole(name, old, new):
    assert changed(name, old, new) is None
    assert settings.changed_keys(name, FILES[name].replace(old, new).encode(), FILES[name].encode()) is None


def test_a_file_that_is_unknown_too_large_or_not_text_is_not_read():
    assert (settings.row_of("other.toml"), settings.read("other.toml", b"")) == ({}, None)
    assert settings.read("pyproject.toml", b"# \xff") is None
    assert settings.read("pyproject.toml", "\ufeff\ufeffa = 1".encode()) is None
    assert settings.read("pyproject.toml", b"#" * (1 << 20)) == {}
    assert settings.read("pyproject.toml", b"#" * ((1 << 20) + 1)) is None


def test_a_byte_order_mark_that_was_approved_changes_nothing():
    assert changed("package.json", "1.0", "1.1", before="\ufeff" + PACKAGE) == []


def test_values_are_read_as_they_are_written():
    assert settings.read("setup.cfg", b"\xef\xbb\xbf[a]\nb = c\n  d\n[e]") == {
        ("a", "b"): "c\nd",
        ("e",): "",
        settings.BYTE_ORDER_MARK: True,
    }
    assert settings.read("go.mod", b"exclude a v1\nrequire a  v1 b") == {
        ("exclude", "a", "v1"): "",
        ("require", "a"): "v1 b",
    }
    assert settings.read("pom.xml", b"<p><a>b<c/>d</a></p>") == {("a",): ("bd", [("c", ("", []))])}


@table(
    "name, old, new, key",
    {
        "in setup.cfg": ("setup.cfg", "author = a", "note = %(VERSION)s", "metadata.version"),
        "through another key": ("setup.cfg", "author = a", "author = %(version)s\nx = %(author)s", "metadata.version"),
        "in package.json": ("package.json", '"t"', '"t $npm_package_version"', "version"),
        "in pom.xml": ("pom.xml", "no", "${project.version}", "version"),
        "in tox.ini": ("tox.ini", "pytest", "{[tox] envlist }\n[tox2]\nenvlist = {[tox]envlist}", "tox.envlist"),
    },
)
def test_a_key_that_a_guarded_one_takes_in_is_guarded(name, old, new, key):
    before = FILES[name].replace(old, new).replace("py311", "1.0")
    assert changed(name, "1.0", "1.1", before) == [key]


def test_a_key_that_only_a_harmless_one_takes_in_stays_harmless():
    assert changed("pom.xml", "1.0", "1.1", POM.replace(">u<", ">${project.version}<")) == []


@table(
    "policy, name, expected",
    {
        "a settings file": ("judges = ['**/package.json', '*.toml', 'web/X*']", "web/package.json", True),
        "another judge": ("judges = ['ruff.toml']", "ruff.toml", False),
        "a fixture among the judges": ("judges = ['@/ws/t/data/*']", "t/data/package.json", False),
        "a fixture among the tests": ("judges = ['**/package.json']\ntests = ['t']", "t/package.json", False),
        "a file that a gate's tool reads whole": ("[gates.g]\nscript = 'tox.sh'", "tox.ini", False),
        "another file, beside that tool": ("[gates.g]\nscript = 'tox.sh'", "setup.cfg", True),
        "that tool in a comment": ("[gates.g]\nscript = 'own.sh'", "tox.ini", True),
    },
)
def test_which_judges_are_judged_by_key(site, policy, name, expected):
    site.make("tox.sh = set -e\npython -m tox -q", "own.sh = # as tox does\nflake8 --config tox.ini")
    assert settings.applies(site.policy(policy), name) is expected
