#include "node/rendezvous.h"

#include <errno.h>
#include <poll.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/thread.h"
#include "base/tuning.h"
#include "node/shared.h"

static int endpoint = -1; /* the founder's listening socket, or another rank's connection to it */
static uid_t user;

static struct {
    int file, stop;
    pthread_t thread;
    bool running;
    void *stack; /* its own, because glibc would keep one of its making for good */
    size_t stack_size;
} server = {.stop = -1};

struct rights_message {
    char byte;
    struct iovec data;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    struct msghdr message;
};

static void close_fd(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

/* The last number on the first line of a file. */
static unsigned long last_number(const char *path, unsigned long otherwise)
{
    char line[64];
    FILE *file = fopen(path, "re");
    if (!file)
        return otherwise;
    const char *read = fgets(line, sizeof line, file), *space = read ? strrchr(line, ' ') : NULL;
    fclose(file);
    return read ? strtoul(space ? space : line, NULL, 10) : otherwise;
}

/* A user namespace shows all the users that it does not map under one ID. If that is this one's, all look alike. */
static bool can_tell_users_apart(void)
{
    enum { USUAL_OVERFLOW_UID = 65534 };
    return user != last_number("/proc/sys/kernel/overflowuid", USUAL_OVERFLOW_UID) ||
           last_number("/proc/self/uid_map", 0) == UINT32_MAX;
}

/* The kernel gives the peer's user as this process's namespace numbers it. */
static bool peer_is_user(int connection)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == user;
}

static struct msghdr *prepare(struct rights_message *storage)
{
    *storage = (struct rights_message){.data = {&storage->byte, 1}};
    storage->message = (struct msghdr){.msg_iov = &storage->data,
                                       .msg_iovlen = 1,
                                       .msg_control = storage->control,
                                       .msg_controllen = sizeof storage->control};
    return &storage->message;
}

static void send_file(int connection)
{
    struct rights_message storage;
    struct msghdr *message = prepare(&storage);
    struct cmsghdr *rights = CMSG_FIRSTHDR(message);
    rights->cmsg_len = CMSG_LEN(sizeof server.file);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(rights), &server.file, sizeof server.file);
    sendmsg(connection, message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

/* It reads nothing, so no peer can hold it up. A rank that gets no file connects again. */
static void *serve(void *unused)
{
    struct pollfd waits[] = {{.fd = server.stop, .events = POLLIN}, {.fd = endpoint, .events = POLLIN}};
    while (poll(waits, 2, -1) < 0 || !waits[0].revents) {
        int connection = accept4(endpoint, NULL, NULL, SOCK_CLOEXEC);
        if (connection < 0)
            usleep(RENDEZVOUS_RETRY / MICROSECOND);
        else if (peer_is_user(connection))
            send_file(connection);
        close_fd(&connection);
    }
    return unused;
}

enum status rendezvous_serve(int file)
{
    server.file = file;
    if ((server.stop = eventfd(0, EFD_CLOEXEC)) < 0)
        return status_call_failed("eventfd");

    pthread_attr_t attributes;
    server.stack_size = thread_init_attributes(&attributes);
    void *stack =
        mmap(NULL, server.stack_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    server.stack = stack == MAP_FAILED ? NULL : stack;
    server.running = server.stack && pthread_attr_setstack(&attributes, stack, server.stack_size) == 0 &&
                     thread_start_with(&attributes, &server.thread, "gpuferry-meet", serve, NULL);
    pthread_attr_destroy(&attributes);
    return server.running ? STATUS_OK : status_fail(STATUS_FAILED, "", "no thread can be started; check ulimit -u");
}

/* Leaves `*file` alone if the founder has gone, or has not answered by the deadline. */
static enum status receive_file(uint64_t deadline, int *file)
{
    if (!peer_is_user(endpoint))
        return status_fail(STATUS_UNSUPPORTED, "", "another user holds the job's socket");
    struct pollfd wait = {.fd = endpoint, .events = POLLIN};
    for (uint64_t now; (now = clock_now()) < deadline;)
        if (poll(&wait, 1, (int)((deadline - now) / MILLISECOND) + 1) > 0)
            break;

    struct rights_message storage;
    struct msghdr *message = prepare(&storage);
    if (recvmsg(endpoint, message, MSG_CMSG_CLOEXEC) <= 0)
        return STATUS_OK;
    struct cmsghdr *rights = CMSG_FIRSTHDR(message);
    if (!rights || rights->cmsg_type != SCM_RIGHTS || rights->cmsg_len < CMSG_LEN(sizeof *file))
        return status_fail(STATUS_FAILED, "", "the shared memory's descriptor did not arrive; check ulimit -n");
    memcpy(file, CMSG_DATA(rights), sizeof *file);
    return STATUS_OK;
}

/* A forked child does this too, or it would keep the name taken, with no thread to answer. */
static void let_go(void)
{
    server.running = false;
    close_fd(&server.stop);
    close_fd(&endpoint);
}

static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, let_go);
}

enum status rendezvous_meet(const char *name, int *file)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);

    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "%s", name);
    socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + strlen(address.sun_path + 1));

    *file = -1;
    user = geteuid();
    if (!can_tell_users_apart())
        return status_fail(STATUS_UNSUPPORTED, "", "the user namespace does not tell this user from others; map it");

    for (uint64_t deadline = clock_now() + RENDEZVOUS_DEADLINE; clock_now() < deadline;) {
        if ((endpoint = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)) < 0)
            return status_call_failed("socket");
        if (bind(endpoint, (struct sockaddr *)&address, size) == 0)
            return listen(endpoint, LOCAL_RANKS_MAX) == 0 ? STATUS_OK : status_call_failed("listen");
        if (errno != EADDRINUSE)
            return status_call_failed("bind");

        /* The founder may be about to listen, have a full queue, or have just gone. */
        enum status status = STATUS_OK;
        if (connect(endpoint, (struct sockaddr *)&address, size) == 0)
            status = receive_file(deadline, file);
        else if (errno != ECONNREFUSED && errno != EAGAIN)
            status = status_call_failed("connect");
        close_fd(&endpoint);
        if (status != STATUS_OK || *file >= 0)
            return status;
        usleep(RENDEZVOUS_RETRY / MICROSECOND);
    }
    return status_fail(STATUS_FAILED, "", "the node's first rank did not answer within %d s",
                       (int)(RENDEZVOUS_DEADLINE / SECOND));
}

void rendezvous_end(void)
{
    if (server.running) {
        eventfd_write(server.stop, 1);
        pthread_join(server.thread, NULL);
    }
    if (server.stack)
        munmap(server.stack, server.stack_size);
    server.stack = NULL;
    let_go();
}
