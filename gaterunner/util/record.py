"""Immutable records. `dataclasses` and `typing` would add a third to the start-up of `gaterunner run`."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Self, dataclass_transform
else:

    def dataclass_transform(**_):
        return lambda cls: cls


@dataclass_transform(frozen_default=True)
class Record:
    """A subclass's annotations are its fields, and their values the defaults."""

    def __init__(self, *args: Any, **named: Any) -> None:
        cls = type(self)
        names, values = cls.__annotations__, self.__dict__
        values.update(zip(names, args))  # noqa: B905
        for name in list(names)[len(args) :]:
            values[name] = named.pop(name) if name in named else vars(cls)[name]
        if named or len(args) > len(names):
            raise TypeError(f"{cls.__name__} takes {', '.join(names)}")

    def _replace(self, **changes: Any) -> Self:
        return type(self)(*(self.__dict__ | changes).values())

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"{type(self).__name__} is immutable")

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self.__dict__ == other.__dict__

    def __hash__(self) -> int:
        return hash(tuple(self.__dict__.values()))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in self.__dict__.items())})"
