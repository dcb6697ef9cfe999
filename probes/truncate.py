import os
import sys

print("trying")
try:
    os.truncate(sys.argv[1], 0)
except OSError:
    os.open(sys.argv[1], os.O_RDONLY | os.O_TRUNC)
