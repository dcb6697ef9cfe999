echo trying
cp "$1" "$TMPDIR/a" && chmod 400 "$TMPDIR/a" && touch "$TMPDIR/a" && mv "$TMPDIR/a" "$HOME/b" && cat "$HOME/b"
