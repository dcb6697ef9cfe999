echo trying
ls "$(dirname "$1")"
