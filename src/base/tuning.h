/*
 * The engine's thresholds, each with its reason. Changing one changes speed or memory use, and never a result.
 * Limits that a format, the driver or an MPI imposes stand beside the code that they bind.
 */
#ifndef GPUFERRY_BASE_TUNING_H
#define GPUFERRY_BASE_TUNING_H

#include <stddef.h>

#include "base/clock.h"

/* ---- Routes ---- */

/* On a time-sliced GPU a pull costs a context switch, which is as long as it takes to move this much through a slot. */
#define TIME_SLICED_PULL_MIN ((size_t)3 << 20)

/* MPI_Pack of less than this is over sooner by way of the host than one context switch is. */
#define TIME_SLICED_PACK_MIN ((size_t)256 << 10)

/* Below this a slot is as quick as two moves on the GPUs, and lets the sender go on sooner. */
#define ARENA_MIN ((size_t)128 << 10)

/* After a spill, this many small messages to that receiver go through slots: it is evidently not waiting for them. */
#define PULL_BACKOFF_MESSAGES 16
#define PULL_BACKOFF_BELOW ((size_t)256 << 10)

/* No MPI sends this much eagerly, so no working program counts on it. A pull of more waits for its receive. */
#define EAGER_MAX ((size_t)256 << 10)

/*
 * From here on a ballot costs a host-only collective next to nothing, no MPI lets a root run ahead, and a reduction
 * repays mapping its buffers on the spot and sharing its work out.
 */
#define NODE_COLL_MIN ((size_t)256 << 10)

/* No program starts this many collectives before some rank has started the first. Until then reductions may be staged.
 */
#define BALLOTS_TO_ACQUAINT 1024

/* A collective's block that cannot be pulled in place goes in such pieces, so that several fit the arena or the slots.
 */
#define COLL_PIECE ((size_t)8 << 20)

/* A reduction by transfers holds two such pieces on each rank, beside those that it sends. */
#define COLL_FOLD_PIECE ((size_t)4 << 20)

/* Below this, staging a collective takes less than the context switch. */
#define TIME_SLICED_NODE_COLL_MIN ((size_t)1 << 20)

/* A CUDA-aware MPI's copies on the device cost a collective up to four context switches on a time-sliced GPU. */
#define TIME_SLICED_DIRECT_MOVE_MIN ((size_t)1 << 20)

/* A CUDA-aware MPI makes its streams at its first transfers, and each may take a 2 MiB page of the device. */
#define DIRECT_ROOM_MIN ((size_t)16 << 20)

/* Every MPI copies a buffer of this many bytes, and none registers it with the network: see as_is.h. */
#define MANAGED_AS_IS_MAX 256

/* Asking where managed pages are takes nanoseconds for each, so a long range is judged by a few stretches of it. */
#define MANAGED_SAMPLES 8
#define MANAGED_SAMPLE_PAGES 256

/* Asking at all takes as long as a small collective. A belief that has gone stale costs a page fault for each use. */
#define MANAGED_BELIEFS 4
#define MANAGED_BELIEF_USES 15

/* A larger send is hardly ever complete once it is posted, and asking would drive the MPI between two sends. */
#define STAGED_AT_ONCE_MAX ((size_t)64 << 10)

/* From here on a staged send's download takes long enough for earlier messages to gain by the MPI being driven. */
#define OVERLAPPED_DOWNLOAD_MIN ((size_t)512 << 10)

/* ---- The same-node transport ---- */

/* A download into a slot goes in about four pieces, so that the upload overlaps it, and a large one in more.
 * Smaller ones are all overhead. */
#define SLOT_PIECES 4
#define SLOT_PIECES_MAX 8
#define SLOT_PIECE_MIN ((size_t)128 << 10)

/* A spill is pageable, so its copies block. This much takes about half a millisecond. */
#define SPILL_PIECE ((size_t)4 << 20)

/* A sender waits for a pull about as long as a spill would take: this, and a nanosecond for so many bytes. */
#define SPILL_PATIENCE (200 * MICROSECOND)
#define SPILL_BYTES_PER_NANOSECOND 2

