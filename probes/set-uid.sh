echo trying
: > "$1"
chmod u+s "$1"
