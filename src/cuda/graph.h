/*
 * A solver makes the same transfers in each step, and so the same launches. Each that recurs becomes a CUDA graph of
 * one kernel, which the driver starts a third sooner. A graph only holds addresses, so it is as valid as the launch
 * that equals it. Making one waits for an idle context, and is a chore.
 */
#ifndef GPUFERRY_CUDA_GRAPH_H
#define GPUFERRY_CUDA_GRAPH_H

#include "base/tuning.h"
#include "cuda/kernel.h"

struct launch {
    const struct kernel *kernel;
    unsigned blocks, threads;
    void *argument;
};

/* Starts as all zeros, and is guarded by the context's lock. */
struct graphs {
    struct graph {
        uint64_t hash, used_at;
        struct launch launch; /* with a copy of the argument */
        CUgraphExec executable;
    } made[GRAPHS_MAX], wanted;
    struct sighting {
        uint64_t hash;
        unsigned count;
    } sightings[GRAPHS_MAX];
    uint64_t uses;
    unsigned next_sighting;
    bool refused;
    CUgraphExec unused; /* the chore's own, which destroys it when it next makes one */
};

/* For a caller with the context's lock, which it keeps until the launch. NULL if that has no graph yet. */
CUgraphExec graph_find(struct cuda_context *cuda, struct launch launch);

/* After a refusal, no more are found. */
bool graph_launch(struct cuda_context *cuda, CUgraphExec executable, CUstream stream);

/* Makes the graphs that are wanted. Nearly free if there are none. */
void graph_progress(void);

#endif
