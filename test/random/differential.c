/*
 * differential host|device|late FIRST COUNT PREFIX: runs COUNT random cases, and writes each rank's transcript to
 * PREFIX.RANK. A case depends only on its number and on the number of ranks. A single case is written out in full.
 */
#include <limits.h>

#include "random/case.h"
#include "support/mpi_test.h"

enum { WHOLE, REVERSED, PARTS, GROUPS };
enum { HOLD_ODDS = 3 };

struct group {
    MPI_Comm comm, lines[2], twin;
    int first; /* the world rank of its rank 0 */
};

static struct group make_group(MPI_Comm comm)
{
    struct group group = {comm, .first = rank_in(MPI_COMM_WORLD)};
    int size = size_of(comm);
    OK(MPI_Bcast(&group.first, 1, MPI_INT, 0, comm));

    /* In a ring of one or two, the MPIs do not agree with themselves on which neighbour's block is which. */
    for (int ring = 0; ring < 2; ring++)
        OK(MPI_Cart_create(comm, 1, &size, &(int){ring && size > 2}, 0, &group.lines[ring]));
    OK(MPI_Comm_dup(comm, &group.twin));
    return group;
}

static void run_case(long number, const struct group *groups, bool transport, const char *prefix)
{
    static struct trial trial;
    uint64_t seed = (uint64_t)number * 0x2545f4914f6cdd1dU;
    trial = (struct trial){.number = number, .transport = transport, .all.seed = seed};
    trial.own.seed = (seed + 1 + (uint64_t)rank_in(MPI_COMM_WORLD)) * 0xd1342543de82ef95U;
    const struct group *group = &groups[one_in(&trial.all, 2) ? WHOLE : choose(&trial.all, WHOLE, PARTS)];
    trial.comm = group->comm;
    trial.twin = group->twin;
    trial.line = group->lines[choose(&trial.all, 0, 1)];
    trial.rank = rank_in(trial.comm), trial.size = size_of(trial.comm);
    area_reset(~trial.own.seed);
    note(&trial, "ranks", trial.size);

    char path[PATH_MAX];
    int family = choose(&trial.all, 1, 200);
    if (family <= 66) {
        case_messages(&trial);
    } else if (family <= 80) {
        case_exchange(&trial);
    } else if (family <= 159) {
        case_collectives(&trial);
    } else if (family <= 180) {
        case_pack(&trial);
    } else if (family <= 190) {
        case_invalid(&trial);
    } else if (family <= 198 && group != &groups[PARTS] && trial.size > 1) { /* Open MPI fails on the others */
        case_window(&trial);
    } else {
        snprintf(path, sizeof path, "%s-%ld-%d.data", prefix, number, group->first);
        case_file(&trial, path);
    }
    trial_end(&trial);
}

int main(int argc, char **argv)
{
    EXPECT(argc == 5);
    long first = strtol(argv[2], NULL, 10), count = strtol(argv[3], NULL, 10);
    OK(MPI_Init(&argc, &argv));
    OK(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
    OK(MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN));
    int rank = rank_in(MPI_COMM_WORLD);
    EXPECT(size_of(MPI_COMM_WORLD) <= CASE_RANKS_MAX && count > 0);

    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s.%d", argv[4], rank);
    transcript_open(path, count == 1);
    EXPECT_ONE_OF(argv[1], "host|device|late");
    bool late = strcmp(argv[1], "late") == 0;
    area_start(strcmp(argv[1], "host") != 0, rank, 0, HOLD_ODDS);
    if (late)
        area_delay_device(work_waking(first, rank, count));

    MPI_Comm reversed, parts;
    OK(MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &reversed));
    OK(MPI_Comm_split(MPI_COMM_WORLD, rank % 2, 0, &parts));
    struct group groups[GROUPS];
    groups[WHOLE] = make_group(MPI_COMM_WORLD);
    groups[REVERSED] = make_group(reversed);
    groups[PARTS] = make_group(parts);
    bool transport = work_transport_shared(strcmp(argv[1], "device") == 0);
    for (long number = first; number < first + count; number++)
        run_case(number, groups, transport, argv[4]);

    area_stop();
    transcript_close();
    OK(MPI_Finalize());
    return 0;
}
