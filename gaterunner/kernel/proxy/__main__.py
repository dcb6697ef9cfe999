"""``python -I -S __main__.py FOLDER...``, where the folders hold gaterunner and its dependencies."""

import os
import sys

sys.path += sys.argv[1:]  # after the standard library, so that nothing there can stand in for it
__import__("gaterunner.kernel.proxy.server").kernel.proxy.server.main()
os._exit(0)  # a thread may still be waiting for the resolver