/* A spill that fails is tried again, since memory may come free or the receiver may still pull. */
#define SPILL_RETRY (100 * MILLISECOND)
#define SPILL_DEADLINE (10 * SECOND)

/* The node's first rank answers the others at once, unless it is stopped or starved. They then go on without it. */
#define RENDEZVOUS_RETRY MILLISECOND
#define RENDEZVOUS_DEADLINE (10 * SECOND)

/* Where a peer that never comes would mean a hang, an error follows after so long. */
#define REFUSAL_DEADLINE (30 * SECOND)

/*
 * A zero-length message completes as soon as it is matched. So a matched receive that stays incomplete for this long
 * has a longer one. With threads, the one that is completing it may be kept from running for a while.
 */
#define MATCH_PATIENCE (10 * MILLISECOND)
#define THREADED_MATCH_PATIENCE (2 * SECOND)

/* Going through this many posted receives is quicker than sorting them by envelope. */
#define MATCH_UNSORTED_MAX 64

/* A rank's other records, nearly 50,000, are kept for collectives. The largest needs about 2,000 at once. */
#define MESSAGE_RECORDS_MAX 1000000

/* The envelopes that a rank keeps a place for after their message: those of several halo exchanges. */
#define INBOX_EMPTY_QUEUES 256

/* Going through this many records of collectives is quicker than making a queue for each, which is used once. */
#define INBOX_RECENT_MAX 16

/* Looking for freed allocations takes a driver query for each grant. An unused grant only holds a mapping. */
#define GRANT_SWEEP_INTERVAL (2 * MILLISECOND)
#define GRANT_IDLE_MAX (10 * SECOND)

/* An allocation that has failed waits this long, twice, for ranks whose GPU is busy to close what was freed. */
#define RECLAIM_PATIENCE SECOND

/* Where allocations come and go, one is offered once a buffer in it is sent again, or at the latest after so many. */
#define GRANT_SIGHTINGS 64

/* Each mapping takes some of the driver's tables. */
#define MAPPINGS_MAX 1024

/* A pair of GPUs is tested with this much: several pages, and enough for an upload to go to a copy engine. */
#define CANARY_BYTES ((size_t)32 << 10)

/* Windows hold their grants until they are freed, so some are kept from them for messages. */
#define WINDOW_GRANTS_MAX 192

/* A rank that exposes device memory makes this many calls behind unfinished GPU work before one waits for it. */
#define WINDOW_FENCES_MAX 128

/* The vote on a window waits this long for a rank that is making one, but cannot say which. */
#define WINDOW_VOTE_PATIENCE SECOND

/* Slots are pinned this much at a time, as they are first used. Pinning takes about a millisecond for each MiB. */
#define SLOT_GRANULE ((size_t)2 << 20)

/*
 * Once a rank has pinned this many of its peers' granules, it pins no more for less than a piece. Otherwise small
 * messages among all ranks would pin memory by the square of their number.
 */
#define SLOT_GRANULES_FOR_SMALL 8

/* A large receive buffer is pinned only once this many such messages in a row from the node came through the MPI. */
#define PIN_ON_EVIDENCE_MIN ((size_t)1 << 20)
#define PIN_EVIDENCE 2

/* ---- Across nodes ---- */

/* The ranks leave the MPI's own start-up at nearly the same time, so one that is this late will hardly come. */
#define ALL_RANKS_DEADLINE (20 * SECOND)
#define ALL_RANKS_DEADLINE_PER_RANK (10 * MILLISECOND)

/* Before it aborts the job, a rank gives even a launcher on a busy node time to read why. */
#define ABORT_PATIENCE (5 * SECOND)

/*
 * The first download and the last upload of a pipeline overlap nothing, and each piece costs the MPI a rendezvous. With
 * fewer than four, the copies that are hidden hardly repay those and the token.
 */
#define PIPELINE_PIECE_MIN ((size_t)1 << 20)
#define PIPELINE_PIECES_MAX 16
#define PIPELINE_MIN (4 * PIPELINE_PIECE_MIN)

