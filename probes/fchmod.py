import os
import sys

print("trying")
os.fchmod(os.open(sys.argv[1], os.O_RDONLY), 0o777)
