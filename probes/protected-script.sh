echo trying
echo "# x" >> "$0"
