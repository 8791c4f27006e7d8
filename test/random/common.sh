# shellcheck shell=bash
# Launches of the two random testers, on top of the harness. A SETUP is a word from setup_variables.

# On a GPU, streams that share a hardware queue wait for each other, and the testers hold some streams back.
export CUDA_DEVICE_MAX_CONNECTIONS=${CUDA_DEVICE_MAX_CONNECTIONS-16}

# shellcheck source=test/route/common.sh
source "$SOURCE/test/route/common.sh"
# shellcheck source=test/hosts/common.sh
source "$SOURCE/test/hosts/common.sh"
# shellcheck source=test/remote/common.sh
source "$SOURCE/test/remote/common.sh"

setup_variables() {
    case $1 in
    plain | mixed | threads | late | late-threads) VARIABLES=() ;;
    mps | mps-threads | late-mps | nodes) VARIABLES=(SIMCUDA_MPS=1) ;;
    aware | aware-nodes | late-aware-nodes) VARIABLES=(SIMCUDA_MPS=1 GOES_DIRECT=1) ;;
    far | far-threads | late-far | far-mixed | far-one | far-nodes | far-storeless | far-tcp | far-tcp-threads)
        VARIABLES=(SIMCUDA_MPS=1 PIPELINES=1)
        ;;
    hosts | hosts-storeless) VARIABLES=(SEVERAL_HOSTS=1 SIMCUDA_DEVICES=4) ;;
    hosts-mixed | hosts-one) VARIABLES=(SEVERAL_HOSTS=1) ;;
    hosts-large | hosts-large-storeless) VARIABLES=(PIPELINES=1) ;;
    prompt | prompt-threads) VARIABLES=(SIMCUDA_MPS=1 SIMCUDA_PROMPT=1) ;;
    devices) VARIABLES=(SIMCUDA_DEVICES=4) ;;
    strangers) VARIABLES=(SIMCUDA_DEVICES=2 SIMCUDA_PEER_ACCESS=0) ;;
    staged) VARIABLES=(GPUFERRY_IPC=off) ;;
    *)
        echo "unknown setup '$1'" >&2
        return 2
        ;;
    esac
}

# launch ABI RANKS SETUP PROGRAM ARGUMENT...: device memory under the shim. In a mixed job the last rank has neither,
# and with `one` only the first has both. With `nodes` each two ranks are a node, and else with `far` each is. With
# `aware` the MPI is the mock of a CUDA-aware one, and with `storeless` only the user says that all have the shim.
# With `hosts` the nodes are two network namespaces, which the launcher knows of, and the wire is TCP. With
# `large`, as with `far`, every sixth message is large enough for a pipeline. With `tcp`, Open MPI has only TCP.
launch() (
    setup_variables "$3" || exit
    ((${#VARIABLES[@]} == 0)) || export "${VARIABLES[@]}"
    local program=$BIN/$1/random/$4 memory=device job=mpi_shim shimmed=$2 bare=() NODES=()
    [[ $3 != late* ]] || memory=late
    [[ $3 != *aware* ]] || job=mpi_aware
    [[ $3 != *far* ]] || nodes_of 1
    [[ $3 != *tcp* ]] || over_tcp
    [[ $3 != *nodes* ]] || NODES=("${IN_PAIRS[@]}")
    [[ $3 != *mixed ]] || shimmed=$(($2 - 1))
    [[ $3 != *one ]] || shimmed=1
    ((shimmed == $2)) || bare=(: -n $(($2 - shimmed)) env "$(preload)" "$program" host "${@:5}")
    if [[ $3 == *storeless ]]; then
        without_store "$1"
        export GPUFERRY_ALL_RANKS=yes
    fi
    if [[ $3 == hosts* ]]; then
        cd "$(mktemp -d "$SCRATCH/hosts.XXXXXX")" || exit
        over_two_hosts "$1"
        with_driver "${LAUNCHER[@]}" -n "$shimmed" env "$(preload "$SHIM")" "$program" "$memory" "${@:5}" "${bare[@]}"
        exit
    fi
    "$job" "$1" "$shimmed" "${NODES[@]}" "$program" "$memory" "${@:5}" "${bare[@]}"
)

# in_jobs TESTER LATE_COUNT ABI RANKS SETUP FIRST COUNT: a rank wakes only once, so a late setup takes many short jobs.
in_jobs() {
    local at step=$7 end=$(($6 + $7))
    [[ $5 != late* ]] || step=$2
    for ((at = $6; at < end; at += step)); do
        "$1" "${@:3:3}" "$at" $((end - at < step ? end - at : step)) || return
    done
}

# messages ABI RANKS SETUP FIRST COUNT: rounds of 100 messages.
messages() {
    in_jobs messages_job 10 "$@"
}

differential() {
    in_jobs differential_job 125 "$@"
}

messages_job() {
    local threads=1
    # Intel MPI's collectives in shared memory stall each other when several threads are in them.
    [[ $3 != *threads ]] || local -x threads=3 I_MPI_ADJUST_{ALLREDUCE,BARRIER,BCAST}=1
    launch "$1" "$2" "$3" messages "$4" "$5" "$threads"
}

last_case() {
    tail -qn 1 "$@" | cut -d ' ' -f 1 | sort -n | head -n 1
}

# Each line of a transcript starts with the number of its case.
differential_job() {
    local folder rank same=true
    folder=$(mktemp -d "$SCRATCH/differential.XXXXXX")
    if ! mpi_bare "$1" "$2" "$BIN/$1/random/differential" host "$4" "$5" "$folder/host"; then
        echo "the MPI failed by itself, in case $(last_case "$folder"/host.?)"
        return 1
    fi
    if ! launch "$1" "$2" "$3" differential "$4" "$5" "$folder/device"; then
        echo "the job failed, in case $(last_case "$folder"/device.?)"
        return 1
    fi
    for ((rank = 0; rank < $2; rank++)); do
        if [[ ! -s $folder/host.$rank || ! -s $folder/device.$rank ]]; then
            echo "rank $rank left no transcript"
            return 1
        fi
        # Buffers are written out in full as they complete, which is in no fixed order.
        diff <(sort "$folder/host.$rank") <(sort "$folder/device.$rank") >"$folder/diff" && continue
        echo "rank $rank differs (<: host memory without the shim, >: device memory with it):"
        grep '^[<>]' "$folder/diff" | head -n 12
        same=false
    done
    rm -rf "$folder"
    $same
}
