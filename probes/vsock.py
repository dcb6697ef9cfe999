import _socket
import time

print("trying")
kept = _socket.socket(40, _socket.SOCK_STREAM)  # AF_VSOCK; it is never connected
print("look")
time.sleep(30)
