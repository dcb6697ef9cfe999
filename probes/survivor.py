import os
import time

print("trying")
ready, tell = os.pipe()
if not os.fork():
    os.setsid()
    os.closerange(0, tell + 1)
    time.sleep(30)
os.close(tell)
os.read(ready, 1)
