import ctypes
import sys

print("trying")
libc = ctypes.CDLL(None)
libc.shmat.restype = ctypes.c_long
if (address := libc.shmat(int(sys.argv[1]), None, 0)) != -1:
    ctypes.memset(address, 1, 1)
