"""The public types act as Python programmers expect."""

import copy
import inspect
import pickle
import typing

import pytest

import gaterunner
from gaterunner import Change, Output, Result, Runner

TYPES = [kind for name in gaterunner.__all__ if hasattr(kind := getattr(gaterunner, name), "__match_args__")]


@pytest.mark.parametrize("kind", TYPES)
def test_every_field_has_a_type_and_is_described(kind):
    assert tuple(typing.get_type_hints(kind)) == kind.__match_args__
    assert all(f"    {name}: " in kind.__doc__ for name in kind.__match_args__)


def test_the_functions_have_types_too():
    methods = [function for name, function in inspect.getmembers(Runner, inspect.isfunction) if name[0] != "_"]
    assert all("return" in typing.get_type_hints(function) for function in [*methods, Runner.__init__, gaterunner.run])
    assert typing.get_args(typing.get_type_hints(Result)["status"])[0] == "passed"


@pytest.mark.parametrize("args, named", [(["a"], {}), (["a", "added", True, 1], {}), (["a", "added"], {"path": "b"})])
def test_wrong_arguments_are_a_type_error(args, named):
    with pytest.raises(TypeError, match="Change"):
        Change(*args, **named)


def test_a_value_cannot_be_changed():
    output = Output("text")
    with pytest.raises(AttributeError):
        output.text = ""
    with pytest.raises(AttributeError):
        del output.text
    assert pickle.loads(pickle.dumps(output)) == copy.deepcopy(output) == Output(text="text")


def test_a_subclass_keeps_the_fields_and_may_add_some():
    class Plain(Change):
        pass

    class Blamed(Change):
        author: str = "nobody"

    assert Plain("a", "added").path == "a"
    match Blamed("a", "added", author="me"):
        case Blamed(path, kind, kept, author):
            assert (path, kind, kept, author) == ("a", "added", False, "me")
        case _:
            pytest.fail("it did not match")
