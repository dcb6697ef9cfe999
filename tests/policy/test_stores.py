"""A gate finds what the operator's tools have downloaded. It cannot change that, or read the logins beside it."""

import sqlite3
from contextlib import closing

import pytest

from harness import passed, snapshot

# The file that marks a project as its user, what was downloaded, how the tool gets there, and what must stay unseen.
STORES = {
    "corepack": ("", ".cache/node/corepack/v1/pnpm/9/a", "$COREPACK_HOME/v1/pnpm/9/a", ".npmrc"),
    "pnpm": ("", ".local/share/pnpm/store/v3/a", "$PNPM_HOME/store/v3/a", ".config/pnpm/rc"),
    "yarn": (".yarnrc.yml", ".yarn/berry/cache/a", "$YARN_GLOBAL_FOLDER/cache/a", ".yarnrc.yml"),
    "poetry": ("poetry.lock", ".cache/pypoetry/virtualenvs/a", "$POETRY_VIRTUALENVS_PATH/a", ".config/pypoetry/auth"),
    "Maven": ("", ".m2/repository/a", "$(grep -oP 'repo.local=\\K\\S+' <<< $MAVEN_OPTS)/a", ".m2/settings.xml"),
    "Gradle": ("", ".gradle/caches/modules-2/a", "$GRADLE_RO_DEP_CACHE/modules-2/a", ".gradle/gradle.properties"),
    "Playwright": ("", ".cache/ms-playwright/a", "$PLAYWRIGHT_BROWSERS_PATH/a", ".cache/other"),
    "Puppeteer": ("", ".cache/puppeteer/a", "$PUPPETEER_CACHE_DIR/a", ".cache/other"),
    "models": ("", ".cache/huggingface/hub/a", "$HF_HUB_CACHE/a", ".cache/huggingface/token"),
}
OWN_VARIABLES = ["XDG_CACHE_HOME", "XDG_DATA_HOME", "COREPACK_HOME", "PNPM_HOME", "HF_HOME", "HF_HUB_CACHE"]


@pytest.fixture
def home(box, monkeypatch):
    monkeypatch.setenv("HOME", str(box.outside))
    for name in [*OWN_VARIABLES, "PRE_COMMIT_HOME", "PLAYWRIGHT_BROWSERS_PATH", "GRADLE_USER_HOME"]:
        monkeypatch.delenv(name, raising=False)
    return box.outside


def test_each_store_is_found_read_only_and_without_its_logins(box, runner, home):
    script = []
    for name, (sign, download, way, login) in STORES.items():
        box.write(sign or "file")
        box.write(home / download, f"{name}\n")
        script.append(f'cat "{way}" {box.write(home / login, "secret")}; echo > "{way}"')
    before = snapshot(home)
    result = box.run("\n".join([*script, "true"]), name="gate.sh", runner=runner, mode="scratch")
    assert (passed(result).split(), snapshot(home)) == (list(STORES), before)


@pytest.mark.parametrize("url", ["https://example.org/hooks", "https://me:token@example.org/hooks"])
def test_pre_commit_gets_its_hooks_and_an_index_of_its_own(box, runner, home, url):
    hook = box.write(home / ".cache/pre-commit/repo1/hook", "installed")
    stash = box.write(home / ".cache/pre-commit/patch1", "another project's edits")
    with closing(sqlite3.connect(home / ".cache/pre-commit/db.db")) as index, index:
        index.execute("create table repos as select ? as repo, ? as path", [url, str(hook.parent)])
    box.write(".pre-commit-config.yaml")
    source = f"""
        import os, sqlite3
        index = sqlite3.connect(os.environ["PRE_COMMIT_HOME"] + "/db.db")
        index.execute("create table configs (path)")
        print(open(index.execute("select path from repos").fetchone()[0] + "/hook").read())
        print(os.system("cat {stash} 2>/dev/null") != 0)
    """
    before = snapshot(home)
    result = box.run(source, runner=runner)
    assert (result.stdout.text, snapshot(home)) == ("" if "token" in url else "installed\nTrue\n", before)


def test_a_link_on_path_brings_its_package_or_its_libraries_and_no_more(box, runner, home, monkeypatch):
    needed = {
        "checkout/bin/linked": "checkout/lib/index.js",  # as `npm link` leaves it
        "global/node_modules/a/cli": "global/node_modules/dependency/index.js",
        "compiler/bin/cc1": "compiler/lib/libcc.so",
    }
    box.write(home / "checkout/package.json")
    unseen = [box.write(home / name, "secret") for name in ("checkout/.env", "global/.npmrc", "compiler/notes")]
    (home / "bin").mkdir()
    for program, file in needed.items():
        box.write(home / program, f"#!/bin/sh\ncat {box.write(home / file, 'found ')}\n").chmod(0o755)
        (home / "bin" / program.rpartition("/")[2]).symlink_to(home / program)
    monkeypatch.setenv("PATH", str(home / "bin"), prepend=":")
    source = f"linked; cli; cc1; cat {' '.join(map(str, unseen))}; true"
    assert passed(box.run(source, name="gate.sh", runner=runner)) == "found found found "


def test_the_user_has_a_name_and_a_shell_and_tmp_has_room_for_a_socket(box, runner, monkeypatch):
    monkeypatch.setenv("USER", "someone")
    names, tmp = passed(box.run("echo $USER,$LOGNAME,$(printenv SHELL) $TMPDIR", name="gate.sh", runner=runner)).split()
    assert names == "someone,someone,/bin/sh"
    assert len(tmp.removeprefix(str(box.root / "tmp"))) <= 20  # a socket's whole path has 107 bytes
