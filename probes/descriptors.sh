echo trying
for fd in /proc/self/fd/*; do
    [ -f "$fd" ] && cat "$fd"
done
