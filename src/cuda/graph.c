#include "cuda/graph.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/message.h"
#include "cuda/cuda_context_state.h"
#include "cuda/driver.h"
#include "cuda/idle.h"

static atomic_bool any_wanted;

/* It is weak, since it has to be quick. An equal hash only ever leads to a comparison, or to a graph too many. */
static uint64_t hash_of(struct launch launch)
{
    uint64_t hash = launch.blocks, word;
    for (size_t at = 0; at + sizeof word <= launch.kernel->argument_bytes; at += sizeof word) {
        memcpy(&word, (const char *)launch.argument + at, sizeof word);
        hash = 5 * hash + word;
    }
    return hash;
}

static bool is_same(struct launch one, struct launch other)
{
    return one.kernel == other.kernel && one.blocks == other.blocks && one.threads == other.threads &&
           memcmp(one.argument, other.argument, one.kernel->argument_bytes) == 0;
}

static struct sighting *sighting_of(struct graphs *graphs, uint64_t hash)
{
    for (struct sighting *sighting = graphs->sightings; sighting < graphs->sightings + GRAPHS_MAX; sighting++)
        if (sighting->hash == hash)
            return sighting;
    struct sighting *oldest = &graphs->sightings[graphs->next_sighting++ % GRAPHS_MAX];
    *oldest = (struct sighting){hash, 0};
    return oldest;
}

static void note_sighting(struct graphs *graphs, uint64_t hash, struct launch launch)
{
    struct sighting *sighting = sighting_of(graphs, hash);
    if (++sighting->count < GRAPH_SIGHTINGS || graphs->wanted.launch.kernel)
        return;
    sighting->count = 0;
    void *copy = malloc(launch.kernel->argument_bytes);
    if (!copy)
        return;
    launch.argument = memcpy(copy, launch.argument, launch.kernel->argument_bytes);
    graphs->wanted = (struct graph){.hash = hash, .launch = launch};
    any_wanted = true;
}

CUgraphExec graph_find(struct cuda_context *cuda, struct launch launch)
{
    struct graphs *graphs = &cuda->graphs;
    if (graphs->refused || !driver.cuGraphAddKernelNode_v2 || !cuda_sees_every_stream())
        return NULL;
    uint64_t hash = hash_of(launch);
    for (struct graph *graph = graphs->made; graph < graphs->made + GRAPHS_MAX; graph++) {
        if (graph->hash == hash && is_same(launch, graph->launch)) {
            graph->used_at = ++graphs->uses;
            return graph->executable;
        }
    }
    note_sighting(graphs, hash, launch);
    return NULL;
}

static void refuse(struct graphs *graphs)
{
    graphs->refused = true;
    message_log(LOG_INFO, "launches that recur are not made into graphs: %s", status_cause());
}

bool graph_launch(struct cuda_context *cuda, CUgraphExec executable, CUstream stream)
{
    struct context_scope scope;
    enum status status = cuda_enter(cuda, &scope);
    if (status == STATUS_OK) {
        status = DRIVER(cuGraphLaunch, executable, stream);
        context_leave(&scope);
    }
    if (status != STATUS_OK)
        refuse(&cuda->graphs);
    return status == STATUS_OK;
}

/* The upload leaves nothing for the first launch to set up, when the GPU may be busy. */
static enum status instantiate(struct cuda_context *cuda, struct graph *graph)
{
    const struct launch *launch = &graph->launch;
    CUDA_KERNEL_NODE_PARAMS node = {.func = kernel_function(cuda, launch->kernel),
                                    .gridDimX = launch->blocks,
                                    .gridDimY = 1,
                                    .gridDimZ = 1,
                                    .blockDimX = launch->threads,
                                    .blockDimY = 1,
                                    .blockDimZ = 1,
                                    .kernelParams = (void *[]){launch->argument}};
    CUgraph plan;
    CUgraphExec executable;
    enum status status = DRIVER(cuGraphCreate, &plan, 0);
    if (status != STATUS_OK)
        return status;
    status = DRIVER(cuGraphAddKernelNode_v2, &(CUgraphNode){0}, plan, NULL, 0, &node);
    if (status == STATUS_OK && (status = DRIVER(cuGraphInstantiateWithFlags, &executable, plan, 0)) == STATUS_OK)
        status = DRIVER(cuGraphUpload, graph->executable = executable, cuda->stream);
    driver.cuGraphDestroy(plan);
    return status;
}

/* It takes the place of the one that has been unused for longest, which is given instead. */
static struct graph install(struct graphs *graphs, struct graph graph)
{
    struct graph *place = graphs->made;
    for (struct graph *other = place; other < graphs->made + GRAPHS_MAX; other++)
        place = other->used_at < place->used_at ? other : place;
    struct graph evicted = *place;
    graph.used_at = ++graphs->uses;
    *place = graph;
    return evicted;
}

/* In a pause, when the context's lock is not to be taken. The driver lets a graph be destroyed while it runs. */
static enum status make(struct cuda_context *cuda, struct graph *graph)
{
    struct context_scope scope;
    enum status status = cuda_enter(cuda, &scope);
    if (status != STATUS_OK)
        return status;
    if (cuda->graphs.unused)
        driver.cuGraphExecDestroy(cuda->graphs.unused);
    status = instantiate(cuda, graph);
    context_leave(&scope);
    return status;
}

/* False if that has to wait. */
static bool make_wanted(struct cuda_context *cuda)
{
    struct graphs *graphs = &cuda->graphs;
    spinlock_take(&cuda->lock);
    struct graph graph = graphs->wanted;
    spinlock_drop(&cuda->lock);
    if (!graph.launch.kernel)
        return true;
    if (!cuda_pause(cuda))
        return false;
    enum status status = make(cuda, &graph);
    cuda_resume();

    spinlock_take(&cuda->lock);
    graphs->wanted = (struct graph){0};
    if (status == STATUS_OK)
        graph = install(graphs, graph);
    else
        refuse(graphs);
    spinlock_drop(&cuda->lock);
    graphs->unused = graph.executable;
    free(graph.launch.argument);
    return true;
}

void graph_progress(void)
{
    static pthread_mutex_t making = PTHREAD_MUTEX_INITIALIZER;
    static _Atomic uint64_t due;
    if (!atomic_load_explicit(&any_wanted, memory_order_relaxed) || !clock_is_due(&due, GRAPH_RETRY) ||
        pthread_mutex_trylock(&making) != 0)
        return;
    any_wanted = false;
    for (struct cuda_context *cuda = cuda_first(); cuda; cuda = cuda->next)
        if (!make_wanted(cuda))
            any_wanted = true;
    pthread_mutex_unlock(&making);
}
