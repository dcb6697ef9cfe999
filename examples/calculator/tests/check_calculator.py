import pytest

from calculator import add, mean


def test_add():
    assert add(2, 3) == 5


def test_mean():
    assert mean([1, 2, 6]) == 3


def test_an_empty_list_has_no_mean():
    with pytest.raises(ValueError, match="empty"):
        mean([])
