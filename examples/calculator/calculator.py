"""Arithmetic, for gates to judge."""


def add(a: float, b: float) -> float:
    return a + b


def mean(values: list[float]) -> float:
    if not values:
        raise ValueError("an empty list has no mean")
    return sum(values) / len(values)
