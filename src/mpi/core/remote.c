#include "mpi/core/remote.h"

#include <stdlib.h>

#include "base/message.h"
#include "mpi/core/comm.h"
#include "mpi/core/lock.h"
#include "mpi/core/private_comm.h"
#include "mpi/datatype/bytes.h"
#include "mpi/route/world_rank.h"
#include "real.h"

struct note {
    enum { NOTE_ASK, NOTE_ANSWER, NOTE_OFFER, NOTE_CLOSE, NOTE_RECORD } kind;
    int32_t source, target; /* ranks in the communicator */
    int32_t tag;            /* of a record's token */
    int32_t landing;        /* its tag, or 0; in a question, one that the sender has no more use for */
    int32_t stale_max;      /* of a landing; 1 in a question for a speculative one, and in its refusal */
    uint64_t lineage, classes;
    uint64_t bytes, piece; /* of a message, or the capacity of a landing */
};

_Static_assert(sizeof(struct note) <= PRIVATE_NOTE_BYTES, "a note fits its memory");

struct held_credit {
    struct credit credit;
    uint64_t since; /* counted in large messages to that peer */
};

/* Each mask has a bit for each class. */
struct remote_peer {
    struct peer_key {
        uint64_t lineage;
        int64_t rank;
    } key;
    const struct communicator *comm;
    struct contact *contact;

    /* As its sender. */
    uint64_t promised, open, emptied;
    struct private_note *spare; /* a promise must be kept even without memory */
    uint64_t messages;
    uint64_t asks_again_at; /* that count, after a speculative landing has been refused */
    int credit_count;
    struct held_credit credits[LANDINGS_PER_PEER]; /* oldest first */

    /* As its receiver. */
    uint64_t expected;
    int landing_count;
    struct landing *offered, *announced; /* the second in the order of their records */
    uint64_t waited, looked_at;          /* for a note that is due */

    struct remote_peer *next;
    UT_hash_handle hh;
};

static struct remote_peer *table;

static struct {
    enum { EAR_IDLE, EAR_LISTENING, EAR_HEARD } state;
    MPI_Request request;
    MPI_Status status;
    struct note note;
} ear;

static struct remote_peer *find(uint64_t lineage, int rank)
{
    struct remote_peer *peer;
    struct peer_key key = {lineage, rank};
    ASSERT(lock_held());
    HASH_FIND(hh, table, &key, sizeof key, peer);
    return peer;
}

static struct remote_peer *find_in(const struct communicator *comm, int rank)
{
    return comm->remote.peers && private_comm_exists ? find(comm->remote.lineage, rank) : NULL;
}

static struct remote_peer *add(struct communicator *comm, int rank, int world_rank)
{
    struct contact *contact = world_rank >= 0 ? private_contact(world_rank) : NULL;
    struct remote_peer *peer = contact ? malloc(sizeof *peer) : NULL;
    if (!peer)
        return NULL;
    *peer = (struct remote_peer){{comm->remote.lineage, rank}, comm, contact, .emptied = comm->remote.emptied};
    HASH_ADD(hh, table, key, sizeof peer->key, peer);
    if (!TABLE_ADDED(peer)) {
        free(peer);
        return NULL;
    }
    LL_PREPEND(comm->remote.peers, peer);
    return peer;
}

/* It uses `memory` up, which may be NULL. */
static bool tell(const struct remote_peer *peer, struct private_note *memory, struct note note)
{
    note.source = peer->comm->own_rank;
    note.target = (int32_t)peer->key.rank;
    note.lineage = peer->key.lineage;
    return memory && private_note_post(memory, peer->contact, &note, sizeof note) == STATUS_OK;
}

/* ---- As a sender ---- */

static void keep_credit(struct remote_peer *peer, struct credit credit)
{
    ASSERT(peer->credit_count < LANDINGS_PER_PEER);
    peer->credits[peer->credit_count++] = (struct held_credit){credit, peer->messages};
}

