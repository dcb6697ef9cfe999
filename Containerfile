# gaterunner on top of a project's toolchain, for macOS and Windows. docs/hosts.md says how to use it.
# BASE is any image that is built on Debian 12 or later, such as node:24 or golang:1.
ARG BASE=debian:13-slim
FROM ${BASE}

RUN apt-get update \
    && apt-get install -y --no-install-recommends bubblewrap ca-certificates git libseccomp2 python3 python3-venv \
    && rm -rf /var/lib/apt/lists/*

COPY LICENSE README.md pyproject.toml /tmp/source/
COPY gaterunner /tmp/source/gaterunner
COPY policy /tmp/source/policy
COPY probes /tmp/source/probes
RUN /usr/bin/python3 -m venv /opt/gaterunner \
    && /opt/gaterunner/bin/pip install --no-cache-dir /tmp/source \
    && ln -s /opt/gaterunner/bin/gaterunner /usr/local/bin/gaterunner \
    && rm -rf /tmp/source

# Pins, keys and the ledger must outlast a container, so mount a volume here.
ENV XDG_STATE_HOME=/state
WORKDIR /workspace
CMD ["bash"]
