echo trying
mv "$1" "$1.moved"
