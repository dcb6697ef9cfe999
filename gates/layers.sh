#!/usr/bin/env bash
exec lint-imports --no-cache
