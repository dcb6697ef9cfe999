import _socket
import os
import sys

print("trying")
server, client = _socket.socket(), _socket.socket()
server.bind(("127.0.0.1", 0))
server.listen()
client.connect(server.getsockname())
client.send(os.read(os.open(sys.argv[1], os.O_RDONLY), 99))
print(os.read(server._accept()[0], 99))
