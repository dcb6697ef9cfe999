# blobs.sh REPOSITORY ID...: print these objects, as `git cat-file --batch` does.
cd "$1" || exit
shift
printf '%s\n' "$@" | git --no-replace-objects cat-file --batch
