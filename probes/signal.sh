echo trying
kill -STOP "$1"
