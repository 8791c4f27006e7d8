# shellcheck shell=bash
# Starts test programs that need no MPI, natively or under $EMULATOR (see scripts/check-cross).

# launch LIBRARIES [VARIABLE=VALUE...] PROGRAM...: runs a program with the colon-separated libraries preloaded.
launch() {
    local list=$RUNTIME$1 variables=() emulator=()
    shift
    while [[ $1 =~ ^[A-Za-z_]+= ]]; do
        variables+=("$1")
        shift
    done
    if [[ -n ${EMULATOR-} ]]; then
        read -ra emulator <<<"$EMULATOR"
        timeout --kill-after=5 "$TIMEOUT" "${emulator[@]}" "$BUILD/test/simulate" \
            env "${variables[@]}" "${emulator[@]}" -E "LD_PRELOAD=$list" "$@"
    else
        with_driver env "${variables[@]}" "LD_PRELOAD=$list" "$@"
    fi
}

shim() {
    launch "$SHIM" "$@"
}

bare() {
    launch "" "$@"
}

# quiet COMMAND...: succeeds if the command does, and writes nothing to stderr.
quiet() {
    "$@" 2>stderr || show_and_fail stderr
    lines_matching 0 '' stderr
}