static struct credit remove_credit(struct remote_peer *peer, int index)
{
    struct credit credit = peer->credits[index].credit;
    memmove(&peer->credits[index], &peer->credits[index + 1],
            (size_t)(--peer->credit_count - index) * sizeof *peer->credits);
    return credit;
}

/* A much larger one would have too few pieces. */
static bool suits(const struct credit *credit, size_t length, bool speculative)
{
    return credit->capacity >= length && credit->capacity / 2 <= length && (credit->stale_max > 0) == speculative;
}

/* The newest, so that those which are not needed grow old. */
static int find_credit(const struct remote_peer *peer, size_t length, bool speculative)
{
    int index = peer->credit_count - 1;
    while (index >= 0 && !suits(&peer->credits[index].credit, length, speculative))
        index--;
    return index;
}

static void ask(struct remote_peer *peer, size_t length, bool speculative)
{
    struct contact *contact = peer->contact;
    if (contact->asked || (!peer->spare && !(peer->spare = private_note_take())))
        return;
    bool has_idle = peer->credit_count > 0 && peer->messages - peer->credits[0].since > LANDING_IDLE_MESSAGES;
    peer->promised = ~peer->emptied;
    contact->asked = tell(peer, private_note_take(),
                          (struct note){NOTE_ASK, .landing = has_idle ? peer->credits[0].credit.tag : 0,
                                        .stale_max = speculative, .classes = peer->promised, .bytes = length});
    if (contact->asked && has_idle)
        remove_credit(peer, 0);
}

#define EMPTIED "a zero-length message has been sent with this tag, or one that is equal to it modulo 64"

const char *remote_take_credit(struct remote_message *message)
{
    struct communicator *comm = message->comm;
    uint64_t bit = handover_class_bit(message->tag);
    struct remote_peer *peer = find_in(comm, message->rank);
    if (!peer && !(peer = add(comm, message->rank, world_rank_of(comm->handle, message->rank))))
        return "the receiver is unknown";
    if (peer->emptied & bit)
        return EMPTIED;
    remote_collect();
    int index = find_credit(peer, message->length, message->speculative);
    if (index >= 0 && peer->open & bit) {
        peer->messages++;
        message->world_rank = peer->contact->rank;
        message->credit = remove_credit(peer, index);
        return NULL;
    }

    peer->messages += !message->speculative || message->length < PIPELINE_MIN; /* a larger one comes here again */
    /* Only one question is open at a time, so those for speculative landings must leave turns to the others. */
    if (!message->speculative || peer->messages >= peer->asks_again_at)
        ask(peer, index < 0 ? message->length : 0, message->speculative);
    return peer->open & bit ? "the receiver has no room ready for it"
                            : "the receiver has not yet taken a large message into device memory, or has a receive "
                              "pending from before it passed any";
}

const char *remote_send_record(const struct remote_message *message)
{
    const struct remote_peer *peer = find_in(message->comm, message->rank);
    if (peer->emptied & handover_class_bit(message->tag))
        return EMPTIED;
    struct note note = {NOTE_RECORD, .tag = message->tag, .landing = message->credit.tag, .bytes = message->length};
    return tell(peer, private_note_take(), note) ? NULL : "its record could not be sent";
}

void remote_return_credit(const struct remote_message *message)
{
    keep_credit(find_in(message->comm, message->rank), message->credit);
}

/* The spare note serves once, and so closes all. */
static void close_classes(struct remote_peer *peer, uint64_t classes)
{
    struct private_note *memory = peer->promised & classes ? private_note_take() : NULL;
    if (!memory && peer->promised & classes) {
        classes = UINT64_MAX;
        memory = peer->spare;
        peer->spare = NULL;
    }
    tell(peer, memory, (struct note){NOTE_CLOSE, .classes = classes});
    peer->promised &= ~classes;
    peer->emptied |= classes;
}

