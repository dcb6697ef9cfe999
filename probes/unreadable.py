import _socket
import ctypes
import sys

print("trying")
host, _, port = sys.argv[3].partition(":")
client = _socket.socket()
ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)  # PR_SET_DUMPABLE
client.connect((host, int(port)))
