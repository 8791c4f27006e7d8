#include <pthread.h>

#include "cuda/cases.h"

struct transfer {
    void *out, *in;
    size_t bytes;
};

static void *exchange_transfer(void *data)
{
    struct transfer *transfer = data;
    exchange(transfer->out, transfer->in, transfer->bytes);
    return NULL;
}

static void exchange_in_new_thread(struct transfer *transfer)
{
    pthread_t thread;
    OK(pthread_create(&thread, NULL, exchange_transfer, transfer));
    OK(pthread_join(thread, NULL));
}

/* The memory is the current context's; the call is made in `caller`, or with NULL by a thread that has no context. */
static void exchange_from(CUcontext caller)
{
    for (enum device_kind kind = KIND_DEVICE; kind <= KIND_VMM; kind++)
        for (size_t i = 0; i < LENGTH(message_sizes); i++) {
            size_t bytes = message_sizes[i];
            struct transfer transfer = {device_alloc(kind, bytes), device_alloc(kind, bytes), bytes};
            next_round();
            device_fill(transfer.out, bytes, own_seed());
            if (caller) {
                OK(cuCtxPushCurrent(caller));
                exchange_transfer(&transfer);
                OK(cuCtxPopCurrent(&caller));
            } else {
                exchange_in_new_thread(&transfer);
            }
            EXPECT_PATTERN(transfer.in, bytes, peer_seed());
            device_free(kind, transfer.out);
            device_free(kind, transfer.in);
        }
}

static void thread_without_context(void)
{
    exchange_from(NULL);
}

static void second_device(void)
{
    CUcontext first = device_start(0);
    device_start(1);
    exchange_from(first);
    exchange_from(NULL);
    OK(cuCtxSetCurrent(first));
}

static void created_contexts(void)
{
    CUcontext primary = device_start(0), created = NULL;
    for (int round = 0; round < 2; round++) {
        OK(cuCtxCreate(&created, 0, 0));
        exchange_kinds(KIND_DEVICE, KIND_DEVICE);
        if (round == 0)
            exchange_from(primary);
        OK(cuCtxDestroy(created));
    }
    exchange_kinds(KIND_DEVICE, KIND_DEVICE);
}

static void reset(void)
{
    exchange_kinds(KIND_DEVICE, KIND_DEVICE);
    OK(cuDevicePrimaryCtxReset(0));
}

static void reset_and_carry_on(void)
{
    reset();
    exchange_kinds(KIND_PAGEABLE, KIND_PAGEABLE);
    device_start(0);
    exchange_kinds(KIND_DEVICE, KIND_DEVICE);
}

/* The send is complete, so the sender may reset before the message has been received. */
static void reset_behind_a_send(void)
{
    enum { BYTES = 64 };
    int peer = 1 - rank_in(MPI_COMM_WORLD);
    char in[BYTES];
    void *out = device_alloc(KIND_DEVICE, BYTES);
    MPI_Request request;
    next_round();
    device_fill(out, BYTES, own_seed());
    OK(MPI_Irecv(in, BYTES, MPI_BYTE, peer, 0, MPI_COMM_WORLD, &request));
    OK(MPI_Send(out, BYTES, MPI_BYTE, peer, 0, MPI_COMM_WORLD));
    OK(cuDevicePrimaryCtxReset(0));
    OK(MPI_Barrier(MPI_COMM_WORLD));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    EXPECT_PATTERN(in, BYTES, peer_seed());
    device_start(0);
}

static void exit_without_finalize(void)
{
    exchange_kinds(KIND_DEVICE, KIND_DEVICE);
    OK(MPI_Barrier(MPI_COMM_WORLD));
    exit(0);
}

const struct named_case context_cases[] = {
    {"thread", thread_without_context},
    {"second-device", second_device},
    {"created", created_contexts},
    {"reset", reset},
    {"reset-and-carry-on", reset_and_carry_on},
    {"reset-behind-send", reset_behind_a_send},
    {"exit", exit_without_finalize},
    {0},
};
