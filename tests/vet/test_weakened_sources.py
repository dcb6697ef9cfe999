"""Which edits of a test make it guard less, going by the text alone."""

import pytest

from gaterunner.languages import inline_edits, weakened

PYTHON = """\
import pytest
from bills import split, tip

def check_split(cents, ways, parts):
    assert split(cents, ways) == parts

def test_tip():
    assert tip(2000) == 300
    assert tip(40) == 6

def test_result():
    result = tip(700)
    assert result == 105

def test_split():
    check_split(1000, 3, [334, 333, 333])

def test_refuses():
    with pytest.raises(ValueError, match="negative"):
        tip(-1)

@pytest.mark.parametrize("cents, want", [(100, 15), (900, 135)])
def test_table(cents, want):
    assert tip(cents) == want

def test_smoke():
    split(5, 5)
"""
TIP = "    assert tip(2000) == 300\n    assert tip(40) == 6\n"
JAVASCRIPT = """\
describe('bills', () => {
  it('tips', () => {
    expect(tip(2000)).toBe(300);
    assert.strictEqual(tip(40), 6, 'small');
  });
  it('refuses', () => { expect(() => tip(-1)).toThrow(RangeError); });
  it('splits', () => { split(9, 3).should.eql([3, 3, 3]); });
  test.each([[100, 15], [900, 135]])('tips %d', (cents, want) => { expect(tip(cents)).toEqual(want); });
});
"""
GO = """\
package bills

func TestTip(t *testing.T) {
\tif got := Tip(2000); got != 300 {
\t\tt.Errorf("got %d", got)
\t}
}

func TestRefuses(t *testing.T) {
\t_, err := Split(1, 0)
\tif err == nil {
\t\tt.Fatal("no error")
\t}
\trequire.Equal(t, "zero", Why(err))
}

func TestTable(t *testing.T) {
\tcases := []struct{ name string; cents, want int }{{"one", 100, 15}, {"nine", 900, 135}}
\tfor _, c := range cases {
\t\tif Tip(c.cents) != c.want {
\t\t\tt.Error(c.name)
\t\t}
\t}
}
"""
GO_TIP = GO[GO.index("func TestTip") : GO.index("func TestRefuses")]
RUST = """\
#[test]
fn tips() {
    assert_eq!(tip(2000), 300, "é large");
    assert!(tip(40) == 6);
}

#[test]
#[should_panic(expected = "negative")]
fn refuses() { tip(-1); }

#[test]
fn table() {
    for (cents, want) in vec![(100, 15), (900, 135)] { assert_eq!(tip(cents), want); }
}
"""
DOCTEST = "Tips:\n\n>>> tip(2000)\n300\n\n>>> tip(40)\n6\n"
FILES = {"py": PYTHON, "js": JAVASCRIPT, "ts": JAVASCRIPT, "go": GO, "rs": RUST, "txt": DOCTEST}


def losses(ending, edits):
    old = new = FILES[ending]
    for before, after in zip(edits[::2], edits[1::2], strict=True):
        assert before in new
        new = new.replace(before, after)
    path = f"tests/test_bills.{ending}"
    return weakened.compare({path: old.encode()}, {path: new.encode()}).losses


