"""Immutable records, for the path of `gaterunner run`: importing dataclasses would slow every call.

Code that `run` does not import uses dataclasses.
"""

from __future__ import annotations

TYPE_CHECKING = False  # typing is slow to import too
if TYPE_CHECKING:
    from typing import Any, ClassVar, Self, dataclass_transform
else:

    def dataclass_transform(**_):
        return lambda cls: cls


@dataclass_transform(frozen_default=True)
class Record:
    """A subclass's annotations are its fields, after those that it inherits. Their values are the defaults."""

    if TYPE_CHECKING:
        __match_args__: ClassVar[tuple[str, ...]]
    else:
        __match_args__ = ()  # the fields' names, in order

    def __init_subclass__(cls, **settings: Any) -> None:
        super().__init_subclass__(**settings)
        own = [name for name, kind in cls.__annotations__.items() if "ClassVar" not in str(kind)]
        cls.__match_args__ = tuple(dict.fromkeys([*cls.__match_args__, *own]))  # type: ignore[misc]

    def __init__(self, *args: Any, **named: Any) -> None:
        cls, values = type(self), self.__dict__
        names = cls.__match_args__
        if not args and tuple(named) == names:  # the usual way, which needs no checks
            values.update(named)
            return
        if len(args) > len(names):
            raise TypeError(f"{cls.__name__}() takes at most {len(names)} arguments: {', '.join(names)}")
        values.update(zip(names, args))  # noqa: B905
        for name in names[len(args) :]:
            if name in named:
                values[name] = named.pop(name)
            elif hasattr(cls, name):
                values[name] = getattr(cls, name)
            else:
                raise TypeError(f"{cls.__name__}() is missing the argument {name!r}")
        if named:
            raise TypeError(f"{cls.__name__}() got an unexpected or repeated argument {next(iter(named))!r}")

    def _replace(self, **changes: Any) -> Self:
        copy = object.__new__(type(self))  # a call makes many copies, and __init__ is slow
        copy.__dict__.update(self.__dict__, **changes)
        if len(copy.__dict__) > len(self.__dict__):
            raise TypeError(f"{type(self).__name__} has only the fields {', '.join(self.__match_args__)}")
        return copy

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"{type(self).__name__} is immutable")

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"{type(self).__name__} is immutable")

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self.__dict__ == other.__dict__

    def __hash__(self) -> int:
        return hash(tuple(self.__dict__.values()))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in self.__dict__.items())})"


class LazyModule:
    """Stands for a module in the public annotations, and imports it only if `typing.get_type_hints` reads them."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("_"):  # tools that inspect every global ask for these
            raise AttributeError(attribute)
        return getattr(__import__(self._name, fromlist=[attribute]), attribute)
