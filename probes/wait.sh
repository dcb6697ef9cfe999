echo trying
echo look
exec sleep 30
