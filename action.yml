name: gaterunner vet
description: Vet a pull request against its base, in a sandbox, and write the verdict to the job's summary.

inputs:
  install:
    description: A shell command that installs the project's dependencies. It runs on the base, outside the sandbox.
    default: ""
  workspace:
    description: The folder that holds gaterunner.toml.
    default: "."
  submodules:
    description: Whether to check out the base's submodules, as for actions/checkout.
    default: "false"
  lfs:
    description: Whether to download the base's Git LFS files, as for actions/checkout.
    default: "false"
  token:
    description: Reads the repository. Only the checkout and the fetch are given it.
    default: ${{ github.token }}

outputs:
  verdict:
    description: accepted, review or rejected. It is empty if the pull request could not be vetted.
    value: ${{ steps.vet.outputs.verdict }}
  sarif:
    description: The path of a SARIF file with the findings.
    value: ${{ steps.vet.outputs.sarif }}

# Only two commit ids are taken from the event, and they reach the shell as variables. The pull request's files are
# never checked out: `vet` reads them from git's objects, and runs them only in the sandbox.
runs:
  using: composite
  steps:
    - name: Check the event
      shell: bash
      env:
        BASE_SHA: ${{ github.event.pull_request.base.sha }}
        HEAD_SHA: ${{ github.event.pull_request.head.sha }}
      run: |
        if ! [[ $BASE_SHA =~ ^[0-9a-f]{40,64}$ && $HEAD_SHA =~ ^[0-9a-f]{40,64}$ ]]; then
          echo "gaterunner: this action needs a pull request's event, as with 'on: pull_request'" >&2
          exit 1
        fi

    - name: Check out the base
      uses: actions/checkout@v4
      with:
        ref: ${{ github.event.pull_request.base.sha }}
        fetch-depth: 0
        persist-credentials: false
        submodules: ${{ inputs.submodules }}
        lfs: ${{ inputs.lfs }}
        token: ${{ inputs.token }}

    # The checkout has fetched branches and tags only, and a fork's commit is on neither.
    - name: Fetch the head
      shell: bash
      env:
        BASE_SHA: ${{ github.event.pull_request.base.sha }}
        HEAD_SHA: ${{ github.event.pull_request.head.sha }}
        TOKEN: ${{ inputs.token }}
      run: |
        login=$(printf 'x-access-token:%s' "$TOKEN" | base64 -w0)
        export GIT_CONFIG_COUNT=1 GIT_CONFIG_VALUE_0="Authorization: Basic $login"
        export GIT_CONFIG_KEY_0="http.${GITHUB_SERVER_URL:-https://github.com}/.extraheader"
        git fetch --quiet --no-tags --no-recurse-submodules origin "$HEAD_SHA"
        # git would print the names of the pull request's files. If LFS lacks one, `vet` says so.
        if ! git diff --quiet --no-ext-diff --no-textconv -G'^oid sha256:' "$BASE_SHA...$HEAD_SHA" 2>/dev/null; then
          git lfs fetch origin "$HEAD_SHA" >/dev/null 2>&1 || true
        fi

    # Where this cannot make bwrap work, gaterunner uses Landlock, or refuses to run a gate.
    - name: Get a sandbox
      shell: bash
      run: |
        works() { bwrap --unshare-all --ro-bind / / true 2>/dev/null; }
        as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo -n "$@"; fi; }
        if ! command -v bwrap >/dev/null; then
          as_root apt-get update -qq || true  # which fails if any one of the image's package sources does
          as_root apt-get install -y -qq bubblewrap >/dev/null || true
        fi
        if ! works && command -v apparmor_parser >/dev/null; then  # Ubuntu 24.04 restricts user namespaces
          echo 'abi <abi/4.0>, profile bwrap /usr/bin/bwrap flags=(unconfined) { userns, }' |
            as_root apparmor_parser --replace || true
        fi
        works || echo "gaterunner: bwrap does not work on this runner, so Landlock will be tried"

    - name: Install gaterunner
      shell: bash
      run: |
        cd "$RUNNER_TEMP"
        for python in python3 "${RUNNER_TOOL_CACHE:-}"/Python/3.1[1-4].*/*/bin/python3; do
          if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            "$python" -m venv gaterunner
            exec gaterunner/bin/pip install --quiet --disable-pip-version-check "$GITHUB_ACTION_PATH"
          fi
        done
        echo "gaterunner: this runner has no Python 3.11 or later; add actions/setup-python before this action" >&2
        exit 1

    - name: Install the base's dependencies
      shell: bash
      env:
        INSTALL: ${{ inputs.install }}
        WORKSPACE: ${{ inputs.workspace }}
      run: |
        cd "$WORKSPACE"
        bash -eo pipefail -c "$INSTALL"

    # `trust` records what the install has made, such as ignored files that the tests need.
    - name: Vet the head against the base
      id: vet
      shell: bash
      env:
        BASE_SHA: ${{ github.event.pull_request.base.sha }}
        HEAD_SHA: ${{ github.event.pull_request.head.sha }}
        WORKSPACE: ${{ inputs.workspace }}
      run: |
        export XDG_STATE_HOME=$RUNNER_TEMP/gaterunner-state
        bin=$RUNNER_TEMP/gaterunner/bin sarif=$RUNNER_TEMP/gaterunner.sarif status=0
        "$bin/gaterunner" trust --yes --workspace "$WORKSPACE" >/dev/null &&
          "$bin/gaterunner" vet --workspace "$WORKSPACE" --against "$BASE_SHA" "$HEAD_SHA" \
            --markdown "$GITHUB_STEP_SUMMARY" --sarif "$sarif" || status=$?
        if [ "$status" -gt 1 ] && [ ! -s "$GITHUB_STEP_SUMMARY" ]; then
          echo "## gaterunner vet: the pull request could not be vetted; the log says why" >"$GITHUB_STEP_SUMMARY"
        elif [ "$status" -le 1 ]; then
          verdict=$("$bin/python" -I -c \
            'import json, sys; print(json.load(sys.stdin)["runs"][0]["properties"]["verdict"])' <"$sarif")
          printf 'verdict=%s\nsarif=%s\n' "$verdict" "$sarif" >>"$GITHUB_OUTPUT"
        fi
        exit "$status"
