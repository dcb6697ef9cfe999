echo trying
touch -c -t 200001010000 "$1"
