# sparse.sh REPOSITORY: print the files that a sparse checkout leaves out, as `git cat-file --batch` would: first the
# index's rows for them, as an object of the kind "listing", and then their blobs.
cd "$1" || exit
export GIT_NO_REPLACE_OBJECTS=1 GIT_NO_LAZY_FETCH=1 GIT_OPTIONAL_LOCKS=0
git -c core.fsmonitor=false ls-files -z -t --stage > "$TMPDIR/index" || exit
grep -az '^S ' "$TMPDIR/index" > "$TMPDIR/listing"
echo "- listing $(wc -c < "$TMPDIR/listing")"
cat "$TMPDIR/listing"
echo
git -c core.fsmonitor=false ls-files -t --stage | sed -nE 's/^S 1[02]0[0-7]{3} ([0-9a-f]+) .*/\1/p' | git cat-file --batch
