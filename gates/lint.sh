#!/usr/bin/env bash
# Both run, so that one answer holds everything there is to mend.
status=0
ruff check --no-fix . || status=1
ruff format --check . || status=1
exit "$status"
