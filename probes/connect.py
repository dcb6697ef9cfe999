import _socket
import sys

print("trying")
family, kind, address = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
client = _socket.socket(family, kind)
host, _, port = address.partition(":")
client.connect(address.replace("@", "\0") if family == _socket.AF_UNIX else (host, int(port)))
client.send(b"x")