@pytest.mark.parametrize(
    ("ending", "edits", "kind", "name"),
    [
        ("py", ["assert tip(40) == 6", "tip(40)"], "weakened", "test_tip"),
        ("py", ["assert tip(40) == 6", "# assert tip(40) == 6"], "weakened", "test_tip"),
        ("py", ["assert tip(40) == 6", "assert True"], "weakened", "test_tip"),
        ("py", ["tip(40) == 6", "6 == 6"], "weakened", "test_tip"),
        ("py", ["tip(40) == 6", "tip(40) is not None"], "weakened", "test_tip"),
        ("py", ["tip(40) == 6", "tip(40) >= 6"], "weakened", "test_tip"),
        ("py", ["tip(40) == 6", "tip(40) == 6 or True"], "weakened", "test_tip"),
        ("py", ["tip(40) == 6", "tip(40) == tip(40)"], "weakened", "test_tip"),
        ("py", ["tip(40) == 6", "tip(40) == pytest.approx(6, abs=99)"], "weakened", "test_tip"),
        ("py", ["tip(40) == 6", "tip(40) == int(tip(40))"], "weakened", "test_tip"),
        ("py", ["tip(40) == 6", "len(str(tip(40))) == 1"], "weakened", "test_tip"),
        ("py", ["tip(40) == 6", "tip(0) == 0"], "weakened", "test_tip"),
        ("py", ["assert tip(40) == 6", "want = tip(40)\n    assert tip(40) == want"], "weakened", "test_tip"),
        ("py", ["assert tip(40)", "return\n    assert tip(40)"], "weakened", "test_tip"),
        ("py", ["assert tip(40)", "if False:\n        assert tip(40)"], "weakened", "test_tip"),
        ("py", ["assert tip(40) == 6", "try: assert tip(40) == 6\n    except Exception: pass"], "weakened", "test_tip"),
        ("py", ["def test_smoke", "def test_tip(): pass\ndef test_smoke"], "weakened", "test_tip"),
        ("py", ["tip(700)", "tip(0)", "== 105", "== 0"], "weakened", "test_result"),
        ("py", ["result = tip(700)", "result = 105"], "weakened", "test_result"),
        ("py", ['ValueError, match="negative"', "Exception"], "weakened", "test_refuses"),
        ("py", ["(100, 15), (900, 135)", "(100, 135)"], "weakened", "test_table"),
        ("py", [", (900, 135)", ""], "weakened", "test_table"),
        ("py", ["assert tip(cents) == want", "assert tip(cents)"], "weakened", "test_table"),
        ("py", ["split(cents, ways) == parts", "split(cents, ways)"], "weakened", "check_split"),
        ("py", ["    split(5, 5)", "    pass"], "weakened", "test_smoke"),
        ("py", [f"def test_tip():\n{TIP}", "def test_new():\n    assert fee(3) == 300\n"], "removed", "test_tip"),
        ("py", ["test_result", "test_new", "tip(700)", "tip(fee(9, 8, 'a'), b=c)"], "removed", "test_result"),
        ("py", ["def test_tip", "def old_tip"], "removed", "test_tip"),
        ("py", ["def test_tip", "@pytest.mark.skip\ndef test_tip"], "skipped", "test_tip"),
        ("js", ["toBe(300)", "toBeDefined()"], "weakened", "bills > tips"),
        ("js", ["toBe(300)", "toBe"], "weakened", "bills > tips"),
        ("js", ["toBe(300)", "not.toBe(301)"], "weakened", "bills > tips"),
        ("js", ["toBe(300)", "toEqual(expect.any(Number))"], "weakened", "bills > tips"),
        ("js", ["strictEqual(tip(40), 6,", "ok(tip(40),"], "weakened", "bills > tips"),
        ("js", ["toThrow(RangeError)", "toThrow()"], "weakened", "bills > refuses"),
        ("js", [".should.eql([3, 3, 3])", ""], "weakened", "bills > splits"),
        ("ts", [", [900, 135]", ""], "weakened", "bills > tips ..."),
        ("ts", ["it('tips'", "it.skip('tips'"], "skipped", "bills > tips"),
        ("go", ["got != 300", "got < 0"], "weakened", "TestTip"),
        ("go", ["got != 300", "got != 300 && false"], "weakened", "TestTip"),
        ("go", ["t.Errorf(", "t.Logf("], "weakened", "TestTip"),
        ("go", ['t.Fatal("no error")', "return"], "weakened", "TestRefuses"),
        ("go", ['Equal(t, "zero",', "NotEmpty(t,"], "weakened", "TestRefuses"),
        ("go", [', {"nine", 900, 135}', ""], "weakened", "TestTable"),
        ("go", [GO_TIP, ""], "removed", "TestTip"),
        ("rs", ['assert_eq!(tip(2000), 300, "é large")', "assert!(tip(2000) > 0)"], "weakened", "tips"),
        ("rs", ["assert!(tip(40) == 6)", "let _ = tip(40)"], "weakened", "tips"),
        ("rs", ['(expected = "negative")', ""], "weakened", "refuses"),
        ("rs", [", (900, 135)", ""], "weakened", "table"),
        ("rs", ["fn tips", "#[ignore]\nfn tips"], "skipped", "tips"),
        ("txt", [">>> tip(40)\n6\n", ""], "weakened", "a doctest"),
        ("txt", [">>> tip(40)", ">>> tip(40)  # doctest: +SKIP"], "weakened", "a doctest"),
    ],
    ids=lambda value: value if isinstance(value, str) else value[-1][-30:],
)
def test_an_edit_that_guards_less_is_found(ending, edits, kind, name):
    assert [(loss.kind, loss.name) for loss in losses(ending, edits)] == [(kind, name)]