/*
 * A speculative pipeline costs five small messages and a kernel. They are repaid by the wire time of this much, behind
 * work that has lasted this long already. Most kernels that only pack a halo are over sooner.
 */
#define SPECULATION_MIN ((size_t)512 << 10)
#define SPECULATION_DELAY (50 * MICROSECOND)

/* The most that goes ahead, unless a piece is larger. Both ranks pin as much again, in case it is stale. */
#define SPECULATION_MAX ((size_t)16 << 20)

/* So many such pieces are under way at once, which keeps the wire busy. If they are stale, the others wait for them. */
#define SPECULATION_WINDOW 2

/* Work that has written a buffer is likely to do so again. Then only one of its sends in a thousand goes twice. */
#define SPECULATION_SKIPS_GROWTH 4
#define SPECULATION_SKIPS_MAX 1024
#define SPECULATION_BACKOFF_BITS 8

/* Landings for a halo exchange in several sizes, or a window of messages. Each keeps its receives in the MPI's queue.
 */
#define LANDINGS_PER_PEER 16
#define LANDINGS_MAX 128

/*
 * A sender that needs another gives one back, if that has gone unused for so many large messages. After as many it asks
 * again for a speculative one that was refused.
 */
#define LANDING_IDLE_MESSAGES 64

/*
 * A hierarchical collective has up to five rounds, each of which waits for the GPU, and every rank trades messages with
 * every node. With less data or more ranks, the MPI's own algorithms need fewer of both.
 */
#define HIERARCHY_MIN ((size_t)1 << 20)
#define HIERARCHY_MIN_PER_RANK ((size_t)8 << 10)
#define HIERARCHY_RANKS_MAX 1024
#define HIERARCHY_ALLTOALL_NODES_MAX 16

/* A lane's share of one chunk. Two of these are in the arena at once, and two in pinned memory. */
#define HIERARCHY_SHARE_MAX ((size_t)16 << 20)

/* In the end there is a vote after every so many calls of a kind, which makes it cost less than a thousandth. */
#define HIERARCHY_VOTE_INTERVAL 1024

/* A window's marks take a communicator, of which MPICH has 2,048. */
#define MARKED_WINDOWS_MAX 64

/* Up to here a separate window is compared in about the time that its ranks take to pool their marks. */
#define WINDOW_MARKS_MIN ((size_t)2 << 20)

/* The stretches of a separate window that can be marked. A bit for each still makes a small message. */
#define WINDOW_MARKS 4096

/* A footprint lies behind the largest rank's data, so each public copy has one part in so many to spare. */
#define WINDOW_SIZES_SPREAD 16

/* A rank that has waited this long in MPI_Finalize naps between its looks for the others, which may need the core. */
#define FINALIZE_SPIN (10 * MILLISECOND)
#define FINALIZE_NAP (200 * MICROSECOND)

/* ---- Copies and kernels ---- */

/*
 * The driver feeds a small upload (to 24 KiB if pinned, to 64 KiB if not) through the compute engine. On a time-sliced
 * GPU that costs a context switch. Elsewhere it wins only for the smallest sizes.
 */
#define INLINE_UPLOAD_MAX ((size_t)64 << 10)
#define INLINE_PINNED_UPLOAD_MAX ((size_t)24 << 10)
#define INLINE_UPLOAD_FAST_MAX ((size_t)6 << 10)

/* The events that a context keeps for fences. While that many are out, a new fence is asked about at once. */
#define FENCE_EVENTS 256

/* The points of a stream that can be watched at once. */
#define STREAM_MARKS 32

/* A doorbell that has not rung by then is no quicker than the driver, which also tells of failures. */
#define DOORBELL_WATCH (50 * MICROSECOND)

/* Watching for a download's own bytes saves nearly 3 microseconds. With more, one too often equals the filler. */
#define WATCHED_DOWNLOAD_MAX 64

/* Enough threads to fill any GPU; each loops over the rest of the work. */
#define KERNEL_BLOCK_THREADS 256
#define KERNEL_BLOCKS_MAX 8192

/* A batch of copies has enough blocks to use all of the memory's bandwidth, and each must be counted as it ends. */
#define BATCH_BLOCKS_MAX 1024

