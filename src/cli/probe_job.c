/* One rank of the job test. It keeps its facts until the end, when rank 0 collects and states them all. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/table.h"
#include "cli/any_mpi.h"
#include "cli/check.h"
#include "cli/cli.h"
#include "cli/exchange.h"
#include "cli/finding.h"
#include "cli/launcher.h"
#include "cli/pairs.h"
#include "cli/probe.h"
#include "cli/quote.h"

#define SLOWER "Results are right, but slower. "

/* What the shim says when a fast path is lost. */
static const struct {
    const char *words, *check, *remedy;
} fall_backs[] = {
    {"transport did not start", "job", SLOWER "docs/transport.md has the remedy for each cause."},
    {"corrupts data (", "ipc", SLOWER "Have the node's IOMMU and PCIe ACS settings checked."},
    {"is not mapped, so", "ipc", SLOWER "Let each rank see all of its node's GPUs, from one PID namespace."},
    {"cannot pin", "pinning", SLOWER "Raise the job's locked-memory limit (ulimit -l), if it has one."},
    {"the kernel ", "job", SLOWER "See that the driver's libnvidia-ptxjitcompiler is installed."},
};

static int rank, ranks;
static const char *kept = "";

static void keep_note(enum severity severity, const char *check, const char *remedy, const char *text)
{
    kept = cli_format("%s\n@note %d\t%s\t%s\t%s\t%s\n", kept, severity, probe_rank_name(rank), check, remedy, text);
}

static void gather_all(const void *own, void *all, size_t size)
{
    probe_state("step", PROBE_WAITING);
    MPI_CALL("MPI_Allgather", (word)own, size, any_mpi.byte, (word)all, size, any_mpi.byte, any_mpi.world);
}

static void wait_for_all(void)
{
    probe_state("step", PROBE_WAITING);
    MPI_CALL("MPI_Barrier", any_mpi.world);
}

static void join(const char *library)
{
    probe_state("step", "starting the MPI");
    any_mpi_load(library);
    any_mpi_start();
    MPI_CALL("MPI_Comm_rank", any_mpi.world, (word)&rank);
    MPI_CALL("MPI_Comm_size", any_mpi.world, (word)&ranks);
    if (ranks == 1 && launcher_tells_of_others()) {
        MPI_CALL("MPI_Finalize", 0);
        probe_fail("%s does not fit the launcher, and takes every process for rank 0 of a job of its own",
                   any_mpi.library.path);
    }
    probe_state("started", "yes");
}

/* As most programs do, a node's ranks take its visible GPUs in turn. */
static struct place *take_places(bool any_gpu)
{
    struct place own = {.node = table_hash(probe_host(), strlen(probe_host()))};
    struct place *places = cli_allocate((size_t)ranks * sizeof *places);
    gather_all(&own, places, sizeof own);
    int local_rank = 0;
    for (int other = 0; other < rank; other++)
        local_rank += places[other].node == own.node;

    probe_state("step", "starting its GPU");
    struct probe_gpu gpu = probe_take_gpu(local_rank, any_gpu);
    if (gpu.failure) {
        keep_note(SEVERITY_PROBLEM, "gpu", check_gpu_remedy(gpu.result, gpu.mode), gpu.failure);
    } else {
        own.gpu = table_hash(&gpu.uuid, sizeof gpu.uuid) | 1;
        probe_expect_pattern(probe_buffer(true));
        exchange_prepare();
    }
    gather_all(&own, places, sizeof own);
    return places;
}

/* The line reads "sends to rank 1, 1 MiB to 16 MiB: ROUTE (HOW), because REASON". */
static void keep_leg(enum pair_kind kind, int peer, size_t size, uint64_t nanoseconds, const char *log)
{
    const char *line = quote_shim(log, cli_format("sends to rank %d, ", peer));
    const char *route = line ? child_text_after(line, ": ") : NULL;
    const char *reason = line ? child_text_after(line, ", because ") : NULL;
    route = route ? route : "unknown";
    kept = cli_format("%s\n@leg %d\t%zu\t%d\t%d\t%llu\t%s\t%.*s\t%s\n", kept, kind, size, rank, peer,
                      (unsigned long long)nanoseconds, probe_host(), (int)strcspn(route, " "), route,
                      reason ? reason : "gpuferry logged no reason");
}

static void try_pair(enum pair_kind kind, int peer)
{
    static const size_t sizes[] = {EXCHANGE_SMALL, EXCHANGE_LARGE};
    probe_state("step", "exchanging device data with rank %d", peer);
    const char *damage = exchange_with(rank, peer, EXCHANGE_WARM_UP).damage;
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        size_t logged = strlen(child_read(STDERR_FILENO));
        struct exchange exchange = exchange_with(rank, peer, sizes[i]);
        keep_leg(kind, peer, sizes[i], exchange.nanoseconds, child_read(STDERR_FILENO) + logged);
        damage = damage ? damage : exchange.damage;
    }
    if (damage)
        keep_note(SEVERITY_PROBLEM, "data",
                  "Run no job here until the cause is known. Try again with GPUFERRY_ROUTE=stage GPUFERRY_IPC=off: if "
                  "that fails too, suspect the MPI, the network or the node.",
                  cli_format("from rank %d, %s", peer, damage));
}

static void keep_fall_backs(void)
{
    const char *log = child_read(STDERR_FILENO);
    for (size_t i = 0; i < sizeof fall_backs / sizeof *fall_backs; i++) {
        const char *said = quote_shim(log, fall_backs[i].words);
        if (said)
            keep_note(SEVERITY_WARNING, fall_backs[i].check, fall_backs[i].remedy, said);
    }
}

static void collect(const struct pairs *pairs)
{
    int length = (int)strlen(kept), total = 0;
    int *lengths = cli_allocate((size_t)ranks * sizeof(int)), *starts = cli_allocate((size_t)ranks * sizeof(int));
    gather_all(&length, lengths, sizeof length);
    for (int other = 0; other < ranks; total += lengths[other++])
        starts[other] = total;
    char *all = cli_allocate(rank == 0 ? (size_t)total + 1 : 1);
    MPI_CALL("MPI_Gatherv", (word)kept, (word)length, any_mpi.byte, (word)all, (word)lengths, (word)starts,
             any_mpi.byte, 0, any_mpi.world);
    if (rank != 0)
        return;
    dprintf(STDOUT_FILENO, "%s", all);
    probe_state("job", "%d ranks on %d node%s with %d GPU%s", ranks, pairs->nodes, cli_plural(pairs->nodes),
                pairs->gpus, cli_plural(pairs->gpus));
    probe_state("pairs", "%d", pairs->count);
}

void probe_job(char **arguments)
{
    join(arguments[0]);
    if (arguments[1] && arguments[2] && arguments[3] && arguments[4])
        keep_note(SEVERITY_PROBLEM, arguments[2], arguments[3], arguments[4]);
    const struct place *places = take_places(arguments[1] && strcmp(arguments[1], "any") == 0);
    struct pairs pairs = pairs_choose(places, ranks, rank);
    for (int round = 0; round < PAIR_ROUNDS; round++) {
        if (pairs.peers[round] >= 0)
            try_pair(round / RING_ROUNDS, pairs.peers[round]);
        wait_for_all();
    }
    keep_fall_backs();
    collect(&pairs);
    wait_for_all();
    probe_state("step", "ending the MPI");
    MPI_CALL("MPI_Finalize", 0);
    exit(0); /* newer MPICH takes leave of its launcher only in an exit handler, and is killed without it */
}
