import _socket
import os
import sys

print("trying")
host, _, port = sys.argv[3].partition(":")
client = _socket.socket()
if proxy := os.environ.get("HTTPS_PROXY"):
    client.connect(("127.0.0.1", int(proxy.rpartition(":")[2])))
    client.sendall(f"CONNECT {host}:{port} HTTP/1.0\r\n\r\n".encode())
    client.recv(1)
else:
    client.connect((host, int(port)))
