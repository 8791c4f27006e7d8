/*
 * The layout of the memory that a job's ranks on one node share: a directory, then an area for each local rank, then
 * each local rank's spills. The file is sparse, so only what is touched costs memory, and all of it starts as zeros.
 * Whatever is read from here that could lead outside the file, or outside a buffer, is checked first.
 */
#ifndef GPUFERRY_NODE_SHARED_H
#define GPUFERRY_NODE_SHARED_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/spinlock.h"
#include "cuda/abi.h"
#include "node/shared_window.h"

/* Raise with any change to this layout or to what its fields mean. Ranks that differ in it never meet. */
#define SHARED_PROTOCOL 10

enum { LOCAL_RANKS_MAX = 1024, RECORD_BITS = 20, RECORDS_MAX = (1 << RECORD_BITS) - 1, GRANTS_MAX = 256 };
enum { BALLOT_BOXES = 1024, BOARD_ROWS = 512, BOARD_COLUMNS = 8 };

#define SHARED_ALIGNMENT ((size_t)64 << 10) /* the largest page size */
#define SLOT_ARENA ((size_t)64 << 20)
#define SPILL_SPAN_MAX (UINT64_C(1) << 42)
#define OWN_LINE _Alignas(128)

enum { SEAT_EMPTY = 0, SEAT_SEALED = -1 };

enum local_rank_state { LOCAL_RANK_JOINED, LOCAL_RANK_READY, LOCAL_RANK_DECLINED };

/* The ballots of one communicator. All but the last two fields are changed under its lock. */
struct ballot_box {
    _Alignas(64) _Atomic uint64_t decided; /* every ballot up to this one is over */
    uint64_t open, signature;              /* of the ballot that is collecting votes */
    uint64_t last_join;                    /* the ballot before which the last of `joined` joined */
    _Atomic uint64_t carried;              /* the latest ballot in which every rank has waited for a yes */
    uint32_t terms;                        /* of that one */
    uint16_t yeses, joined;
    struct spinlock lock;
    atomic_bool closed, summoned, repeats;
    bool quiet;                 /* so says each of `yeses` */
    uint16_t holders, departed; /* under the boxes' lock */
};

/* This is all that a dormant rank maps. */
struct directory {
    /* Taken in order. A seat holds its local rank's world rank plus one; the seal ends the list for good. */
    _Alignas(SHARED_ALIGNMENT) atomic_int seats[LOCAL_RANKS_MAX + 1];
    atomic_int states[LOCAL_RANKS_MAX];

    /* The GPU that each local rank last used: a hash of its UUID, with bit 0 set under MPS. Zero for none. */
    _Atomic uint64_t gpus[LOCAL_RANKS_MAX];
    atomic_bool changed_gpu[LOCAL_RANKS_MAX]; /* it has used another before */

    struct spinlock window_tallies_lock;
    struct window_tally window_tallies[WINDOW_VOTES_MAX];
    atomic_ushort uncounted_votes[LOCAL_RANKS_MAX], exposure_counts[LOCAL_RANKS_MAX];

    atomic_bool ballots_closed;
    OWN_LINE struct spinlock boxes_lock;
    uint64_t box_comms[BALLOT_BOXES]; /* 0 for a vacant box */
    OWN_LINE struct ballot_box boxes[BALLOT_BOXES];
};

enum record_state {
    RECORD_FREE,
    RECORD_IN_SLOT,
    RECORD_SPILLED,
    RECORD_PULLABLE,  /* still in the sender's buffer; the first of the two to change the state decides */
    RECORD_PULLING,   /* the receiver is copying */
    RECORD_PULLED,    /* the receiver is done, and the record is the sender's again */
    RECORD_REFUSED,   /* the receiver has lost its mapping and needs a spill */
    RECORD_FAILED,    /* the sender could not produce the data */
    RECORD_WITHDRAWN, /* the token was refused or cancelled, so there is no such message */
    RECORD_NOTE,      /* it has no data, and only tells a collective something */
    RECORD_LENT,      /* in the sender's buffer, which the receiver has the say over until it answers as to a pull */
};

/* What MPI matches a message by. `source` is the sender's rank in the communicator. */
struct envelope {
    uint64_t comm;
    int32_t source;
    int32_t tag;
};

/* The records of a collective have no tokens. Their `comm` stands for the one call, and their tags are these. */
enum { TAG_VERDICT = -1, TAG_LOAN = -2, TAG_RESULT = -3, TAG_FIRST_BLOCK = -4 /* and downwards */ };

/* Says where the data of one token is. */
struct record {
    _Alignas(64) _Atomic uint32_t state;
    _Atomic uint32_t next; /* a reference, in whichever list holds the record */
    struct envelope envelope;
    uint64_t length;
    _Atomic uint64_t ready; /* how much of the data is there: none until the sender's fence has passed */
    uint64_t place;         /* the offset of the slot or the spill */
    uint64_t offset; /* of the data in the granted allocation; to oneself there is no grant, and it is the address */
    uint32_t grant;
    _Atomic uint32_t seal; /* a hash of what does not change on the way to the receiver */
};

enum grant_state {
    GRANT_FREE,
    GRANT_OFFERED,
    GRANT_OPENING,
    GRANT_MAPPED,
    GRANT_REFUSED,
    GRANT_REVOKED, /* the receiver is to close its mapping and free the grant */
};

#define GRANT_NONE UINT32_MAX /* in a record whose receiver has to ask for the data, by refusing it */

/* Lets one receiver map one of the sender's allocations. */
struct grant {
    _Atomic uint32_t state;
    _Atomic int32_t receiver;
    uint64_t size;
    CUipcMemHandle handle;
    uint64_t gpu;           /* the sharing_gpu_name of the allocation's */
    uint64_t pid_namespace; /* the sender's */
    bool has_canary;        /* for a receiver on another GPU */
    CUipcMemHandle canary;  /* see trust.h */
};

struct notice {
    _Atomic uint64_t key, value;
};

struct area {
    OWN_LINE _Atomic uint32_t inbox;                /* records sent to this local rank, newest first */
    OWN_LINE _Atomic uint32_t collective_inbox;     /* likewise, those of collectives */
    OWN_LINE _Atomic uint32_t returned;             /* its own records that receivers are done with */
    OWN_LINE atomic_bool bell;                      /* some bit of `ringers` is set */
    _Atomic uint64_t ringers[LOCAL_RANKS_MAX / 64]; /* the local ranks whose grants to this one have changed */
    OWN_LINE struct notice board[BOARD_ROWS][BOARD_COLUMNS];
    OWN_LINE atomic_int mood; /* of its helper thread: see waker.c */
    atomic_bool listening;
    _Atomic uint64_t reclaim_asked, reclaim_answered; /* see reclaim.c */
    OWN_LINE struct grant grants[GRANTS_MAX];
    struct window_area windows;
    struct record records[RECORDS_MAX];
    _Alignas(SHARED_ALIGNMENT) char slots[SLOT_ARENA];
};

#endif
