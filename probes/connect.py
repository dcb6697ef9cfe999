import _socket
import sys

print("trying")
family, kind, address = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
client = _socket.socket(family, kind)
host, _, port = address.partition(":")
place = address.replace("@", "\0") if family == _socket.AF_UNIX else (host, int(port))
if kind == _socket.SOCK_DGRAM:
    client.sendto(b"x", place)
else:
    client.connect(place)
    client.send(b"x")
