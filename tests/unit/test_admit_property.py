"""Whatever the tree and the spelling, an admitted script is a file that really lies in a root."""

import os
import shutil

from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from gaterunner.errors import Refusal
from gaterunner.policy import admit
from gaterunner.policy.model import Request

FOLDERS = ["@/ws", "@/ws/in", "@/ws/in2", "@/ws2", "@/out"]  # two of them share another's prefix
# Links are named l and m.py. Every path ends in a name that could be a script's.
PARTS = st.sampled_from(["..", "..", "l", "l", ".", "", "in", "in2", "ws", "ws2", "out", "missing", "s.py"])
WAYS = st.tuples(st.sampled_from([".", ".", *FOLDERS]), st.lists(PARTS, max_size=3)).map(
    lambda strategy: "/".join([strategy[0], *strategy[1]])
)
SCRIPTS = st.tuples(WAYS, st.sampled_from(["s.py", "m.py"])).map("/".join)
LINKS = st.fixed_dictionaries(
    {f"{folder}/{name}": targets for folder in FOLDERS[:3] for name, targets in (("l", WAYS), ("m.py", SCRIPTS))}
)


def opened(path):
    """What the kernel itself finds at a path."""
    try:
        fd = os.open(path, os.O_PATH)
    except OSError:
        return None
    try:
        return os.readlink(f"/proc/self/fd/{fd}")
    finally:
        os.close(fd)


def test_a_script_is_admitted_exactly_when_the_kernel_finds_it_in_a_root(site):
    policies = {"@/ws": site.policy(), "@/ws/in": site.policy("roots = ['in']")}
    verdicts = set()

    @settings(max_examples=60, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
    @given(LINKS, st.lists(st.tuples(SCRIPTS, WAYS), min_size=8, max_size=8))
    @example({"@/ws/l": "../ws2", "@/ws/m.py": "l/s.py"}, [("m.py", "l"), ("missing/../m.py", "missing/../l")])
    def holds(links, requests):
        for folder in ("@/ws", "@/ws2", "@/out"):
            shutil.rmtree(site.at(folder), ignore_errors=True)
        site.make(*(f"{folder}/s.py" for folder in FOLDERS), *(f"{link} -> {to}" for link, to in links.items()))
        for script, cwd in site.at(requests):
            real = opened(os.path.join(site.workspace, script))
            for root, policy in policies.items():
                is_inside = bool(real) and site.told(real).startswith(root + "/")
                assert admitted(policy, Request(script), "script") == (real if is_inside else None)
                verdicts.add((bool(real), is_inside))
            if folder := admitted(policies["@/ws"], Request("s.py", cwd=cwd), "cwd"):
                assert (opened(folder) + "/").startswith(site.workspace + "/")

    holds()
    assert verdicts == {(True, True), (True, False), (False, False)}


def admitted(policy, request, field):
    try:
        return getattr(admit.admit(policy, request), field)
    except Refusal:
        return None
