"""Declared dependencies, lock files and merged settings, as pure functions."""

import json

import pytest

from gaterunner.manifests import built, declarations, locks, merge, ranges
from gaterunner.manifests.model import Installation


@pytest.fixture
def installation(tmp_path):
    """An environment that has left 1.5.0 for Python and for Node."""
    (tmp_path / "venv/lib/python3.11/site-packages/Le_ft-1.5.0.dist-info").mkdir(parents=True)
    (tmp_path / "modules/left").mkdir(parents=True)
    (tmp_path / "modules/left/package.json").write_text('{"version": "1.5.0"}')
    return Installation({".venv": str(tmp_path / "venv"), "node_modules": str(tmp_path / "modules")}, "")


def project(*runtime, extra=()):
    lists = f"dependencies = {json.dumps(runtime)}\noptional-dependencies.docs = {json.dumps(extra)}"
    return "pyproject.toml", f'[project]\nname = "Shop"\n{lists}\n'


def package(runtime=None, **development):
    return "web/package.json", json.dumps({"dependencies": runtime or {}, "devDependencies": development})


def requirements(lines):
    return "requirements.txt", lines


def poetry(lines):
    return "pyproject.toml", f'[tool.poetry.dependencies]\npython = "^3.9"\n{lines}\n'


NOT_INSTALLED = "review: adds right, which is not installed, so the gates ran without it"
DROPPED = "review: no longer needs {} at run time, and no gate can show that this is safe"
DIFFERENCES = {
    "a new package that is installed": (project(), project("LE.FT>=1"), "adds le-ft"),
    "a new package that is not": (project(), project(extra=["right"]), NOT_INSTALLED),
    "a range that admits what is installed": (project("le-ft"), project("le-ft>=1.5"), "changes le-ft"),
    "a range that rules it out": (
        project("le-ft"),
        project("le-ft>=2"),
        "review: asks for le-ft >=2, but the gates ran with 1.5.0",
    ),
    "a second range that rules it out": (project("le-ft"), project("le-ft", "le-ft<1"), "review: asks for le-ft <1"),
    "ranges for two Pythons": (
        project("le-ft"),
        project("le-ft<2; python_version<'4'", "le-ft>=2; python_version>='4'"),
        "changes le-ft",
    ),
    "a bump of what no gate has": (project(extra=["right==1"]), project(extra=["right==2"]), "changes right"),
    "a dropped extra": (project(extra=["right"]), project(), "drops right"),
    "a dropped runtime package": (project("le-ft"), project(), DROPPED.format("le-ft")),
    "one moved to an extra": (project("le-ft"), project(extra=["le-ft"]), DROPPED.format("le-ft")),
    "one put under a condition": (project("le-ft"), project("le-ft; os_name=='x'"), "review: no longer always needs"),
    "a URL": (project("le-ft"), project("le-ft @ https://h.test/l"), "review: takes le-ft from https://h.test/l"),
    "the project itself": (project(), project(extra=["shop[test]"]), None),
    "another spelling": (project("le_ft >= 1"), project("Le-Ft>=1"), None),
    "Poetry's caret": (poetry('le-ft = "^1.0"'), poetry('le-ft = "^1.4"'), "changes le-ft"),
    "Poetry's tilde": (poetry('le-ft = "^1.0"'), poetry('le-ft = {version = "~1.4"}'), "review: asks for le-ft ~1.4"),
    "Poetry's git": (poetry('le-ft = "*"'), poetry('le-ft = {git = "g"}'), "review: takes le-ft from g"),
    "tox's deps": (("tox.ini", "[testenv]\ndeps ="), ("tox.ini", "[testenv]\ndeps =\n py3: right"), NOT_INSTALLED),
    "another index": (
        ("requirements.txt", ""),
        ("requirements.txt", "-i h\n-r requirements/a.txt"),
        "review: adds -i h",
    ),
    "an index after a plain option": (requirements(""), requirements("--pre -i h"), "review: adds -i h"),
    "plain options": (requirements(""), requirements("--pre --no-binary :all: -c constraints.txt\n-e .[a]"), None),
    "a file that is no manifest": (requirements(""), requirements("-r more.txt"), "review: adds -r more.txt"),
    "a manifest beside it": (("requirements/a.txt", ""), ("requirements/a.txt", "-r b.txt"), None),
    "an index among constraints": (("constraints.txt", ""), ("constraints.txt", "-i h"), "review: adds -i h"),
    "a constraint on what no gate has": (("constraints.txt", ""), ("constraints.txt", "right<2"), "adds right"),
    "a continued line": (requirements("le-ft"), requirements("le-ft \\\n >=1 \\\n --hash=a:b"), "changes le-ft"),
    "the project's name with a URL": (project(), project("shop @ https://h.test/s"), "review: takes shop from"),
    "Poetry's optional": (
        poetry('le-ft = "*"'),
        poetry('le-ft = {version = "*", optional = true}'),
        "review: no longer always needs",
    ),
    "Poetry's revision": (
        poetry('le-ft = {git = "g", rev = "1"}'),
        poetry('le-ft = {git = "g", rev = "2"}'),
        "review: takes le-ft from g 2",
    ),
    "a file with a BOM": (("requirements.txt", "le-ft\n"), ("requirements.txt", "\ufeffle-ft  # why\r\n"), None),
    "npm, installed above": (package(), package(left="^1.2"), "adds left"),
    "npm, not installed": (package(), package(right="1"), NOT_INSTALLED),
    "npm, ruled out": (package(left="1.5.0"), package(left="1.6.0"), "review: asks for left 1.6.0"),
    "npm, in a folder that nobody installed": (package(left="^8"), package(left="^9"), "changes left"),
    "npm, an alias": (package(left="1"), package(left="npm:other@1"), "review: takes left from npm:other@1"),
    "npm, a repository": (package(left="1"), package(left="who/left"), "review: takes left from who/left"),
    "npm, moved to development": (package({"left": "1"}), package(left="1"), DROPPED.format("left")),
    "npm, a name that is a path": (package(), package(**{"../modules/left": "1"}), "review: adds ../modules/left"),
    "a value of the wrong type": (package(), package(left=[1]), None),
    "a file that does not parse": (package(), ("web/package.json", "{"), None),
}


