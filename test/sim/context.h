/* Contexts. Their storage is never freed. As on the real driver, a handle says nothing of a context's identity: a
 * primary context keeps its handle across a reset, and a destroyed context's handle goes to the next one created. */
#ifndef GPUFERRY_SIM_CONTEXT_H
#define GPUFERRY_SIM_CONTEXT_H

#include "sim/call.h"

struct context {
    bool alive, primary;
    CUdevice device;
    unsigned flags;
    unsigned peers; /* a bit for each device whose memory kernels may use */
    int retained;
    unsigned long long id;
    CUresult fault;    /* sticky */
    bool spare_stream; /* whether one plain stream can still be made on a full GPU */
    int draining;      /* threads that are in queue_drain */
    struct queue *legacy;
    struct context *parent; /* the primary context, if this is a green one */
    struct context *next;
};

/* This thread's, if it is usable. */
CUresult context_current(struct context **context);

/* Gives this thread's even if it is dead or absent. */
struct context *context_on_top(void);

/* A green context keeps its device's primary context alive. */
CUresult context_begin_green(CUdevice device, struct context **green);
void context_end_green(struct context *green);

/* NULL unless the handle is that of a live green context. */
struct context *context_find_green(const void *handle);

/* The context that owns what is allocated, registered or mapped in this one. */
static inline struct context *context_owner(struct context *context)
{
    return context->parent ? context->parent : context;
}

static inline bool context_includes(const struct context *context, const struct context *other)
{
    return other == context || other->parent == context;
}

static inline CUcontext context_handle(struct context *context)
{
    return (CUcontext)context;
}

#endif
