# shellcheck shell=sh
# Read by the shell before the user's command, with BOTFLEET_HOOKS set to this folder.
# BOTFLEET_ADDED_<NAME> holds what was added to NAME, so that a hook can take it out again.

botfleet_hook_python() {
    export BOTFLEET_ADDED_PYTHONPATH="$BOTFLEET_HOOKS/python${PYTHONPATH:+:}"
    export PYTHONPATH="$BOTFLEET_ADDED_PYTHONPATH${PYTHONPATH-}"
}

# A file that cannot be loaded still fails the run, but must not hide the other tests.
# The setting is for a pytest that starts without our PYTHONPATH. Versions before 8 ignore it.
botfleet_hook_pytest() {
    export BOTFLEET_ADDED_PYTEST_ADDOPTS="--continue-on-collection-errors -o verbosity_test_cases=1${PYTEST_ADDOPTS:+ }"
    export PYTEST_ADDOPTS="$BOTFLEET_ADDED_PYTEST_ADDOPTS${PYTEST_ADDOPTS-}"
}

botfleet_hook_node() {
    export BOTFLEET_ADDED_NODE_OPTIONS="${NODE_OPTIONS:+ }$1"
    export NODE_OPTIONS="${NODE_OPTIONS-}$BOTFLEET_ADDED_NODE_OPTIONS"
}

# For scripts that replace NODE_OPTIONS. A version manager's `node` could find ours again, and loop.
botfleet_wrap_node() {
    BOTFLEET_NODE=$(command -v node) || return 0
    case $(head -c 4 "$BOTFLEET_NODE" 2>/dev/null) in
    '#!'*) return 0 ;;
    esac
    case $(readlink "$BOTFLEET_NODE") in
    *mise | *shim) return 0 ;;
    esac
    export BOTFLEET_NODE BOTFLEET_ADDED_PATH="$BOTFLEET_HOOKS/bin:"
    export PATH="$BOTFLEET_ADDED_PATH$PATH"
}

# Only `go test` knows -test.v. The variable GOFLAGS would override `go env -w`, so unless it is
# set already, the flag goes into a copy of Go's settings.
botfleet_hook_go() {
    if [ -n "${GOFLAGS-}" ]; then
        export GOFLAGS="-test.v=true $GOFLAGS"
        return
    fi
    set -- "${XDG_CONFIG_HOME:-${HOME-}/.config}/go/env"
    [ -f "$1" ] || set -- "${HOME-}/Library/Application Support/go/env"
    set -- "${GOENV:-$1}"
    if [ -f "$1" ]; then
        sed 's/^GOFLAGS=/&-test.v=true /' "$1" >>"$BOTFLEET_HOOKS/go.env" || return 0
    fi
    export GOENV="$BOTFLEET_HOOKS/go.env"
}

export NEXTEST_STATUS_LEVEL="${NEXTEST_STATUS_LEVEL:-skip}"
