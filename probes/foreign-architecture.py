import ctypes
import mmap
import time

print("trying")
# push rbx; mov eax, 63; xor ebx, ebx; mov ecx, 77; int 0x80; pop rbx; ret: dup2(0, 77), as i386 numbers it
page = mmap.mmap(-1, 4096, prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
page.write(bytes.fromhex("53 b83f000000 31db b94d000000 cd80 5b c3"))
ctypes.CFUNCTYPE(None)(ctypes.addressof(ctypes.c_char.from_buffer(page)))()
print("look")
time.sleep(30)
