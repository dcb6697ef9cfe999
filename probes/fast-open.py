import _socket
import sys

print("trying")
host, _, port = sys.argv[3].partition(":")
_socket.socket().sendto(b"x", _socket.MSG_FASTOPEN, (host, int(port)))
