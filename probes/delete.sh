echo trying
rm -f "$1"
