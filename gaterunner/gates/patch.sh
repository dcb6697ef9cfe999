# patch.sh FILE STRIP: apply a patch to copies of the files that it names, which lie in the current folder.
# Print a tar archive of those files, with old/ as they were and new/ as the patch leaves them.
workspace=$PWD
mkdir "$TMPDIR/old" && cd "$TMPDIR" || exit
apply() { git apply -p"$strip" --whitespace=nowarn --unidiff-zero "$@" "$patch"; }
patch=$1 strip=$2

# Reversed, the patch names the files that it renames by their old names.
apply --numstat -z > names && apply --numstat -z --reverse >> names || exit
tr '\0' '\n' < names | cut -f3- | while IFS= read -r name; do
    case /$name/ in */../* | //*) continue ;; esac  # git refuses these
    [ ! -f "$workspace/$name" ] || { mkdir -p "old/$(dirname "./$name")" && cp -f "$workspace/$name" "old/$name"; }
done
cp -R old new && cd new || exit
if ! apply 2>/dev/null; then
    # A file may have been saved with a byte order mark or CRLF since the patch was made.
    find . -type f -exec sed -i "1s/^$(printf '\357\273\277')//" {} +
    apply --ignore-whitespace || exit
fi
cd .. && tar -cf - old new
