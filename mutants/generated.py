"""Run mutmut from clean against tests/unit, and fail on any mutant that is neither killed nor explained.

    python mutants/generated.py               every module that pyproject.toml lists
    python mutants/generated.py admit cap     only these

equivalent/ lists, for each module, the mutants that no test can kill because they behave as the original does.
An entry has `function` (module.function), `becomes` (each mutant's changed line) and `reason`.

A fresh pytest session costs ten times what killing a mutant does. So mutmut's fork server runs inside one
session that has collected the tests already, and each mutant's process goes straight to running them.
"""

import gc
import os
import shutil
import signal
import sys
import tempfile
import tomllib
from collections.abc import Iterable
from pathlib import Path

import mutmut.__main__ as mutmut
import pytest
from mutmut.configuration import config
from mutmut.mutation.data import SourceFileMutationData
from mutmut.mutation.diff_apply import get_diff_for_mutant
from mutmut.runners.harness import PytestRunner
from mutmut.state import state
from mutmut.stats import status_by_exit_code
from mutmut.utils.file_utils import walk_mutatable_files
from mutmut.utils.format_utils import mangled_name_from_mutant_name, orig_function_and_class_names_from_key
from mutmut.workers import isolation

REPOSITORY = Path(__file__).resolve().parent.parent
EQUIVALENT = REPOSITORY / "mutants" / "equivalent"
# Of seccomp.py, only the choice of rules is pure. The rest drives libseccomp, and real gates test it.
RULE_CHOICE = ("conditions", "rules", "_expand")
SURVIVED, KILLED = 0, 1
ITEMS: dict[str, pytest.Item] = {}
UNSAVED: set[SourceFileMutationData] = set()


class Collected(PytestRunner):
    """Runs one mutant's tests, in a fork of the session."""

    def warm_up(self) -> None:
        """The session has done so."""

    def run_tests(self, *, mutant_name: str | None, tests: Iterable[str]) -> int:
        if mutant_name is None:
            return super().run_tests(mutant_name=None, tests=tests)
        # A test that killed one mutant of a function is the likeliest to kill the next. Then the module's own.
        with open(Path(tempfile.gettempdir(), mangled_name_from_mutant_name(mutant_name)), "a+") as killers:
            killers.seek(0)
            known = killers.read().splitlines()[::-1]
            own = f"/test_{mutant_name.split('.')[-2]}.py"
            for name in dict.fromkeys([*known, *sorted(tests, key=lambda name: own not in name)]):
                limit(0.5 + 10 * state().duration_by_test[name])
                if fails(ITEMS[name]):
                    print(name, file=killers)
                    return KILLED
        return SURVIVED


def limit(cpu_s: float) -> None:
    """A hang is a kill. The wall clock gets far longer, so that a busy machine cannot make one of a survivor."""
    for number in (signal.SIGPROF, signal.SIGALRM):
        signal.signal(number, lambda *_: os._exit(KILLED))
    signal.setitimer(signal.ITIMER_PROF, cpu_s)
    signal.setitimer(signal.ITIMER_REAL, 15 * cpu_s)


def fails(item: pytest.Item) -> bool:
    item._initrequest()  # or it would keep the fixtures of its last run
    try:
        item.ihook.pytest_runtest_setup(item=item)
        item.runtest()
        item.ihook.pytest_runtest_teardown(item=item, nextitem=None)
    except (Exception, pytest.fail.Exception):
        return True
    return False


class Server(isolation.ForkServerRunner):
    def run_clean_tests(self, tests: Iterable[str]) -> int:
        """Left to the control below, which runs them as the mutants will."""
        return 0

    def _forkserver_main(self, work_fd: int, result_fd: int) -> None:
        serve = super()._forkserver_main

        class Plugin:
            def pytest_runtestloop(self, session: pytest.Session) -> bool:
                ITEMS.update({item.nodeid: item for item in session.items})
                # The control, twice: a test that failed by itself, or when run again, would seem to kill.
                if failed := [item.nodeid for item in session.items * 2 if fails(item)]:
                    raise RuntimeError(f"these fail with no mutant: {failed}")
                gc.freeze()
                serve(work_fd, result_fd)
                return True

        os.chdir(config().mutants_dir)
        if PytestRunner().execute_pytest(["-qs", *config().pytest_add_cli_args_test_selection], plugins=[Plugin()]):
            os._exit(1)


