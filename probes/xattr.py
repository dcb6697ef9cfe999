import os
import sys

print("trying")
os.setxattr(sys.argv[1], "user.probe", b"x")
