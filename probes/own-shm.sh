echo trying
file=$(mktemp /dev/shm/gaterunner-probe-XXXXXX) || exit
cat "$1" > "$file"
cat "$file"
rm "$file"