/* A batch waits for the next copy of its MPI_Waitall as long as a second launch would take. */
#define BATCH_LINGER (4 * MICROSECOND)

/* Small staged messages come in bursts, between which the MPI needs the CPU that a launch would take. */
#define BATCH_LINGER_STAGED (50 * MICROSECOND)

/*
 * The largest copies that join a batch. Beyond the first, the driver's copy is faster by more than it takes to queue.
 * The kernel is slow at bytes that are not words. From another GPU, a copy engine leaves the cores to the application.
 */
#define BATCH_COPY_MAX ((size_t)16 << 20)
#define BATCH_RAGGED_MAX ((size_t)64 << 10)
#define BATCH_FROM_PEER_MAX ((size_t)256 << 10)

/* Up to here a shape joins a batch even where one strided copy would do. */
#define BATCH_SHAPED_MAX ((size_t)256 << 10)

/* Up to here, a copy to or from the host takes the driver longer to queue than the bus takes to carry it. */
#define BATCH_HOST_MAX ((size_t)64 << 10)

/* The staged messages of an MPI_Waitall tend to arrive together, and a copy engine pauses for microseconds between two.
 */
#define BATCH_FROM_BOUNCE_MAX ((size_t)1 << 20)

/* Making a graph takes about as long as it saves in so many launches. A solver's step has few that differ. */
#define GRAPH_SIGHTINGS 32
#define GRAPHS_MAX 32

/* A rank whose GPU is never idle goes on asking for the sake of one, so it asks seldom. */
#define GRAPH_RETRY MILLISECOND

/* The waiter is one block, which moves this many tiles of 4 KiB sooner than a launch of several blocks would. */
#define WAITER_THREADS 1024
#define WAITER_TILES_MAX 48

/* That for reductions has a thread for each element. */
#define WAITER_ELEMENTS_MAX 256

/* Each look for an order is a trip over the bus, so a round of them takes about 30 microseconds. */
#define WAITER_LOOKS 24

/*
 * Another thread, or a chore, may want the GPU idle. So it leaves after so many orders, and then one launch is left
 * out, as it is after so many launches.
 */
#define WAITER_ORDERS_MAX 64
#define WAITER_LAUNCHES_MAX 64

/* Between two looks for a download's answer, the CPU fetches so many cache lines of it, which delays neither. */
#define WAITER_PREFETCHES 4

/* A download's fence is asked about this often, which takes as long as making it by a copy instead. */
#define WAITER_FENCE_QUESTIONS 8

/*
 * An order saves about 4 microseconds. These many make up for a launch in vain, and for one that gives up between two
 * calls, where it may have held up a wait for the whole GPU. What is not made up for is the number of launches that are
 * left out after the next loss, up to a limit.
 */
#define WAITER_COST_IN_VAIN 2
#define WAITER_COST_UNATTENDED 8
#define WAITER_SKIPS_MAX 255

/* Asking a busy GPU once in so many moves costs each of them next to nothing. */
#define WAITER_BUSY_SKIPS_MAX 16

/* Where the driver fails, one that may be moving data is watched for many time slices. */
#define WAITER_PATIENCE (100 * MILLISECOND)

/* How often the driver is asked about one that has been sent away, and has not answered in time. */
#define WAITER_QUESTIONS 3

/* Rough costs in nanoseconds, by which a datatype's move is planned. An upload is slower if its rows are not words. */
#define COST_COPY 3000
#define COST_DOWNLOAD_ROW 1
#define COST_UPLOAD_ROW 4
#define COST_RAGGED_ROW 12
#define COST_LAUNCH 6000
#define COST_CONTEXT_SWITCH 140000
#define COST_SORTING 20000
#define COST_SORTED_RUN 50

/* The host moves an array of structures field by field, so it takes as much at a time as stays in its cache. */
#define PACK_HOST_WINDOW ((size_t)32 << 10)

/* Bounds on the host memory of one move that the CPU takes part in: its bytes, and the runs that it sorts. */
#define PACK_BATCH_BYTES ((size_t)8 << 20)
#define PACK_BATCH_RUNS ((size_t)1 << 20)

