"""Python runs this as it starts, in a gate that borrows a virtual environment from another checkout.

An editable install there names that checkout's source. This points it at the gate's own, and then steps aside.
Putting the source on PYTHONPATH would not do: it would come before the installed packages, so a `pytest.py` among it
could stand in for pytest.

$GATERUNNER_CHECKOUTS has a folder on each line: the gate's own, and then those that it stands for.
"""

import os
import sys


def within(path, folder):
    return (path + "/").startswith(folder + "/")


def moved(path):
    own, *originals = os.environ["GATERUNNER_CHECKOUTS"].split("\n")
    # The nearest folder decides: a worktree, or Python itself, may lie in the checkout.
    nearest = max(
        (folder for folder in (*originals, own, sys.prefix, sys.base_prefix) if within(path, folder)),
        key=len,
        default="",
    )
    return own + path[len(nearest) :] if nearest in originals else path


def listed_in_pth_files():
    """Python has left out those that do not exist, and under bwrap the other checkout does not."""
    for folder in sys.path:
        if folder.endswith("/site-packages") and os.path.isdir(folder):
            for name in sorted(os.listdir(folder)):
                if name.endswith(".pth") and os.path.isfile(os.path.join(folder, name)):
                    with open(os.path.join(folder, name), "rb") as file:
                        lines = os.fsdecode(file.read()).splitlines()
                    yield from (os.path.normpath(line.rstrip()) for line in lines if line.startswith("/"))


def move_finders():
    """setuptools, and the `editables` of hatch and pdm, may install a table of packages in place of a path.

    Return whether there was one.
    """
    tables = []
    for name, module in list(sys.modules.items()):
        if name.startswith("__editable__"):
            tables += [getattr(module, "MAPPING", {}), getattr(module, "NAMESPACES", {})]
        elif name == "editables.redirector":
            tables.append(getattr(module.RedirectingFinder, "_redirections", {}))
    for table in tables:
        for package, place in table.items():
            table[package] = moved(place) if isinstance(place, str) else [moved(path) for path in place]
    return bool(tables)


def reach_children():
    """A test may start Python, or an installed script, with an environment of its own. That child needs this too."""
    folder, checkouts = os.path.dirname(__file__), os.environ["GATERUNNER_CHECKOUTS"]

    def before_a_child(event, arguments):
        if event != "subprocess.Popen" or not isinstance(env := arguments[3], dict):
            return
        name = os.path.basename(os.fsdecode(arguments[0]))
        if name and os.path.exists(os.path.join(sys.prefix, "bin", name)):
            search_path = [
                each for each in os.fsdecode(env.get("PYTHONPATH", "")).split(":") if each not in ("", folder)
            ]
            env.update(PYTHONPATH=":".join([folder, *search_path]), GATERUNNER_CHECKOUTS=checkouts)

    sys.addaudithook(before_a_child)


def run_the_next():
    """The project, or the distribution, may have a sitecustomize of its own."""
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)


sys.path[:] = [path for path in sys.path if path != os.path.dirname(__file__)]
if "GATERUNNER_CHECKOUTS" in os.environ:
    unseen = [path for path in listed_in_pth_files() if moved(path) != path]
    sys.path[:] = dict.fromkeys(map(moved, sys.path + unseen))
    if move_finders() or unseen:
        reach_children()
run_the_next()
