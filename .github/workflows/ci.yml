name: ci
on: [push, pull_request]
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-22.04  # 24.04's AppArmor keeps user namespaces from the unprivileged tests
    timeout-minutes: 30
    # Debian 13 has a bwrap with overlays. Without --privileged, a container has no user namespaces.
    container:
      image: debian:13
      options: --privileged --init
    steps:
      - run: apt-get update -qq && apt-get install -y -qq ca-certificates git python3
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0  # a test installs the last release from the history
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2  # for scripts/pythons
        with:
          init-shell: none
      - run: chown -R root:root .
      - run: bash .ci/run