@pytest.mark.parametrize("old, new, expected", DIFFERENCES.values(), ids=DIFFERENCES)
def test_what_became_of_a_declared_package(installation, old, new, expected):
    found = declarations.compare({old[0]: (old[1].encode(), new[1].encode())}, installation)
    said = [f"{'review: ' * each.needs_review}{each.words}" for each in found]
    assert [words[: len(expected or "")] for words in said] == ([expected] if expected else [])


def test_a_new_project_in_another_folder_excuses_no_package(installation):
    old, new = (project(*names)[1].encode() for names in ((), ("right",)))
    manifests = {"pyproject.toml": (old, new), "a/pyproject.toml": (b"", b'[project]\nname = "right"')}
    assert [each.package for each in declarations.compare(manifests, installation) if each.needs_review] == ["right"]


def test_a_package_may_move_from_one_manifest_to_another(installation):
    manifests = {"requirements.txt": (b"right\n", b""), "pyproject.toml": (b"", project("right")[1].encode())}
    assert not any(each.needs_review for each in declarations.compare(manifests, installation))


@pytest.mark.parametrize(
    "versions, admitted, refused",
    [
        ("^1.2.3", "1.9.0", "2.0.0"),
        ("^1.2.3", "1.2.3-beta.1", "1.2.2"),
        ("^0.2.3", "0.2.9", "0.3.0"),
        ("^0.0.3", "0.0.3", "0.0.4"),
        ("~1.2.3", "1.2.9", "1.3.0"),
        ("~1", "1.9.0", "2.0.0"),
        ("1.x", "1.9.0", "2.0.0"),
        (">=1.2 <2", "1.2.0", "2.0.0"),
        (">1.2, <=1.4", "1.4.9", "1.2.9"),
        ("1.2 - 2.3", "2.3.9", "2.4.0"),
        ("1 || >= 3", "3.0.0", "2.0.0"),
        ("*", "0.0.1", "unknown"),
        ("v1.2.3 || next", "1.2.3", "9.9.9"),
    ],
)
def test_ranges(versions, admitted, refused):
    assert (ranges.allows(versions, admitted), ranges.allows(versions, refused)) == (True, False)


HOME, AWAY = "https://home.test", "https://away.test"
LOCKS = {
    "package-lock.json": '{"packages": {"": {"name": "p"}, "node_modules/a": {"resolved": "PLACE/a/-/a-1.tgz"}}}',
    "npm-shrinkwrap.json": '{"dependencies": {"b": {"dependencies": {"a": {"resolved": "PLACE/a/-/a-1.tgz"}}}}}',
    "yarn.lock": '# yarn\r\n"a@^1":\r\n  version "1"\r\n  resolved "PLACE/a/-/a-1.tgz#1"\r\n',
    "pnpm-lock.yaml": "packages:\n  a@1:\n    resolution: {tarball: PLACE/a/-/a-1.tgz}\n",
    "uv.lock": '[[package]]\nname = "a"\nwheels = [{url = "PLACE/1/a-1.whl"}]\n',
    "poetry.lock": '[[package]]\nname = "a"\nversion = "1"\n[package.source]\nurl = "PLACE"\n',
    "Cargo.lock": '[[package]]\nname = "a"\nsource = "PLACE#1"\n',
}


@pytest.mark.parametrize("name", LOCKS)
def test_a_lock_file_may_bump_a_package_but_not_move_it(name):
    old = LOCKS[name].replace("PLACE", HOME)
    assert locks.moved(name, old.encode(), old.replace("1", "2").encode()) == []
    assert locks.moved(name, old.encode(), old.replace(HOME, AWAY).encode()) == [("a", AWAY)]


