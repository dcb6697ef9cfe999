echo trying
cp "$1" copied && cat copied
