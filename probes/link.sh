echo trying
ln "$1" "$TMPDIR/link" && echo x >> "$TMPDIR/link"
