#include "mpi/rma/rma_epoch.h"

#include "mpi/core/progress.h"
#include "mpi/rma/rma_follow.h"
#include "real.h"

static struct rma_epochs *epochs_of(struct window *window)
{
    return window && rma_is_mapped(&window->mapped) ? &window->mapped.epochs : NULL;
}

void rma_epoch_publish(const struct rma_mapped *mapped)
{
    struct exposure *own = mapped->own;
    if (!own)
        return;
    own->fences = mapped->epochs.fences;
    for (int rank = 0; rank < mapped->group.size; rank++)
        own->posts[rank] = mapped->epochs.posts[rank];
}

void rma_epoch_fence(struct window *window, int assertion)
{
    struct rma_epochs *epochs = epochs_of(window);
    if (!epochs)
        return;
    pthread_mutex_lock(&window->mutex);
    epochs->fences++;
    epochs->fenced = !(assertion & MPI_MODE_NOSUCCEED);
    rma_epoch_publish(&window->mapped);
    pthread_mutex_unlock(&window->mutex);
}

/* Adds one to the count of each of the group's ranks, and gives those ranks. */
static rank_set count_members(struct window *window, MPI_Group group, uint32_t counts[])
{
    int size = window->mapped.group.size, ranks[WINDOW_RANKS_MAX], translated[WINDOW_RANKS_MAX];
    for (int rank = 0; rank < size; rank++) {
        ranks[rank] = rank;
        translated[rank] = MPI_UNDEFINED;
    }
    MPI_Group all;
    if (PMPI_Win_get_group(window->handle, &all) == MPI_SUCCESS) {
        PMPI_Group_translate_ranks(all, size, ranks, group, translated);
        PMPI_Group_free(&all);
    }

    rank_set members = 0;
    pthread_mutex_lock(&window->mutex);
    for (int rank = 0; rank < size; rank++) {
        counts[rank] += translated[rank] != MPI_UNDEFINED;
        members |= (rank_set)(translated[rank] != MPI_UNDEFINED) << rank;
    }
    rma_epoch_publish(&window->mapped);
    pthread_mutex_unlock(&window->mutex);
    return members;
}

void rma_epoch_post(struct window *window, MPI_Group group)
{
    struct rma_epochs *epochs = epochs_of(window);
    if (epochs)
        count_members(window, group, epochs->posts);
}

void rma_epoch_start(struct window *window, MPI_Group group)
{
    struct rma_epochs *epochs = epochs_of(window);
    if (epochs)
        epochs->started = count_members(window, group, epochs->starts);
}

void rma_epoch_complete(struct window *window)
{
    struct rma_epochs *epochs = epochs_of(window);
    if (epochs)
        epochs->started = 0;
}

static rank_set set_of(int rank)
{
    return rank == WINDOW_EVERY_RANK ? ~(rank_set)0 : rank >= 0 && rank < WINDOW_RANKS_MAX ? (rank_set)1 << rank : 0;
}

void rma_epoch_lock(struct window *window, int rank, int assertion)
{
    struct rma_epochs *epochs = epochs_of(window);
    if (!epochs)
        return;
    if (assertion & MPI_MODE_NOCHECK)
        epochs->held |= set_of(rank);
    else
        epochs->held &= ~set_of(rank);
    epochs->locked |= set_of(rank);
}

void rma_epoch_unlock(struct window *window, int rank)
{
    struct rma_epochs *epochs = epochs_of(window);
    if (epochs)
        epochs->locked &= ~set_of(rank);
}

bool rma_epoch_is_open(const struct window *window, int rank)
{
    const struct rma_epochs *epochs = &window->mapped.epochs;
    return epochs->fenced || (epochs->locked | epochs->started) & set_of(rank);
}

bool rma_epoch_is_started(const struct window *window, int rank)
{
    return window->mapped.epochs.started & set_of(rank);
}

static int secure_lock(struct window *window, int rank, const struct exposure *target)
{
    char byte;
    progress_hand_over();
    int rc = real.Get(&byte, 1, MPI_BYTE, rank, (MPI_Aint)target->addressing.anchor, 1, MPI_BYTE, window->handle);
    if (rc == MPI_SUCCESS && (rc = real.Win_flush(rank, window->handle)) == MPI_SUCCESS)
        window->mapped.epochs.held |= set_of(rank);
    return rc;
}

static void await_count(const _Atomic uint32_t *count, uint32_t wanted)
{
    while ((int32_t)(*count - wanted) < 0) {
        progress_turn();
        progress_mpi();
    }
}

/* In any epoch the target must be through the latest fence, at whose end staged results reach its memory. */
int rma_epoch_await(struct window *window, int rank, const struct exposure *target)
{
    const struct rma_epochs *epochs = &window->mapped.epochs;
    await_count(&target->fences, epochs->fences);
    if (epochs->started & set_of(rank))
        await_count(&target->posts[window->mapped.group.rank], epochs->starts[rank]);
    int rc = epochs->locked & ~epochs->held & set_of(rank) ? secure_lock(window, rank, target) : MPI_SUCCESS;
    if (rc == MPI_SUCCESS && rank != window->mapped.group.rank)
        rma_follow_await(window->mapped.group.local_ranks[rank]);
    return rc;
}
