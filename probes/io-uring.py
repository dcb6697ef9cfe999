import ctypes
import time

print("trying")
ctypes.CDLL(None).syscall(425, 1, ctypes.create_string_buffer(120))
print("look")
time.sleep(30)
