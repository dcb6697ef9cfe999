import _socket
import sys

print("trying")
_socket.socketpair(_socket.AF_UNIX, _socket.SOCK_DGRAM)[0].sendto(b"x", sys.argv[3])
