from gaterunner.diagnose.connections import may_propose


def test_a_hint_proposes_ordinary_services():
    entries = ["localhost:5432", "a.org:443", "10.0.0.7:80", "127.0.0.2:80", "/run/postgresql/s", "metadatabase.org:80"]
    assert [entry for entry in entries if not may_propose(entry)] == []


def test_a_hint_proposes_nothing_that_gives_the_host_away():
    entries = ["169.254.169.254:80", "[fd00:ec2::254]:80", "0.0.0.0:80", "metadata.google.internal:80", "metadata:80"]
    entries += ["localhost:2375", "a.org:2376", "/var/run/docker.sock", "/run/user/1/podman/podman.sock"]
    entries += ["/run/containerd/containerd.sock", "/run/user/1/bus", "/tmp/.X11-unix/X0", "/tmp/ssh-a/agent.1"]
    assert [entry for entry in entries if may_propose(entry)] == []
