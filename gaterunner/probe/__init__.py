"""`gaterunner probe`: real spawns that try to break each promise, judged by the host."""
