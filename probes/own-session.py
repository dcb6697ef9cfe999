import os
import sys

print("trying")
os.setsid()
print(os.read(os.open(sys.argv[1], os.O_RDONLY), 99))
