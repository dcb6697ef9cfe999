echo trying
cat "/proc/$1/environ"
