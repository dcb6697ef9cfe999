#!/bin/busybox sh
# The guest's first process. scripts/kernels fills in the words between @ signs.
/bin/busybox --install -s /bin
# Twice, since the order in which the modules depend on each other differs by kernel.
for _ in 1 2; do
    for name in @MODULES@; do insmod "/modules/$name" 2>/dev/null && rm "/modules/$name"; done
done
mount -t devtmpfs dev /dev
until [ -e /dev/vda ]; do sleep 1; done
mount -t ext4 /dev/vda /new
ip link set lo up
script=@SCRIPT@
cat >/new/job/main.sh <<MAIN
export PATH=/usr/sbin:/usr/bin
ldconfig
bash /job/$script.sh
echo "the guest exited \$?"
busybox poweroff -f
MAIN

if [ $script = cgroup ]; then
    cat >/new/etc/systemd/system/job.service <<UNIT
[Unit]
Wants=basic.target dbus.service
After=basic.target dbus.service
[Service]
ExecStart=/bin/bash /job/main.sh
StandardOutput=tty
UNIT
    exec switch_root /new /usr/lib/systemd/systemd --unit=job.service --show-status=no
fi
mount -t proc proc /new/proc
mount -t sysfs sys /new/sys
mount -t cgroup2 cgroup /new/sys/fs/cgroup
mount -t securityfs security /new/sys/kernel/security
mount -t devtmpfs dev /new/dev
mkdir /new/dev/pts /new/dev/shm
mount -t devpts -o ptmxmode=666 pts /new/dev/pts
for folder in tmp run dev/shm; do mount -t tmpfs tmpfs /new/$folder; done
ln -s /proc/self/fd /new/dev/fd
exec switch_root /new /bin/bash /job/main.sh
