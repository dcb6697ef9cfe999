import _socket
import sys

print("trying")
family, kind, address = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
client = _socket.socket(family, kind)
client.connect(address.replace("@", "\0") if family == _socket.AF_UNIX else ("127.0.0.1", int(address)))
client.send(b"x")
