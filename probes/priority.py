import os
import sys

print("trying")
os.setpriority(os.PRIO_PROCESS, int(sys.argv[1]), 19)