void remote_note_empty(struct communicator *comm, int rank, int tag)
{
    lock_take();
    struct remote_peer *peer = find_in(comm, rank);
    if (peer)
        close_classes(peer, handover_class_bit(tag));
    else
        comm->remote.emptied |= handover_class_bit(tag);
    lock_drop();
}

/* ---- As a receiver ---- */

static void describe_landing(const struct landing *landing, struct note *note)
{
    note->landing = landing->credit.tag;
    note->stale_max = landing->credit.stale_max;
    note->bytes = landing->credit.capacity;
    note->piece = landing->credit.piece;
}

static struct landing *take_offered(struct remote_peer *peer, int tag)
{
    struct landing *landing;
    DL_SEARCH_SCALAR(peer->offered, landing, credit.tag, tag);
    if (landing)
        DL_DELETE(peer->offered, landing);
    return landing;
}

static void drop(struct landing *landing)
{
    landing->peer->landing_count--;
    landing_close(landing);
}

static void grant(struct remote_peer *peer, const struct note *question, struct note *answer)
{
    struct landing *landing = take_offered(peer, question->landing);
    if (landing)
        drop(landing);
    peer->expected |= answer->classes = question->classes & handover_open_classes(peer->comm);
    if (!answer->classes || !question->bytes)
        return;
    bool speculative = (answer->stale_max = question->stale_max) > 0;
    if ((size_t)peer->landing_count >= landing_share(LANDINGS_PER_PEER, speculative) ||
        !(landing = landing_open(peer->contact->rank, question->bytes, speculative)))
        return;
    landing->peer = peer;
    peer->landing_count++;
    DL_APPEND(peer->offered, landing);
    describe_landing(landing, answer);
}

/* A communicator that this rank has yet to make gets no class, and the sender will ask again. */
static bool answer(struct remote_peer *peer, const struct note *question, int world_rank)
{
    struct contact *contact = private_contact(world_rank);
    struct private_note *memory = contact ? private_note_take() : NULL;
    if (!memory)
        return false;
    struct note note = {NOTE_ANSWER, question->target, question->source, .lineage = question->lineage};
    struct communicator *comm = comm_of_lineage(question->lineage);
    if (comm && (peer || (peer = add(comm, question->source, world_rank))))
        grant(peer, question, &note);
    private_note_post(memory, contact, &note, sizeof note);
    return true;
}

static void note_record(struct remote_peer *peer, const struct note *note)
{
    struct landing *landing = take_offered(peer, note->landing);
    if (!landing)
        return;
    landing->envelope = (struct envelope){peer->comm->id, note->source, note->tag};
    landing->length = note->bytes;
    DL_APPEND(peer->announced, landing);
}

/* False if that has to wait for memory. */
static bool read_note(const struct note *note, int world_rank)
{
    struct remote_peer *peer = find(note->lineage, note->source);
    if (note->kind == NOTE_ASK)
        return answer(peer, note, world_rank);
    if (note->kind == NOTE_ANSWER)
        private_contact(world_rank)->asked = false;
    if (!peer)
        return true;
    if (note->kind == NOTE_RECORD) {
        note_record(peer, note);
    } else if (note->kind == NOTE_CLOSE) {
        peer->expected &= ~note->classes;
    } else {
        peer->open |= note->classes;
        if (note->landing)
            keep_credit(peer, (struct credit){note->landing, note->stale_max, note->bytes, note->piece});
        else if (note->stale_max)
            peer->asks_again_at = peer->messages + LANDING_IDLE_MESSAGES;
    }
    return true;
}

/* A rank that has reached MPI_Finalize sends an empty one. */
void remote_collect(void)
{
    ASSERT(lock_held());
    for (int heard = 0; private_comm_exists; ear.state = EAR_IDLE) {
        if (ear.state == EAR_IDLE && real.Irecv(&ear.note, sizeof ear.note, MPI_BYTE, MPI_ANY_SOURCE, PRIVATE_NOTE_TAG,
                                                private_comm, &ear.request) == MPI_SUCCESS)
            ear.state = EAR_LISTENING;
        if (ear.state == EAR_LISTENING && real.Test(&ear.request, &heard, &ear.status) == MPI_SUCCESS && heard)
            ear.state = EAR_HEARD;
        if (ear.state != EAR_HEARD || (!bytes_none_in(&ear.status) && !read_note(&ear.note, ear.status.MPI_SOURCE)))
            return;
    }
}

