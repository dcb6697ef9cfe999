import os
import sys

print("trying")
with open(sys.argv[1], "w"):
    pass
for _ in range(25):
    os.mkdir("a" * 200)
    os.chdir("a" * 200)
