echo trying
mv deep moved && mkdir -p deep/er && echo x > "$1"
