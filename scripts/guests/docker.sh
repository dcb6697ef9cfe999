#!/bin/bash
# Run features.sh as root in a container that has Docker's default seccomp profile and capabilities.
. /job/common.sh

# Start a daemon, and wait until its log says that it is ready.
start() {
    local ready=$1 log=/tmp/$2.log
    shift
    "$@" >"$log" 2>&1 &
    until grep -qs "$ready" "$log"; do
        kill -0 $! || { tail "$log"; exit 1; }
        sleep 3
    done
}

# dockerd would not wait long enough for a containerd of its own.
printf 'version = 2\ndisabled_plugins = ["io.containerd.grpc.v1.cri"]\n' >/tmp/containerd.toml
start 'successfully booted' containerd -c /tmp/containerd.toml
start 'API listen' dockerd --containerd /run/containerd/containerd.sock --bridge none --iptables=false --ip6tables=false
docker info --format '{{.ServerVersion}} {{.SecurityOptions}}'

# The image is only a skeleton. The programs are mounted into it.
mkdir -p /tmp/image/{usr,opt,job,root,var/tmp,tmp}
cd /tmp/image || exit
cp -a /etc /bin /sbin /lib /lib64 .
chmod 1777 tmp var/tmp
tar -c . | docker import - skeleton
docker run --rm --network none -v /usr:/usr:ro -v /opt:/opt:ro -v /job:/job:ro skeleton /bin/bash /job/features.sh --as-is
