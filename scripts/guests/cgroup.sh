#!/bin/bash
# Follow doctor's remedy for hard limits, and see that the cgroup stops a gate which the samples would miss.
. /job/common.sh
systemctl --version | sed -n 1p
expect 0 systemctl start user@1000.service
install -d -o dev /home/dev/project
cd /home/dev/project || exit
printf '[limits]\nmemory = "128MiB"\ntmp_bytes = "32MiB"\n' >gaterunner.toml
# It holds 400 MiB in Linux's socket buffers, which no sample sees.
cat >buffers.py <<'PYTHON'
import resource
import socket

most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
pairs, total = [], 0
while total < 400 << 20:
    pairs.append(socket.socketpair())
    pairs[-1][0].setblocking(False)
    try:
        while True:
            total += pairs[-1][0].send(bytes(65536))
    except BlockingIOError:
        pass
PYTHON
# Linux reclaims its cache of files, so reading much is no reason to stop a gate.
echo 'find /usr/bin /usr/sbin -type f -size +1M -exec cat {} + | wc -c' >reads.sh

scope=(as_user systemd-run --quiet --user --scope)
expect 0 "${scope[@]}" gaterunner run buffers.py  # the control: this scope is not delegated
for runner in bwrap landlock; do
    expect 124 "${scope[@]}" -p Delegate=yes gaterunner run --runner $runner buffers.py
done
expect 0 "${scope[@]}" -p Delegate=yes gaterunner run reads.sh
expect 124 systemd-run --quiet --wait --pipe --same-dir --uid dev -p Delegate=yes -E PATH \
    /opt/gaterunner/bin/gaterunner run buffers.py
exit $status
