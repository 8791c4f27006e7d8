/* The buffers with which two ranks swap a message. Filling and checking them makes no MPI call and uses no default
 * stream, so both work beside a held one. */
#ifndef GPUFERRY_TEST_CORE_EXCHANGE_H
#define GPUFERRY_TEST_CORE_EXCHANGE_H

#include "support/device.h"
#include "support/mpi_test.h"

#define WORLD MPI_COMM_WORLD

enum { KIB = 1 << 10, MIB = 1 << 20 };
enum layout { CONTIGUOUS, STRIDED, IRREGULAR };

struct sample {
    const char *name;
    enum device_kind from, to;
    enum layout layout;
    size_t extent;
};

/* Those before POOL have plain device memory on both sides. */
enum { SMALL, LARGE, STRIDES, SCATTERED, POOL, MANAGED, TO_HOST, SAMPLES };
extern const struct sample samples[SAMPLES];

struct exchange {
    const struct sample *sample;
    char *out, *in;
    char *pattern, *readback; /* pinned; the first holds this rank's data of this round */
    MPI_Datatype type;
    int rank, peer, count;
    unsigned round;
};

struct exchange exchange_open(const struct sample *sample);
void exchange_close(struct exchange *exchange);

/* Begins a round: writes this rank's new data to both buffers. */
void exchange_fill(struct exchange *exchange);

/* The same in two steps, of which the second is queued on a stream. A send that runs ahead of it carries the last
 * round's data, and a receive that does is overwritten. */
void exchange_renew(struct exchange *exchange);
void exchange_queue_fill(const struct exchange *exchange, CUstream stream);

/* `in` holds the peer's data, and still this rank's in the gaps. */
void exchange_check(const struct exchange *exchange);

MPI_Request exchange_receive(const struct exchange *exchange, int tag);
MPI_Request exchange_send(const struct exchange *exchange, int tag);

/* Swaps and checks the data that is there, with blocking calls. */
void exchange_swap(const struct exchange *exchange);

/* Whole rounds on an idle GPU, after which the shim has mapped and loaded what it wants to. */
void exchange_warm_up(struct exchange *exchange);

/* Returns when the bytes have landed. Unlike device_copy it keeps its stream, so it works on a GPU that has filled up.
 */
void copy_aside(void *to, const void *from, size_t bytes);

#endif
