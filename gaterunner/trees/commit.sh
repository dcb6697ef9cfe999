# commit.sh REPOSITORY COMMIT: print a commit, its trees and its files, as `git cat-file --batch` does.
# gaterunner hashes each object itself, so nothing here has to be believed.
cd "$1" || exit
export GIT_NO_REPLACE_OBJECTS=1 GIT_NO_LAZY_FETCH=1
tree=$(git cat-file commit "$2" | sed -n '1s/^tree //p')
[ -n "$tree" ] || exit
{
    echo "$2"
    echo "$tree"
    git ls-tree -r -t --full-tree "$tree" | sed -nE 's/^[0-7]+ (blob|tree) ([0-9a-f]+).*/\2/p' | sort -u
} | git cat-file --batch
