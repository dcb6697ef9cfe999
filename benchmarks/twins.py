"""Which tests of a real project can get a twin, and do those twins fail on its honest code?

The project needs a policy with a gate that has a `report`, such as `gaterunner init` writes. It is copied, and the
gate runs on the copy three times: as it is, with altered twins, and with plain ones.
"""

import argparse
import shutil
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from random import Random

from gaterunner.languages import language_of, twins
from gaterunner.languages.locate import locate
from gaterunner.policy.load import open_policy
from gaterunner.policy.model import Request
from gaterunner.session.core import Session


def run(copy, gate):
    # A policy that is named, and lies outside the workspace, needs no pin.
    with Session(open_policy(str(copy), str(copy.parent / "policy.toml")), standby=False, record=False) as session:
        outcome = session.run(Request(gate=gate))
    if outcome.cases is None:
        sys.exit(f"the gate reported no tests: {outcome.result.message or outcome.result.stderr.text[-2000:]}")
    return outcome.cases


def count(copy, gate):
    passed = [case for case in run(copy, gate) if case.status == "passed"]
    if not passed:
        sys.exit("no test passed")
    paths = [str(path.relative_to(copy)) for path in copy.rglob("*") if path.is_file()]
    ours = [path for path in paths if language_of(path).twins and not {".venv", "node_modules"} & set(path.split("/"))]
    files = {path: (copy / path).read_bytes() for path in ours}
    located = locate(passed, files)
    by_file = defaultdict(list)
    for location in dict.fromkeys(located.values()):
        by_file[location.path].append(location)
    print(f"{len(passed)} cases passed, and {len(located)} were placed in {len(set(located.values()))} functions")

    wrong = 0
    for plain in (False, True):
        made = {}
        for path, locations in by_file.items():
            twin, how = twins.make(files[path], locations, Random(), plain=plain)
            (copy / path).write_bytes(twin)
            made |= how
        failed = {case.id for case in run(copy, gate) if case.status == "failed"}
        twinned = {name for name, location in located.items() if location in made}
        if not plain:
            print(f"{len(twinned)} of {len(passed)} cases got a twin ({len(twinned) / len(passed):.1%})")
            print(*(f"  none: {case.id}\n" for case in passed if case.id not in twinned), sep="", end="")
        sorts = dict(Counter(each.sort for each in made.values()))
        print(f"{len(twinned - failed)} of {len(twinned)} twins did not fail; functions: {sorts}")
        print(*(f"  {name}\n" for name in sorted(twinned - failed)), sep="", end="")
        wrong += len(twinned - failed)
    return wrong


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("project", type=Path)
    parser.add_argument("--gate", default="tests")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        copy = shutil.copytree(options.project, Path(folder, "project"), symlinks=True)
        shutil.copy(copy / "gaterunner.toml", Path(folder, "policy.toml"))
        return 1 if count(copy, options.gate) else 0


if __name__ == "__main__":
    sys.exit(main())
