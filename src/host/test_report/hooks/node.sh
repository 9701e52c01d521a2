#!/bin/sh
# Stands in for `node`, and puts our hook back into a NODE_OPTIONS that a script has replaced.
case ${NODE_OPTIONS-} in
*"${BOTFLEET_ADDED_NODE_OPTIONS-}"*) ;;
*) export NODE_OPTIONS="${NODE_OPTIONS-} $BOTFLEET_ADDED_NODE_OPTIONS" ;;
esac
if [ -n "${BOTFLEET_NODE-}" ]; then
    exec "$BOTFLEET_NODE" "$@"
fi
# A tool has passed on PATH alone, so the real program is the next one on it.
PATH=${PATH#*"${0%/*}:"}
exec node "$@"
