echo trying
echo x > "$1.new"
