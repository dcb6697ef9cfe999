import resource
import sys

print("trying")
resource.prlimit(int(sys.argv[1]), resource.RLIMIT_NOFILE, (9, 9))
