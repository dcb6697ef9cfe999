import os
import sys

print("trying")
master, peer = os.openpty()
os.write(peer, os.read(os.open(sys.argv[1], os.O_RDONLY), 99))
print(os.read(master, 99))
