import os
import sys

print("trying")
os.chmod(sys.argv[1], 0o777)  # chmod(1) would give up earlier, as it may not look at the file