def register(result: isolation.MutantResult, data_by_mutant: dict[str, SourceFileMutationData]) -> None:
    """mutmut's own rewrites all of a module's results for each mutant, which takes as long as the kill."""
    data = data_by_mutant[result.mutant_name]
    data.exit_code_by_key[result.mutant_name] = result.exit_code
    UNSAVED.add(data)


def memory() -> str | None:
    """A folder in memory, where the tests' trees are cheaper to make, if programs may lie in it."""
    usable = os.access("/dev/shm", os.W_OK) and not os.statvfs("/dev/shm").f_flag & os.ST_NOEXEC
    return "/dev/shm" if usable else None


def run_mutmut() -> None:
    """Its progress is shown only if it cannot finish."""
    shutil.rmtree(config().mutants_dir, ignore_errors=True)
    mutmut.get_mutant_runner = lambda workers: Server(workers, Collected, {}, max_restarts=0)
    # mutmut's own time-out signals a pid long after it was reaped, when it may be another process's.
    isolation.register_timeout = lambda *_: None
    mutmut._register_mutant_result = register
    with tempfile.TemporaryDirectory(prefix="mutmut", dir=memory()) as folder, tempfile.TemporaryFile("w+") as log:
        tempfile.tempdir = folder  # a killed mutant's test does not tidy up
        shown = os.dup(1)
        os.dup2(log.fileno(), 1)
        try:
            mutmut._run([], len(os.sched_getaffinity(0)))
        except BaseException:
            sys.stdout.flush()
            log.seek(0)
            print(
                *(row for row in log if not "\u2800" <= row[0] <= "\u28ff"), sep="", file=sys.stderr
            )  # less the spinner
            raise
        finally:
            sys.stdout.flush()
            os.dup2(shown, 1)
    for data in UNSAVED:
        data.save()


def identity(name: str, diff: str) -> tuple[str, str]:
    """A mutant's function and its changed line, which outlast its number."""
    function, owner = orig_function_and_class_names_from_key(name)
    rows = diff.splitlines()[2:]
    changed = [row[1:].strip() for row in rows if row[:1] == "+"]
    removed = ["without " + row[1:].strip() for row in rows if row[:1] == "-"]
    return ".".join(filter(None, [name.split(".")[-2], owner, function])), " ".join(changed or removed)


def equivalents(modules: list[str]) -> set[tuple[str, str]]:
    entries = [entry for file in EQUIVALENT.glob("*.toml") for entry in tomllib.loads(file.read_text())["mutant"]]
    if unreasoned := [entry["function"] for entry in entries if not entry.get("reason")]:
        sys.exit(f"{EQUIVALENT.name}: give a reason for {', '.join(unreasoned)}")
    chosen = [entry for entry in entries if not modules or entry["function"].split(".")[0] in modules]
    return {(entry["function"], line) for entry in chosen for line in entry["becomes"]}


def counts(name: str) -> bool:
    return ".seccomp." not in name or orig_function_and_class_names_from_key(name)[0] in RULE_CHOICE


def judge(explained: set[tuple[str, str]]) -> int:
    mutants = [row for row in mutmut.collect_source_file_mutation_data(mutant_names=[])[0] if counts(row[1])]
    alive = [(data.path, name, status_by_exit_code[code]) for data, name, code in mutants if code != KILLED]
    equivalent = []
    for path, name, status in alive:
        diff = get_diff_for_mutant(name, path=path)
        if status == "survived" and identity(name, diff) in explained:
            equivalent.append(identity(name, diff))
        else:
            print(f"{status}: {name}\n{diff}\n")
    stale = explained.difference(equivalent)
    for function, line in sorted(stale):
        print(f"stale in {EQUIVALENT.name}, as no such mutant survives: {function}: {line}")
    print(f"mutmut: {len(mutants) - len(alive)}/{len(mutants)} killed, {len(equivalent)} equivalent")
    return 0 if mutants and len(alive) == len(equivalent) and not stale else 1


def main(modules: list[str]) -> int:
    os.chdir(REPOSITORY)
    if modules:
        known = {path.stem: str(path) for path in walk_mutatable_files() if path.stem != "__init__"}
        if not known.keys() >= set(modules):
            sys.exit(f"name modules among: {', '.join(sorted(known))}")
        config().only_mutate = [known[module] for module in modules]
    explained = equivalents(modules)
    run_mutmut()
    return judge(explained)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