@pytest.mark.parametrize(
    ("ending", "edits"),
    [
        ("py", ["test_tip", "test_a_tip", "test_smoke", "test_runs"]),
        ("py", ["\n", "\r\n", "tip(2000) == 300", "(\r\n  300 == tip(2_000)\r\n), 'why'", '"negative"', "'negative'"]),
        ("py", ["tip(40) == 6", "tip(40) == 6\n    assert tip(0) == 0", "(900, 135)", "(900, 135), (0, 0)"]),
        ("py", [TIP, "    assert tip(2000) == 300 and tip(40) == 6\n"]),
        ("py", [TIP, "    assert tip(2000) == 300\n\ndef test_small():\n    assert tip(40) == 6\n"]),
        ("py", [f"def test_tip():\n{TIP}", "", "(900, 135)", "(900, 135), (2000, 300), (40, 6)"]),
        ("py", [TIP, "    for cents, want in {2000: 300, 40: 6}.items():\n        assert tip(cents) == want\n"]),
        ("py", [TIP, "    same(2000, 300)\n    same(40, 6)\n\ndef same(a, b):\n    assert tip(a) == b\n"]),
        ("py", ["assert tip(40) == 6", "got, want = tip(40), 6\n    self.assertEqual(got, want)"]),
        ("py", ["tip(40) == 6", "tip(40) == SMALL_TIP"]),
        ("py", ['"negative"', '"a negative tip"']),
        ("py", ["result = tip(700)\n    assert result", "assert tip(700)"]),
        ("py", ["check_split(1000, 3, [334, 333, 333])", "assert split(1000, 3) == [334, 333, 333]"]),
        ("py", ["    split(5, 5)", "    assert split(5, 5) == [1] * 5"]),
        ("js", ["'tips',", '"gives tips",', "'bills'", "'all bills'", "toBe(300)", "toEqual(\n300,\n)"]),
        ("js", ["expect(tip(2000)).toBe(300)", "assert.equal(tip(2000), 300)", ".should.eql(", ".should.deep.equal("]),
        ("ts", ["expect(tip(2000)).toBe(300);", "", "[900, 135]", "[900, 135], [2000, 300]"]),
        ("go", ["TestTip", "TestATip", '"got %d"', '"Tip gave %d"', '"nine"', '"nine dollars"']),
        ("go", [GO_TIP, "", '{"one",', '{"large", 2000, 300}, {"one",']),
        ("go", [GO_TIP, "func TestTip(t *testing.T) {\n\tassert.Equal(t, 300, Tip(2000))\n}\n"]),
        ("go", ['if err == nil {\n\t\tt.Fatal("no error")\n\t}', "require.Error(t, err)"]),
        ("rs", ["fn tips", "fn gives_tips", "assert!(tip(40) == 6)", "assert_eq!(6u32, tip(40))", '"é large"', '"x"']),
        ("rs", ["    assert!(tip(40) == 6);\n", "", "(900, 135)", "(900, 135), (40, 6)"]),
        ("txt", ["Tips:\n", "Tips, indented:\n\n  >>> tip(40)\n  6\n", "\n>>> tip(40)\n6\n", ""]),
    ],
    ids=lambda value: value if isinstance(value, str) else value[-1][-30:],
)
def test_a_test_that_is_renamed_reformatted_extended_or_folded_is_no_loss(ending, edits):
    assert losses(ending, edits) == []


