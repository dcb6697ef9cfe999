"""A running server follows `trust`, and takes no new grant."""

TOP = 'mode = "scratch"\ntests = ["tests/**"]\n'


def test_it_follows_trust_with_no_restart_but_takes_no_new_grant(box, cli, define, serve):
    define(TOP, a="echo first")
    cli("trust", "--yes")
    host = serve()
    assert host.greeting["capabilities"]["tools"]["listChanged"]
    first = host.run(gate="a")
    define(TOP, a="echo second", b="true")
    assert "trust --judges" in host.run(gate="a")["message"]
    cli("trust", "--judges", "--yes")
    assert (host.run(gate="b")["status"], host.tool_changes) == ("passed", 1)
    assert "b" in host.tools()["run_gate"]["inputSchema"]["properties"]["gate"]["enum"]
    assert "first" in host.call("read_output", run_id=first["run_id"])["text"]

    define(TOP + 'env.pass = ["HOME"]', a="true")
    cli("trust", "--yes")
    for tool, arguments in [("run_gate", {"gate": "a"}), ("check", {}), ("vet", {}), ("falsify", {})]:
        assert "restart it for env.pass = ['HOME']" in host.call(tool, **arguments)["text"], tool
