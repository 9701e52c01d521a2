# Prints the seconds to wait before reconnect attempt number $1.
echo 1
