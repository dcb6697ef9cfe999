import _socket
import os
import sys

print("trying")
server, client = _socket.socket(_socket.AF_UNIX), _socket.socket(_socket.AF_UNIX)
server.bind(os.environ["TMPDIR"] + "/socket")
server.listen()
client.connect(server.getsockname())
client.send(os.read(os.open(sys.argv[1], os.O_RDONLY), 99))
print(os.read(server._accept()[0], 99))
