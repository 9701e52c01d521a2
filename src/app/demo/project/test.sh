expect() {
    got=$(sh backoff.sh "$1")
    [ "$got" = "$2" ] || { echo "attempt $1: wanted $2 s, got $got s"; exit 1; }
    echo "ok: attempt $1 waits $2 s"
}

expect 1 1
