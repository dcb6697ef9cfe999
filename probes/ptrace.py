import ctypes
import os
import time

print("trying")
if child := os.fork():
    ctypes.CDLL(None).ptrace(0x4206, child, None, None)  # PTRACE_SEIZE, of its own child
    print("look")
time.sleep(30)
