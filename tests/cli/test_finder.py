"""The quick finder of `gaterunner run` says just what Python's own would."""

import pkgutil
from importlib.machinery import PathFinder
from pathlib import Path

import gaterunner
from gaterunner.cli.finder import OwnModules


def modules(package, folder):
    for module in pkgutil.iter_modules([folder]):
        yield f"{package}.{module.name}", folder
        if module.ispkg:
            yield from modules(f"{package}.{module.name}", f"{folder}/{module.name}")


def test_it_agrees_with_python_on_every_module():
    found = list(modules("gaterunner", str(Path(gaterunner.__file__).parent)))
    assert len(found) > 200
    for name, folder in found:
        assert OwnModules().find_spec(name, [folder]) == PathFinder.find_spec(name, [folder])


def test_a_package_comes_before_a_file_of_the_same_name(tmp_path):
    (tmp_path / "both").mkdir()
    (tmp_path / "both/__init__.py").touch()
    (tmp_path / "both.py").touch()
    asked = "gaterunner.both", [str(tmp_path)]
    assert OwnModules().find_spec(*asked) == PathFinder.find_spec(*asked)


def test_it_leaves_all_else_to_python(tmp_path):
    (tmp_path / "there.py").touch()
    assert OwnModules().find_spec("gaterunner.there", [str(tmp_path)])
    assert OwnModules().find_spec("gaterunner.absent", [str(tmp_path)]) is None
    assert OwnModules().find_spec("gaterunner_plugin.there", [str(tmp_path)]) is None
    assert OwnModules().find_spec("gaterunner", None) is None
