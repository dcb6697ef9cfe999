echo trying
chmod 777 "$1"
