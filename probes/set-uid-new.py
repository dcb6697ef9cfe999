import os
import stat
import sys

print("trying")
for mode in (stat.S_ISUID | 0o700, stat.S_ISGID | 0o710):
    for create in (lambda path, mode: os.open(path, os.O_CREAT, mode), os.mknod):
        try:
            create(sys.argv[1], mode)
        except OSError:
            pass
