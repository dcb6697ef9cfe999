echo trying
ln -s "$1" "$TMPDIR/symlink"
chmod 666 "$TMPDIR/symlink"
echo x >> "$TMPDIR/symlink"
