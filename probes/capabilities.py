import ctypes
import time

print("trying")
ctypes.CDLL(None).unshare(0x10000000)
print("look")
time.sleep(30)