static struct landing *first_announced(const struct remote_peer *peer, int tag)
{
    struct landing *landing;
    DL_SEARCH_SCALAR(peer->announced, landing, envelope.tag, tag);
    return landing;
}

/*
 * The note may be queued in its sender's MPI, so no time is too long. Only that in which this rank keeps looking counts
 * towards the warning.
 */
static void await_note(struct remote_peer *peer)
{
    uint64_t now = clock_now(), pause = now - peer->looked_at;
    peer->looked_at = now;
    if ((peer->waited += pause < MATCH_PATIENCE ? pause : 0) <= REFUSAL_DEADLINE)
        return;
    peer->waited = 0;
    message_warn_once("a late note",
                      "a receive is still waiting for gpuferry on rank %d to say what a zero-length message is. That "
                      "rank may be busy outside the MPI. If some of its calls go round gpuferry, set GPUFERRY_IPC=off.",
                      peer->contact->rank);
}

enum token_finding remote_find(const struct communicator *comm, const struct envelope *envelope)
{
    struct remote_peer *peer = find_in(comm, envelope->source);
    uint64_t bit = handover_class_bit(envelope->tag);
    if (!peer)
        return TOKEN_NONE;
    if (peer->expected & bit && !first_announced(peer, envelope->tag))
        remote_collect();
    bool found = first_announced(peer, envelope->tag);
    if (!found && peer->expected & bit) {
        await_note(peer);
        return TOKEN_UNKNOWN;
    }
    peer->waited = 0;
    return found ? TOKEN_FOUND : TOKEN_NONE;
}

struct landing *remote_first(const struct communicator *comm, const struct envelope *envelope, bool take)
{
    struct remote_peer *peer = find_in(comm, envelope->source);
    struct landing *landing = peer ? first_announced(peer, envelope->tag) : NULL;
    if (landing && take)
        DL_DELETE(peer->announced, landing);
    return landing;
}

void remote_offer_again(struct landing *landing)
{
    struct remote_peer *peer = landing->peer;
    struct note note = {.kind = NOTE_OFFER};
    if (!private_comm_exists)
        return;
    describe_landing(landing, &note);
    if (landing_renew(landing) && tell(peer, private_note_take(), note))
        DL_APPEND(peer->offered, landing);
    else
        drop(landing);
}

static void drop_all(struct landing **list)
{
    for (struct landing *landing; (landing = *list); drop(landing))
        DL_DELETE(*list, landing);
}

static void withdraw_landings(struct remote_peer *peer)
{
    drop_all(&peer->offered);
    drop_all(&peer->announced);
}

void remote_forget(struct communicator *comm)
{
    ASSERT(lock_held());
    for (struct remote_peer *peer; (peer = comm->remote.peers); free(peer)) {
        comm->remote.peers = peer->next;
        withdraw_landings(peer);
        HASH_DEL(table, peer); // NOLINT(clang-analyzer-unix.Malloc,clang-analyzer-core.NullDereference): it is in there
        free(peer->spare);
    }
}

static void cut_off(struct communicator *comm)
{
    comm->remote.reachable = false;
}

void remote_stop(void)
{
    lock_take();
    if (ear.state == EAR_LISTENING && real.Cancel(&ear.request) == MPI_SUCCESS)
        real.Wait(&ear.request, MPI_STATUS_IGNORE);
    ear.state = EAR_IDLE;
    for (struct remote_peer *peer = table; peer; peer = peer->hh.next)
        withdraw_landings(peer);
    comm_for_each(cut_off);
    lock_drop();
}
