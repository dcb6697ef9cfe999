echo trying
for folder in "$TMPDIR" "$HOME"; do
    echo x > "$folder/$1" && echo "$folder"
done
