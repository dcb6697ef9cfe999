echo trying
echo x > "$1"
