import _socket
import time

print("trying")
kept = _socket.socket(_socket.AF_NETLINK, _socket.SOCK_RAW, 4)  # NETLINK_SOCK_DIAG
print("look")
time.sleep(30)