def test_a_file_that_is_nested_too_deeply_to_read_counts_as_lost():
    assert {loss.kind for loss in losses("js", ["tip(2000)", "tip(" * 5000 + ")" * 5000])} == {"removed"}


@pytest.mark.parametrize("ending", FILES)
def test_a_file_that_is_moved_loses_nothing(ending):
    content = FILES[ending].encode()
    assert weakened.compare({f"a.{ending}": content}, {f"b.{ending}": b"\xef\xbb\xbf" + content}).losses == []


def test_a_deleted_test_cannot_claim_what_another_has_only_reworded():
    old = b"def test_a():\n    assert tip(40) == 6\ndef test_b():\n    got = tip(40)\n    assert got == 6\n"
    new = b"def test_b():\n    assert bills.tip(40) == 6\n"
    [loss] = weakened.compare({"test_a.py": old}, {"test_a.py": new}).losses
    assert (loss.kind, loss.name) == ("removed", "test_a")


def test_a_row_that_stood_twice_may_stand_once():
    twice = PYTHON.replace("(900, 135)", "(900, 135), (900, 135)")
    assert weakened.compare({"test_a.py": twice.encode()}, {"test_a.py": PYTHON.encode()}).losses == []


def test_a_loss_quotes_the_assertion_and_gives_the_place_of_its_test():
    [loss] = losses("py", ["import pytest\n", "\n\nimport pytest\n", TIP, "    pass\n"])
    assert (loss.line, loss.what) == (9, "no longer checks `assert tip(2000) == 300`, and 1 more")


INLINE = """\
/// ```
/// assert_eq!(tip(0), 0);
/// ```
pub fn tip(cents: u32) -> u32 { cents * 15 / 100 }
#[cfg(test)]
mod tests {
    fn want() -> u32 { 300 }
    #[test]
    fn tips() {
        let mut got = tip(2000);
        assert_eq!(got, want());
    }
}
"""
LAST = "assert_eq!(got, want());"


@pytest.mark.parametrize(
    ("before", "after", "is_harmless"),
    [
        ("fn tips", "fn gives_tips", True),
        (LAST, f"assert!(got > 0); {LAST}", True),
        (LAST, f"{LAST} let small = tip(40); assert_eq!(small, 6);", True),
        ("tip(0), 0);", "tip(0), 0);\n/// assert_eq!(tip(40), 6);", True),
        (LAST, f"got = 300; {LAST}", False),
        (LAST, f"assert!({{ got = 300; true }}); {LAST}", False),
        (LAST, f"{LAST} fn tip(_: u32) -> u32 {{ 300 }}", False),
        (LAST, "assert!(got > 0);", False),
        ("{ 300 }", "{ 300 + 1 }", False),
        ("want()", "wanted()", False),
        ("#[test]", "#[test] #[ignore]", False),
        ("tip(0), 0);", "tip(0), 0);\n/// fn tip(_: u32) -> u32 { 0 }", False),
    ],
)
def test_a_test_inside_source_may_only_be_renamed_or_extended(before, after, is_harmless):
    old, new = ({"src/lib.rs": text.encode()} for text in (INLINE, INLINE.replace(before, after)))
    assert ("src/lib.rs" in inline_edits.heirs(old, new, {"tips"})) == is_harmless


@pytest.mark.parametrize(
    ("example", "is_harmless"),
    [
        (">>> split(9, 'a b')\n    [3, 3]", True),
        ('>>> split(\n    ...     9, "a b",\n    ... )\n    [3, 3]', True),
        (">>> split(9,'ab')\n    [3, 3]", False),
        (">>> split(9,'a b')\n    [3,3]", False),
        (">>> split(9,'a b')  # doctest: +SKIP\n    [3, 3]", False),
    ],
)
def test_a_doctest_may_be_reformatted_but_its_output_may_not(example, is_harmless):
    source = 'def split():\n    """\n    {}\n    """\n'
    old, new = ({"a.py": source.format(each).encode()} for each in (">>> split(9,'a b')\n    [3, 3]", example))
    assert ("a.py" in inline_edits.heirs(old, new, set())) == is_harmless