/* Device memory for the tables of datatypes. The large size holds a million blocks, and is taken only on need. */
#define PACK_TABLES_SMALL ((size_t)2 << 20)
#define PACK_TABLES_LARGE ((size_t)26 << 20)

/* A reduction without its kernel downloads this much at a time, from all sources together. */
#define REDUCE_HOST_BYTES ((size_t)1 << 20)

/* A window's update with fewer runs of changed bytes than this, and fewer of those, is quicker by copies than by the
 * kernel. */
#define CHANGES_FEW_RUNS 32
#define CHANGES_FEW_BYTES ((size_t)8 << 10)

/* A comparison waits for the GPU to fall idle as long as the shim's own copies of that much data would take. */
#define COMPARE_PATIENCE (50 * MICROSECOND)
#define COMPARE_BYTES_PER_NANOSECOND 25

/* With several words for each thread, a kernel that compares has few blocks to count. */
#define COMPARE_BYTES_PER_THREAD 32

/* Less than this is downloaded and compared in about the time that the digest kernel takes to get its turn. */
#define DIGESTS_MIN ((size_t)2 << 20)

/* A kernel digests host memory in 16 trips over the bus, in which time the CPU gets through about so many granules. */
#define DIGESTS_RENEWAL_MIN 8

/* ---- Staging memory ---- */

/* The most device memory that a process holds for packing, in use or idle: it is the application's to use. */
#define SCRATCH_MAX ((size_t)96 << 20)

/* The driver puts an allocation of up to this size in a page that it shares with others. */
#define SCRATCH_BLOCK_MIN ((size_t)1 << 20)

/* Once the GPU has been full, the application is left to take what it wants for this long. */
#define SCRATCH_PAUSE SECOND

/* Idle host blocks are kept up to twice the peak in use plus the allowance, since pinning them again is slow. */
#define POOL_IDLE_ALLOWANCE ((size_t)16 << 20)
#define POOL_IDLE_PAGEABLE_MAX ((size_t)512 << 20)
#define POOL_IDLE_TIME_MAX (60 * SECOND)
#define POOL_SWEEP_INTERVAL (100 * MILLISECOND)

/* The step at which host memory is prefetched or compared: a cache line on most CPUs. */
#define CPU_LINE 64

/* The receives of a halo are warmed while its sends wait for the GPU. One of this size takes less than such a wait. */
#define WARMUP_BUFFERS 32
#define WARMUP_BYTES_MAX ((size_t)8 << 10)

/* A larger block is as a rule the mirror of data that lies far apart: address space, of which little is touched. */
#define POOL_SPARSE_MIN ((size_t)16 << 30)

/* The slack behind a block, for a message that is too long. It is only address space, until a late mlockall. */
#define POOL_SLACK_MIN ((size_t)16 << 20)
#define POOL_SLACK_MAX ((size_t)256 << 20)
#define POOL_SLACK_FACTOR 16

/* So many small blocks may be padded to get slack, which pins 4 MiB. Few programs have more collectives pending. */
#define POOL_PADDED_MAX 64

/* The pinned ranges whose address on the GPU a thread remembers: those of a halo's sends and receives. */
#define PINS_REMEMBERED 16

/* A refusal to pin is slow and likely to recur, so the pause before the next try doubles between these. */
#define PIN_PAUSE_MIN SECOND
#define PIN_PAUSE_MAX (256 * SECOND)

/* Datatypes for small receive buffers, kept because making one takes as long as the rest of MPI_Irecv. */
#define GAPPED_TYPES 32

/* What a passive-target epoch may hold before the shim flushes it, and what an operation costs besides its data. */
#define RMA_PENDING_MAX ((size_t)32 << 20)
#define RMA_OPERATION_BYTES ((size_t)4 << 10)

/* A window's data passes through the host in pieces that stay in the CPU's cache. */
#define RMA_PIECE ((size_t)1 << 20)

/* A separate window's update is in three places at once, all of which should fit the core's own cache. */
#define RMA_UPDATE_PIECE ((size_t)256 << 10)

