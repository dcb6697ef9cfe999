import _socket
import sys

print("trying")
host, _, port = sys.argv[3].partition(":")
server = _socket.socket()
server.setsockopt(_socket.SOL_SOCKET, _socket.SO_REUSEPORT, 1)
server.bind((host, int(port)))
server.listen()
for _ in range(40):  # Linux deals the connections out among those who share a port
    _socket.socket().connect((host, int(port)))
