import pytest

from gaterunner.util import tables


def test_a_callers_toml_is_refused_if_a_key_has_very_many_parts():
    assert tables.parse_untrusted("a.b = 1.5") == {"a": {"b": 1.5}}
    with pytest.raises(ValueError, match="dots"):
        tables.parse_untrusted("a." * 1000 + "b = 1")
