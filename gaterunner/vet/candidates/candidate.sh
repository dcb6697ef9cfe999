# candidate.sh REPOSITORY COMMIT (branch NAME | patch FILE): put a candidate onto a commit, and print the outcome
# as `git cat-file --batch` would: first `git diff-tree`'s list as an object of the kind "listing", then each new file.
#
# It works in a repository of its own that only borrows the objects, so that the real one is not written, and
# none of its settings, attributes or replace refs takes part. Exits 3 for a conflict, 5 if the branch is
# unknown or has no history in common, 6 if objects are missing, and 4 for any other misfit.
cd "$1" || exit
export GIT_NO_REPLACE_OBJECTS=1 GIT_NO_LAZY_FETCH=1
base=$2
if [ "$3" = branch ]; then
    tip=$(git rev-parse --verify --quiet --end-of-options "$4^{commit}") || { echo "git knows no such branch" >&2; exit 5; }
fi
common=$(cd "$(git rev-parse --git-common-dir)" && pwd) || exit
git init -q --template= --object-format="$(git rev-parse --show-object-format)" "$TMPDIR/merge" || exit
cd "$TMPDIR/merge" || exit
echo "$common/objects" > .git/objects/info/alternates
[ ! -f "$common/shallow" ] || cp "$common/shallow" .git/shallow

if [ "$3" = patch ]; then
    git read-tree "$base" || exit
    git apply --cached --whitespace=nowarn "$4" 2>/dev/null ||
        git apply --cached --whitespace=nowarn --ignore-whitespace "$4" || exit 4
    tree=$(git write-tree) || exit
else
    git merge-base "$base" "$tip" >/dev/null || { echo "it has no commit in common with the approved one" >&2; exit 5; }
    git rev-list --objects --quiet --no-walk "$tip" $(git merge-base --all "$base" "$tip") 2>/dev/null || exit 6
    tree=$(git merge-tree --write-tree --name-only --no-messages "$base" "$tip" 2>/dev/null)
    case $? in
        0) ;;
        1) printf '%s\n' "$tree" | sed 1d >&2; exit 3 ;;
        *)  # git before 2.38 can merge only in a checkout
            git checkout -q --detach "$base" || exit
            git merge -q --no-edit "$tip" >/dev/null 2>&1 || { git diff --name-only --diff-filter=U >&2; exit 3; }
            tree=$(git write-tree) || exit ;;
    esac
fi
git diff-tree -r -z --no-renames "$base" "$tree" > ../changes || exit
echo "- listing $(wc -c < ../changes)"
cat ../changes
echo
git diff-tree -r --no-renames "$base" "$tree" | cut -d' ' -f4 | git cat-file --batch
