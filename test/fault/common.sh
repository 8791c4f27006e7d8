# shellcheck shell=bash
# Launches of the fault injector. They keep their journal in the current folder.

# shellcheck source=test/remote/common.sh
source "$SOURCE/test/remote/common.sh"

declare -A VARIANTS=(
    [mps]="SIMCUDA_MPS=1"
    [apart]="SIMCUDA_DEVICES=2"
    [far]="SIMCUDA_MPS=1"
    [staged]="GPUFERRY_IPC=off SIMCUDA_OLD_IPC=1"
)

faults_so_far() {
    cat journal.* | wc -l
}

# launch_faults ABI VARIANT DEPTH FIRST_VICTIM SCENES: leaves what each rank still held at its end in `held`.
launch_faults() {
    local NODES=()
    [[ $2 != far ]] || nodes_of 1
    # shellcheck disable=SC2086 # a variant is a list
    if ! mpi_shim "$1" 2 ${VARIANTS[$2]} "${NODES[@]}" "$BIN/$1/fault/faults" journal "${@:3}" >output 2>&1; then
        cat output
        echo "The latest faults:"
        tail -n 1 journal.*
        return 1
    fi
    grep '^left ' output | sort >held
}

# holds_no_more FILE BASELINE
holds_no_more() {
    paste "$1" "$2" | awk '
        $3 > $8 || $4 > $9 || $5 > $10 { print "rank " $2 " leaked blocks, pages or registrations: " $0; bad = 1 }
        END { exit bad || NR != 2 }'
}

# expect_no_leak ABI VARIANT SCENES: compares the latest launch with one that has no fault.
expect_no_leak() {
    mv held held.faulty
    launch_faults "$1" "$2" 0 0 "$3"
    holds_no_more held.faulty held
}
