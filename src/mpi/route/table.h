/* The one table of routes. A transfer takes the first whose test it passes and that has room for it. */
#ifndef GPUFERRY_MPI_ROUTE_TABLE_H
#define GPUFERRY_MPI_ROUTE_TABLE_H

#include <stdbool.h>
#include <stddef.h>

#include "base/report.h"
#include "cuda/pointer.h"

enum route {
    ROUTE_NODE_COLLECTIVE,
    ROUTE_HIERARCHY,
    ROUTE_SELF,
    ROUTE_PULL,
    ROUTE_ARENA,
    ROUTE_SLOT,
    ROUTE_SPILL,
    ROUTE_WINDOW_MAPPED,
    ROUTE_WINDOW_MOVE,
    ROUTE_WINDOW_HOST,
    ROUTE_WINDOW_RELAY,
    ROUTE_DIRECT,
    ROUTE_DIRECT_PACKED,
    ROUTE_SPECULATIVE,
    ROUTE_PIPELINE,
    ROUTE_STAGE,
    ROUTES,
};

enum operation {
    OPERATION_SEND,
    OPERATION_RECEIVE,
    OPERATION_MOVE,       /* a blocking collective that only moves data */
    OPERATION_REDUCE,     /* any reduction */
    OPERATION_COLLECTIVE, /* any other */
    OPERATION_OTHER,      /* partitioned transfers, files and windows */
};

/* What keeps a CUDA-aware MPI from a buffer of plain device memory. */
enum reach {
    REACH_OK,
    REACH_CAPTURING,
    REACH_NOT_PRIMARY,
    REACH_OTHER_CONTEXT, /* not the thread's current one, or not the one that the MPI has worked in so far */
    REACH_GPU_FULL,
    REACH_NOT_EXPORTABLE,
};

/* All that a choice depends on. A field that does not concern the operation is zero. */
struct route_facts {
    enum operation operation;
    size_t bytes;
    bool time_sliced; /* the GPU that would do the copying */

    int setting;       /* GPUFERRY_ROUTE */
    bool checked;      /* GPUFERRY_CHECK, which turns auto into stage */
    bool cuda_aware;   /* proven, not just claimed */
    bool mixes_memory; /* the ranks of a collective may give it different kinds */

    enum memory_kind memory;
    bool one_place; /* all of the data is in one context */
    bool contiguous;
    enum reach reach;

    bool on_node; /* the peer, or every rank of the collective, is in this node's transport */

    /* A send. */
    bool to_self;
    bool buffered;
    bool needs_layout; /* the MPI must see the datatype: see mirror_needed */
    bool overwritten;  /* the same call receives into the buffer */
    bool peer_has_gpu;
    bool sender_time_sliced;
    bool backing_off;
    bool remote_tokens; /* may pass between the nodes of its communicator */

    /* A window's memory, or a local buffer of an operation on memory that is exposed in one. */
    bool makes_window, accesses_window;
    bool target_mapped;
    bool shares_context; /* with the mapping */

    /* A collective. A ballot settles its route, since the first one's test may differ between its ranks. */
    bool user_operator;
    bool sharing_unknown;   /* with such an operator: some rank has yet to name its GPU, which may be time-sliced */
    bool foreign_type;      /* a reduction that the GPU has no arithmetic for */
    bool runs_ahead;        /* a reduction that a rank may finish before others have begun */
    bool repeats_neighbors; /* an all-to-all among neighbours, where one is listed twice */
    bool has_hierarchy;     /* its ranks vote, and its pattern and form have a schedule */
    bool unattended;        /* nothing would take its steps while the rank is in another call */
    int ranks;
};

struct route_entry {
    enum report_route reported;
    const char *how;

    /* A pure function: NULL if the route can be taken, else a clause that says why not, or "" if that needs no saying.
     */
    const char *(*test)(const struct route_facts *facts);

    const char *merit; /* the reason to give when no better route was passed over */
};

extern const struct route_entry route_table[ROUTES];

#endif
