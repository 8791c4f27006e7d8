#include "sim/stream.h"

#include <stdlib.h>

#include "base/table.h"
#include "sim/capture.h"
#include "sim/devices.h"
#include "sim/handle.h"
#include "sim/heap.h"

enum { PRIORITY_GREATEST = -5 };

struct stream {
    struct queue *queue;
    unsigned flags;
    int priority;
    bool per_thread;
};

/* This thread's default stream in each context that it has used. */
struct own_stream {
    unsigned long long context_id;
    struct context *context;
    CUstream handle;
    struct own_stream *next;
};

static pthread_key_t own_streams;

static void release_stream(void *object)
{
    struct stream *stream = object;
    capture_forget(stream->queue);
    queue_retire(stream->queue);
    counters[SIMCUDA_STREAMS] -= !stream->per_thread;
    free(stream);
}

/* A stream needs device memory, though too little to count. */
static CUresult check_room(const struct context *context)
{
    return heap_used(device_card(context->device)) + HEAP_GRANULE > switches.memory ? CUDA_ERROR_OUT_OF_MEMORY
                                                                                    : CUDA_SUCCESS;
}

static CUstream open_stream(struct context *context, struct stream model)
{
    struct stream *stream = sim_allocate(sizeof *stream);
    *stream = model;
    stream->queue = queue_create(context, model.flags == CU_STREAM_DEFAULT && !context->parent);
    counters[SIMCUDA_STREAMS] += !stream->per_thread;
    return handle_open(HANDLE_STREAM, context, stream, release_stream);
}

static void close_own_streams(void *list)
{
    struct own_stream *own = NULL, *next = NULL;
    pthread_mutex_lock(&driver_lock);
    LL_FOREACH_SAFE ((struct own_stream *)list, own, next) {
        if (own->context->alive && own->context->id == own->context_id)
            handle_close(HANDLE_STREAM, own->handle);
        free(own);
    }
    pthread_mutex_unlock(&driver_lock);
}

__attribute__((constructor)) static void create_key(void)
{
    pthread_key_create(&own_streams, close_own_streams);
}

static CUresult own_stream(struct context *context, CUstream *handle)
{
    if (context->parent)
        return CUDA_ERROR_INVALID_HANDLE;
    struct own_stream *list = pthread_getspecific(own_streams), *own = NULL;
    LL_SEARCH_SCALAR(list, own, context_id, context->id);
    if (!own) {
        TRY(check_room(context));
        own = sim_allocate(sizeof *own);
        *own =
            (struct own_stream){context->id, context, open_stream(context, (struct stream){.per_thread = true}), list};
        pthread_setspecific(own_streams, own);
    }
    *handle = own->handle;
    return CUDA_SUCCESS;
}

static const struct stream *created_stream(CUstream handle)
{
    const struct stream *stream = handle_object(HANDLE_STREAM, handle);
    if (!stream)
        sim_abort("a stream was used after it or its context was destroyed; the real driver crashes here");
    return stream;
}

static CUresult describe(const struct call *call, CUstream handle, struct stream *stream)
{
    if (!handle)
        handle = call->per_thread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
    if (handle == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD) {
        struct context *context = NULL;
        TRY(context_current(&context));
        *stream = (struct stream){.queue = context->legacy};
        if (handle == CU_STREAM_LEGACY)
            return CUDA_SUCCESS;
        TRY(own_stream(context, &handle));
    }
    *stream = *created_stream(handle);
    return queue_context(stream->queue)->fault;
}

CUresult stream_find(const struct call *call, CUstream handle, struct queue **queue)
{
    struct stream stream;
    TRY(describe(call, handle, &stream));
    *queue = stream.queue;
    return CUDA_SUCCESS;
}

CUresult stream_queue(const struct call *call, CUstream handle, struct queue **queue)
{
    TRY(stream_find(call, handle, queue));
    return capture_check_use(*queue);
}