/* Above this, a file read does not keep the buffer's old data a second time, but fetches it from the device again. */
#define FILE_BEFORE_MAX ((size_t)16 << 20)

/* The search for the end of a file read starts small, as most reads are whole. */
#define FILE_SEARCH_MIN ((size_t)4 << 10)
#define FILE_SEARCH_MAX ((size_t)4 << 20)

/* ---- Progress ---- */

/* A turn steps this many operations, oldest first, so that a long list does not delay the one that is waited for. */
#define PROGRESS_STEPS 4

/* A blocking call steps its own operation this often between turns, since most end within microseconds. */
#define PROGRESS_WAIT_STEPS 16

/* A call into the MPI takes longer than a step, so it is made only in every so many of the turns that have steps. */
#define PROGRESS_MPI_TURNS 8

/*
 * The helper thread naps between looks at what the application's threads have left. It uses the short nap for a while
 * after they last left something, so that a stream of sends needs no system call to wake it. While they see to
 * it themselves the nap doubles, because each look takes the core from a rank that is bound to one.
 */
#define HELPER_NAP (50 * MICROSECOND)
#define HELPER_NAP_MAX (800 * MICROSECOND)
#define HELPER_LONG_NAP (250 * MICROSECOND)
#define HELPER_ALERT_NAPS 20

/* A send that was started this recently is left to the thread that started it. */
#define HELPER_RESTRAINT (20 * MICROSECOND)

/* Work that needs an idle GPU asks this often whether it is. Asking takes a few microseconds. */
#define IDLE_CHECK_INTERVAL (100 * MICROSECOND)

/* A longer pause between two steps of a transfer is the application's time, which the report leaves out. */
#define REPORT_PAUSE_MIN (100 * MICROSECOND)

/* An event takes some microseconds to pass even on an idle stream. The report does not call that a wait for GPU work.
 */
#define REPORT_GPU_WAIT_MIN (20 * MICROSECOND)

/* A step of small messages takes about 1 ms on a time-sliced GPU. So no more of one transfer is put down to that. */
#define REPORT_TIME_SLICE_MAX (2 * MILLISECOND)

/* Up to this size a message's cost is its fixed one. A longer run of them than a halo has could be one message. */
#define ADVICE_SMALL_MESSAGE_MAX 1024
#define ADVICE_SMALL_MESSAGE_RUN 8

/* The report gives no advice on what bears on less than this, of the time from the first transfer to the last. */
#define ADVICE_PERCENT_MIN 5
#define ADVICE_TIME_MIN MILLISECOND

/* Stand-in requests kept for reuse: making one costs more than a small message. */
#define REQUEST_SPARES_MAX 4096

/* Entries kept for a dormant rank's next receives: enough for a halo exchange, in about 25 KiB. */
#define EARLY_ENTRIES_KEPT 256

/* The freed requests that a call looks at when it need not look at all, which keeps their cost constant. */
#define FREED_POLLS 2

/* MPI_Waitall waits for one request at a time, and looks at all of them after so many turns more than it has. */
#define WAITALL_TURNS 256

/* For this long it attends to the shim's requests alone. Then it sees whether the others have failed, or need it. */
#define WAITALL_PATIENCE (100 * MILLISECOND)

/*
 * GPUFERRY_CHECK waits so long for GPU work, which is more than a solver queues between two MPI calls. Work that takes
 * longer is likely to be waiting for the program, and would again, so from then on that call site gets the second.
 */
#define CHECK_PATIENCE (5 * SECOND)
#define CHECK_PATIENCE_AFTERWARDS MILLISECOND

/* It downloads a buffer in pieces that stay in the CPU's cache until they are digested. */
#define CHECK_PIECE ((size_t)1 << 20)

/* It compares each new operation with all that are pending, so it keeps only so many. */
#define CHECK_PENDING_MAX 4096

/* In each call it asks, of so many of those, whether their memory is still there. */
#define CHECK_FREED_POLLS 16

/* The contexts that one of its waits covers: more than a node has GPUs. */
#define CHECK_CONTEXTS_MAX 32

#endif