UV = '[[package]]\nname = "a"\nsource = {registry = "https://home.test"}\n'
PNPM = "importers:\n  .:\n    dependencies:\n      a:\n        specifier: ^1\n        version: 1.0.0(b@2.0.0)\n"
BERRY = '"a@npm:^1":\n  resolution: "a@npm:1"\n'
YARN = '"a@^1":\n  resolved "https://home.test/a/-/a-1.tgz"\n'


@pytest.mark.parametrize(
    "name, old, was, now",
    [
        ("uv.lock", UV, 'registry = "https://home.test"', 'path = "z.whl"'),
        ("poetry.lock", LOCKS["poetry.lock"], "PLACE", "vendor/z"),
        ("poetry.lock", LOCKS["poetry.lock"], '[package.source]\nurl = "PLACE"', ""),
        ("package-lock.json", LOCKS["package-lock.json"], "/a-1", "/%2e%2e/%2e%2e/z/-/z-1"),
        ("pnpm-lock.yaml", PNPM, "1.0.0", "z@1.0.0"),
        ("pnpm-lock.yaml", PNPM, "1.0.0", "link:z"),
        ("yarn.lock", BERRY, '"a@npm:1"', '"a@patch:z@npm%3A1#builtin<compat/z>"'),
        (
            "yarn.lock",
            YARN,
            '"a@^1":\n  resolved "https://home.test/a/',
            '"z@1", "a@^1":\n  resolved "https://home.test/z/',
        ),
    ],
)
def test_a_lock_file_may_not_move_a_package_by_another_spelling(name, old, was, now):
    old, new = (each.replace("PLACE", HOME).encode() for each in (old, old.replace(was, now)))
    assert "a" in dict(locks.moved(name, old, new))
    assert locks.moved(name, old, old.replace(b"1", b"2")) == []


def test_yarn_may_bump_a_package_that_has_an_alias():
    old = YARN.replace('"a@^1"', '"a-cjs@npm:a@^1", a@^1').encode()
    assert locks.moved("yarn.lock", old, old.replace(b"1", b"2")) == []


def test_a_lock_file_may_not_put_another_package_under_a_name():
    old = LOCKS["package-lock.json"].replace("PLACE", HOME).encode()
    assert locks.moved("package-lock.json", old, old.replace(b"/a/-/", b"/z/-/")) == [("a", f"{HOME}/z/-/a-1.tgz")]
    aliased = old.replace(b"/a/-/", b"/z/-/").replace(b'{"resolved"', b'{"name": "z", "resolved"')
    assert locks.moved("package-lock.json", old, aliased) == [("a", "npm:z")]
    assert locks.moved("package-lock.json", old, old.replace(b"/a", b"/b")) == []
    assert locks.moved("package-lock.json", old, b"[") is None


@pytest.mark.parametrize(
    "name, old, added, expected",
    [
        ("go.mod", "require a.test/x v1\n", "require a.test/y v1\n", {"a.test/y"}),
        ("Cargo.toml", '[dev-dependencies]\nx = "1"\n', 'y = {version = "1"}\n', {"y"}),
        ("package.json", "{}", "", set()),
    ],
)
def test_what_a_build_is_newly_asked_to_take(name, old, added, expected):
    assert built.newly_declared(name, old.encode(), (old + added).encode()) == expected


def test_what_maven_is_newly_asked_to_take():
    new = b"<project><dependencies><dependency><groupId>org.y</groupId></dependency></dependencies></project>"
    assert built.newly_declared("pom.xml", b"<project/>", new) == {"org.y"}


@pytest.mark.parametrize(
    "name, template",
    [
        ("pyproject.toml", '[project]\nversion = "HARMLESS"\nrequires-python = "GUARDED"\n'),
        ("package.json", '{"type": "GUARDED", "version": "HARMLESS", "main": "GUARDED"}'),
        ("setup.cfg", "[metadata]\r\nversion = HARMLESS\r\nname = GUARDED\r\n"),
        ("pom.xml", "<project>\n<artifactId>GUARDED</artifactId>\n<version>HARMLESS</version>\n</project>"),
    ],
)
def test_a_merge_takes_the_harmless_edits_and_no_other(name, template):
    def filled(harmless, guarded):
        return template.replace("HARMLESS", harmless).replace("GUARDED", guarded).encode()

    assert merge.harmless_part(name, filled("1", "a"), filled("2", "b")) == filled("2", "a")
    assert merge.harmless_part(name, filled("1", "a"), b"<[") == filled("1", "a")


def test_a_merge_leaves_out_a_guarded_key_that_follows_a_harmless_edit():
    new = b'{\n "version": "2",\n "type": "module"\n}\n'
    assert merge.harmless_part("package.json", b'{\n "version": "1"\n}\n', new) == b'{\n "version": "2"\n}\n'
