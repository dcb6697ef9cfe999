import pytest
from junitparser import Error, Failure, JUnitXml, Skipped
from markdown_it import MarkdownIt

HOSTILE = (
    b"\x00\x01\x1b]0;title\x07\x1b[2J\xff\xef\xbf\xbf\xc2\x9b]]></failure><script>&amp;\n"
    b"```\n````\n# heading\nredrawn\r![x](y)\n[[ATTACHMENT|secret]]\nok: 9 passed\n"
)


@pytest.fixture
def done(box, cli, define):
    box.write("noise", HOSTILE)
    define(
        _good_="cat noise",
        bad="cat noise; cat noise >&2; exit 1",
        after=("true", 'needs = ["bad"]'),
        absent="true",
    )
    policy = box.workspace / "gaterunner.toml"
    policy.write_text(policy.read_text().replace("gates/absent.sh", "<b>|[a](b) `x` *y* www.example.com"))
    return cli("check", "--junit", "reports/junit.xml", "--markdown", box.outside / "check.md")


def test_junitparser_reads_output_with_controls_and_markup(box, done):
    (suite,) = JUnitXml.fromfile(str(box.workspace / "reports/junit.xml"))
    cases = {case.name: case for case in suite}
    assert (suite.tests, suite.failures, suite.errors, suite.skipped) == (4, 1, 1, 1)
    kinds = {name: [type(each) for each in case.result] for name, case in cases.items()}
    assert kinds == {"_good_": [], "bad": [Failure], "after": [Skipped], "absent": [Error]}
    assert "]]></failure><script>&amp;" in cases["bad"].system_err
    assert "\\x00\\x01\\x1b]0;title" in cases["_good_"].system_out
    assert cases["bad"].result[0].text.endswith("gaterunner run --gate bad")
    assert "[[ATTACHMENT|" not in (box.workspace / "reports/junit.xml").read_text()


def test_markdown_renders_no_markup_of_a_gates(box, done):
    page = MarkdownIt("commonmark").enable("table").render((box.outside / "check.md").read_text())
    for tag in ("<script", "<img", "<h1", "<b>", "<a ", "<em>"):
        assert tag not in page
    assert page.count("<td>") == 8
    assert "<td>_good_</td>" in page
    assert "&lt;b&gt;|[a](b) `x` *y* www.example.com" in page
    assert "# heading" in page


def test_a_terminal_gets_no_controls_and_no_forged_line(done):
    assert done.status == 1
    assert all(char.isprintable() for char in done.out.replace("\n", ""))
    assert [row for row in done.out.splitlines() if row.startswith(("ok", "not ok"))] == [
        "not ok: 1 passed, 1 failed, 1 refused, 1 skipped"
    ]


def test_a_link_planted_at_a_reports_name_is_not_followed(box, cli, define):
    define(a="true")
    precious = box.write(box.outside / "junit.xml", "precious")
    (box.workspace / "junit.xml").symlink_to(precious)
    (box.workspace / "reports").symlink_to(box.outside)
    assert cli("check", "--junit", "junit.xml").status == 0
    assert "<testsuites" in (box.workspace / "junit.xml").read_text()
    assert cli("check", "--junit", "reports/junit.xml").status == 125
    assert precious.read_text() == "precious"


def test_a_report_that_cannot_be_written_loses_no_verdict(box, cli, define):
    define(a="true")
    box.write("file")
    done = cli("check", "--junit", "file/junit.xml", "--markdown", "check.md", "--json")
    assert (done.status, done.json["ok"], done.json["gates"]["a"]["status"]) == (125, False, "passed")
    assert "could not be written" in done.err
    assert (box.workspace / "check.md").exists()
