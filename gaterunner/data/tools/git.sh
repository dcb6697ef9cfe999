# git, for gaterunner's own questions about a workspace. It runs as a gate, because a repository's
# settings can name programs for git to run.
exec git -c core.fsmonitor=false "$@"
