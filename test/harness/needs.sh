# shellcheck shell=bash disable=SC2034
# Tests that cannot run everywhere. Only skips.list can let one be skipped.

UNMET=

# skip_reason NAME NEED: prints "IN CI|REASON" from the first line of the list that fits, and fails if none does.
skip_reason() {
    local need ci files names reason
    while IFS='|' read -r need ci files names reason; do
        # shellcheck disable=SC2053 # these are patterns
        [[ $2 == $need && ${TEST_FILE%.test} == $files && $1 == $names && $reason ]] || continue
        echo "$ci|$reason"
        return 0
    done <<<"$(sed 's/ *| */|/g' "$SOURCE/test/harness/skips.list")" # a pipe would break at an early return
    return 1
}

# skip NAME NEED: counts the test as skipped if the list allows that, and as failed if not.
skip() {
    local line
    declare_test "$1" || return 0
    if ! line=$(skip_reason "$@" || exit); then
        record FAIL "$TEST_FILE" "$1" "skipped for want of '$2', which test/harness/skips.list does not allow"
    elif [[ $IN_CI && $line != skip\|* ]]; then
        record FAIL "$TEST_FILE" "$1" "CI must run it, but it ${line#*|}"
    else
        record skip "$TEST_FILE" "$1" "${line#*|}"
    fi
}

# is_met NEED: asks the function has_NEED, or if there is none, looks for a program of that name.
is_met() {
    local FAILURES=/dev/null # here a missing command is an answer
    if declare -F "has_$1" >/dev/null; then "has_$1" &>/dev/null </dev/null; else type -P "$1" >/dev/null; fi
}

# needs NEED [COMMAND...]: unless the need is met, skips the checks that the command makes, or with no command, those in
# the rest of the file. The command may be another `needs`.
needs() {
    (($# == 1)) || local UNMET=$UNMET
    [[ $COUNTING_FOR$UNMET ]] || is_met "$1" || UNMET=$1
    "${@:2}"
}

has_simulator() {
    simulated
}

has_gpu() {
    ! simulated
}

# shellcheck disable=SC2086 # CC may be several words
has_compiler() {
    $CC -x c -o "$STATE/probe" - <<<$'#include <stdio.h>\nint main(void) { return 0; }'
}

has_binutils() {
    type -P nm && type -P readelf
}

# Of the MPI that $abi names.
# shellcheck disable=SC2154
has_fortran() {
    local compiler=${abi^^}_FORTRAN
    "${!compiler}" --version
}

# Likewise.
has_mpi_4() {
    grep -q MPI_Isendrecv "$BIN/$abi/p2p/cases"
}

has_no_sanitizer() {
    [[ -z $RUNTIME ]]
}

has_no_tsan() {
    [[ $RUNTIME != *tsan* ]]
}

has_no_emulator() {
    [[ -z ${EMULATOR-} ]]
}

has_makefile() {
    grep -qxF -e "abs_builddir = $BUILD" -e "abs_builddir = $(realpath "$BUILD")" "$BUILD/Makefile"
}
