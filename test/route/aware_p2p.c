/* The mock's point-to-point calls. */
#include "route/aware.h"

#define SEND_BUFFERS ((struct buffers){.send = bounce_export(bounce_of_elements(data, count, type))})
#define RECV_BUFFERS ((struct buffers){.recv = bounce_of_elements(data, count, type)})

#define BLOCKING_SEND(name, Count)                                                                                     \
    OVERRIDE(name, const void *data, Count count, MPI_Datatype type, int peer, int tag, MPI_Comm comm)                 \
    {                                                                                                                  \
        struct buffers buffers = SEND_BUFFERS;                                                                         \
        return end_blocking(real_##name(bounce_address(buffers.send, data), count, type, peer, tag, comm), buffers);   \
    }

#define SEND_WITH_REQUEST(name, Count, end)                                                                            \
    OVERRIDE(name, const void *data, Count count, MPI_Datatype type, int peer, int tag, MPI_Comm comm,                 \
             MPI_Request *request)                                                                                     \
    {                                                                                                                  \
        struct buffers buffers = SEND_BUFFERS;                                                                         \
        int rc = real_##name(bounce_address(buffers.send, data), count, type, peer, tag, comm, request);               \
        return end(rc, buffers, request);                                                                              \
    }

#define SEND_MODE(blocking, nonblocking, suffix, Count)                                                                \
    BLOCKING_SEND(blocking##suffix, Count)                                                                             \
    SEND_WITH_REQUEST(nonblocking##suffix, Count, end_nonblocking)                                                     \
    SEND_WITH_REQUEST(blocking##_init##suffix, Count, end_persistent)

/* `ending` is the call that ends it, and `arguments` are those after the datatype. */
#define RECEIVE(name, Count, ending, arguments, ...)                                                                   \
    OVERRIDE(name, void *data, Count count, MPI_Datatype type, __VA_ARGS__)                                            \
    {                                                                                                                  \
        struct buffers buffers = RECV_BUFFERS;                                                                         \
        int rc = real_##name(bounce_address(buffers.recv, data), count, type, UNWRAP arguments);                       \
        return ending;                                                                                                 \
    }

#define SENDRECV(name, Count)                                                                                          \
    OVERRIDE(name, const void *out, Count out_count, MPI_Datatype out_type, int to, int out_tag, void *in,             \
             Count in_count, MPI_Datatype in_type, int from, int in_tag, MPI_Comm comm, MPI_Status *status)            \
    {                                                                                                                  \
        struct buffers buffers = {bounce_export(bounce_of_elements(out, out_count, out_type)),                         \
                                  bounce_of_elements(in, in_count, in_type)};                                          \
        int rc = real_##name(bounce_address(buffers.send, out), out_count, out_type, to, out_tag,                      \
                             bounce_address(buffers.recv, in), in_count, in_type, from, in_tag, comm, status);         \
        return end_blocking(rc, buffers);                                                                              \
    }

#define POINT_TO_POINT(suffix, Count)                                                                                  \
    SEND_MODE(Send, Isend, suffix, Count)                                                                              \
    SEND_MODE(Bsend, Ibsend, suffix, Count)                                                                            \
    SEND_MODE(Ssend, Issend, suffix, Count)                                                                            \
    SEND_MODE(Rsend, Irsend, suffix, Count)                                                                            \
    RECEIVE(Recv##suffix, Count, end_blocking(rc, buffers), (peer, tag, comm, status), int peer, int tag,              \
            MPI_Comm comm, MPI_Status *status)                                                                         \
    RECEIVE(Irecv##suffix, Count, end_nonblocking(rc, buffers, request), (peer, tag, comm, request), int peer,         \
            int tag, MPI_Comm comm, MPI_Request *request)                                                              \
    RECEIVE(Recv_init##suffix, Count, end_persistent(rc, buffers, request), (peer, tag, comm, request), int peer,      \
            int tag, MPI_Comm comm, MPI_Request *request)                                                              \
    RECEIVE(Mrecv##suffix, Count, end_blocking(rc, buffers), (message, status), MPI_Message *message,                  \
            MPI_Status *status)                                                                                        \
    RECEIVE(Imrecv##suffix, Count, end_nonblocking(rc, buffers, request), (message, request), MPI_Message *message,    \
            MPI_Request *request)                                                                                      \
    RECEIVE(Sendrecv_replace##suffix, Count, end_blocking(rc, buffers), (to, out_tag, from, in_tag, comm, status),     \
            int to, int out_tag, int from, int in_tag, MPI_Comm comm, MPI_Status *status)                              \
    SENDRECV(Sendrecv##suffix, Count)

POINT_TO_POINT(, int)
#if MPI_VERSION >= 4
POINT_TO_POINT(_c, MPI_Count)
#endif
