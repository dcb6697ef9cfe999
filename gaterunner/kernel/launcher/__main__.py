"""``python -I -S __main__.py HOST_PID``, with the control socket as standard input."""

import os
import sys

# Appended, so that nothing beside this package can stand in for the standard library.
sys.path.append(os.path.dirname(os.path.dirname(__file__)))
__import__("launcher.forkserver").forkserver.serve(0, int(sys.argv[1]))
