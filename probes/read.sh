echo trying
cat "$1"
