# shellcheck shell=bash
# Jobs on several nodes, which are made by having the launcher seem to have named each differently.

# nodes_of RANKS: sets the array NODES to what goes before a program, so that each so many ranks are a node.
nodes_of() {
    # shellcheck disable=SC2016,SC2034 # for the rank's shell, and for the caller
    NODES=(sh -c 'OMPI_COMM_WORLD_LOCAL_SIZE=$0 PALS_APID=$((${PMI_RANK-$PMIX_RANK} / $0)) exec "$@"' "$1")
}

# on_nodes ABI RANKS PER_NODE [VARIABLE=VALUE...] PROGRAM...: an MPI job with the shim.
on_nodes() {
    nodes_of "$3"
    mpi_shim "$1" "$2" "${NODES[@]}" env "${@:4}"
}

# over_tcp: in later jobs, Open MPI has only TCP between any two ranks.
over_tcp() {
    export OMPI_MCA_btl=self,tcp OMPI_MCA_btl_tcp_if_include=lo
}

# without_store ABI: later jobs get no key-value store that the shim can use. Open MPI then fetches addresses on demand,
# and MPICH's proxy goes by another name.
without_store() {
    local variable=${1^^}_RUN folder
    if [[ $(family_of "$1") == openmpi ]]; then
        # With pmix_base_async_modex as well, MPI_Init of Open MPI 4.1 fails now and then, even without the shim.
        export OMPI_MCA_pmix_base_collect_data=0
        return
    fi
    folder=$(dirname "$(realpath "$(command -v "${!variable}")")")
    mkdir -p "$SCRATCH/hydra"
    cp --update "$folder"/{mpiexec.hydra,hydra_*proxy} "$SCRATCH/hydra"
    cp --update "$folder/hydra_pmi_proxy" "$SCRATCH/hydra/other_proxy"
    printf '#!/bin/sh\nexec "%s" "$@"\n' "$SCRATCH/hydra/other_proxy" >"$SCRATCH/hydra/hydra_pmi_proxy"
    export "$variable=$SCRATCH/hydra/mpiexec.hydra"
}
