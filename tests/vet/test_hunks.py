from hypothesis import given
from hypothesis import strategies as st

from gaterunner.vet.hunks import Hunk, between

versions = st.lists(st.sampled_from([b"a", b"b", b"c", b"d", b"e", b"f", b""]), max_size=12)


@given(versions, versions)
def test_the_hunks_turn_one_version_into_the_other(old, new):
    patched = list(old)
    for hunk in reversed(between(*(b"".join(line + b"\n" for line in lines) for lines in (old, new)))):
        patched[hunk.old.start - 1 : hunk.old.stop - 1] = [new[number - 1] for number in hunk.new]
    assert patched == new


def test_two_edits_far_apart_in_a_long_file_are_two_short_hunks():
    old = [b"line %d" % number for number in range(1, 20_001)]
    new = [*old[:9], b"edited", *old[10:19_000], b"added", *old[19_000:]]
    assert between(b"\n".join(old), b"\r\n".join(new)) == [
        Hunk(range(10, 11), range(10, 11)),
        Hunk(range(19_001, 19_001), range(19_001, 19_002)),
    ]