static CUresult create(struct context *context, CUstream *handle, unsigned flags, int priority)
{
    REQUIRE(handle && flags <= CU_STREAM_NON_BLOCKING);
    priority = priority < PRIORITY_GREATEST ? PRIORITY_GREATEST : priority;
    if (priority >= 0 && context->spare_stream)
        context->spare_stream = false;
    else
        TRY(check_room(context));
    *handle = open_stream(context, (struct stream){.flags = flags, .priority = priority > 0 ? 0 : priority});
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags)
{
    ENTER(NEED_CONTEXT);
    return create(call.context, stream, flags, 0);
}

CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int priority)
{
    ENTER(NEED_CONTEXT);
    return create(call.context, stream, flags, priority);
}

CUresult cuCtxGetStreamPriorityRange(int *least, int *greatest)
{
    ENTER(NEED_CONTEXT);
    if (least)
        *least = 0;
    if (greatest)
        *greatest = PRIORITY_GREATEST;
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream)
{
    ENTER(NEED_INIT);
    if (!stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD)
        return CUDA_ERROR_INVALID_HANDLE;
    created_stream(stream);
    return handle_close(HANDLE_STREAM, stream);
}

CUresult cuStreamGetFlags(CUstream handle, unsigned *flags)
{
    ENTER(NEED_INIT);
    struct stream stream;
    TRY(describe(&call, handle, &stream));
    REQUIRE(flags);
    *flags = stream.flags;
    return CUDA_SUCCESS;
}

CUresult cuStreamGetPriority(CUstream handle, int *priority)
{
    ENTER(NEED_INIT);
    struct stream stream;
    TRY(describe(&call, handle, &stream));
    REQUIRE(priority);
    *priority = stream.priority;
    return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext *context)
{
    ENTER(NEED_INIT);
    struct queue *queue = NULL;
    TRY(stream_find(&call, stream, &queue));
    REQUIRE(context);
    *context = context_handle(queue_context(queue));
    return CUDA_SUCCESS;
}

CUresult cuStreamQuery(CUstream stream)
{
    ENTER(NEED_INIT);
    struct queue *queue = NULL;
    TRY(stream_queue(&call, stream, &queue));
    TRY(capture_check_wait(queue));
    TRY(capture_check_thread());
    return queue_poll(queue) ? queue_context(queue)->fault : CUDA_ERROR_NOT_READY;
}

CUresult cuStreamSynchronize(CUstream stream)
{
    ENTER(NEED_INIT);
    struct queue *queue = NULL;
    TRY(stream_queue(&call, stream, &queue));
    TRY(capture_check_thread());
    return queue_finish(queue);
}

struct host_call {
    struct operation operation;
    CUhostFn function;
    CUstreamCallback callback;
    CUstream stream;
    void *data;
};

static CUresult run_host_call(struct operation *operation, struct context *context)
{
    const struct host_call *host = (struct host_call *)operation;
    pthread_mutex_lock(&driver_lock);
    CUresult fault = context->fault;
    pthread_mutex_unlock(&driver_lock);
    if (host->callback)
        host->callback(host->stream, fault, host->data);
    else if (!fault)
        host->function(host->data);
    return CUDA_SUCCESS;
}

static CUresult add_host_call(const struct call *call, struct host_call model)
{
    struct queue *queue = NULL;
    TRY(stream_queue(call, model.stream, &queue));
    REQUIRE(model.function || model.callback);
    struct host_call *host = sim_allocate(sizeof *host);
    *host = model;
    host->operation = (struct operation){.run = run_host_call, .on_host = true};
    queue_add(queue, &host->operation);
    return CUDA_SUCCESS;
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void *data)
{
    ENTER(NEED_INIT);
    return add_host_call(&call, (struct host_call){.function = function, .stream = stream, .data = data});
}

CUresult cuStreamAddCallback(CUstream stream, CUstreamCallback callback, void *data, unsigned flags)
{
    ENTER(NEED_INIT);
    REQUIRE(flags == 0);
    return add_host_call(&call, (struct host_call){.callback = callback, .stream = stream, .data = data});
}
