#!/usr/bin/env bash
exec mypy --strict
