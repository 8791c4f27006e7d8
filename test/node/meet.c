/* meet CASE: handing over the node's file, by itself, with founders and guests that misbehave. */
#include <glob.h>
#include <stddef.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "base/memfd.h"
#include "node/rendezvous.h"
#include "support/scenes.h"

enum { STRANGER = 12345, GUESTS = 16 };

static struct sockaddr_un address = {.sun_family = AF_UNIX};
static socklen_t address_size;
static char *const name = address.sun_path + 1;

static size_t count_of(const char *pattern)
{
    glob_t found;
    OK(glob(pattern, 0, NULL, &found));
    size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

static void expect_success(pid_t child)
{
    int status;
    EXPECT_EQ(waitpid(child, &status, 0), child);
    EXPECT_EQ(status, 0);
}

static int take_the_name(void)
{
    int holder = socket(AF_UNIX, SOCK_STREAM, 0);
    OK(bind(holder, (struct sockaddr *)&address, address_size));
    OK(listen(holder, 1));
    return holder;
}

static int knock(void)
{
    int connection = socket(AF_UNIX, SOCK_STREAM, 0);
    OK(connect(connection, (struct sockaddr *)&address, address_size));
    return connection;
}

static int found(void)
{
    int file;
    OK(rendezvous_meet(name, &file));
    EXPECT_EQ(file, -1);
    file = memfd_create("met", 0);
    OK(rendezvous_serve(file));
    return file;
}

/* All start at once. Each adds a byte to the file that it has made or been given. */
static void crowd(void)
{
    int done[2], release[2];
    pid_t guests[GUESTS];
    char byte = 0;
    OK(pipe(done));
    OK(pipe(release));
    for (int i = 0; i < GUESTS; i++) {
        if ((guests[i] = fork()) > 0)
            continue;
        int file;
        close(release[1]);
        OK(rendezvous_meet(name, &file));
        if (file < 0) {
            file = memfd_create("met", MFD_CLOEXEC);
            OK(fcntl(file, F_SETFL, O_APPEND));
            OK(rendezvous_serve(file));
        }
        EXPECT_EQ(fcntl(file, F_GETFD), FD_CLOEXEC);
        EXPECT(write(file, &byte, 1) == 1 && write(done[1], &byte, 1) == 1);
        close(done[1]);
        EXPECT_EQ(read(release[0], &byte, 1), 0);
        rendezvous_end();
        struct stat status;
        OK(fstat(file, &status));
        EXPECT_EQ(status.st_size, GUESTS);
        _exit(0);
    }
    close(done[1]);
    while (read(done[0], &byte, 1) == 1)
        continue;
    close(release[1]);
    for (int i = 0; i < GUESTS; i++)
        expect_success(guests[i]);
}

/* Neither a guest that never reads nor one that has left holds up the next, and nothing stays behind. */
static void idle_guests(void)
{
    size_t descriptors = count_of("/proc/self/fd/*");
    int file = found(), idle = knock();
    char byte;
    close(knock());
    int last = knock();
    EXPECT_EQ(read(last, &byte, 1), 1);
    rendezvous_end();
    close(idle);
    close(last);
    close(file);
    EXPECT_EQ(count_of("/proc/self/fd/*"), descriptors);
    close(take_the_name());
}

static void founder_dies(void)
{
    int holder = take_the_name();
    pid_t founder = fork();
    if (founder == 0)
        _exit(accept(holder, NULL, NULL) < 0);
    close(holder);
    found();
    rendezvous_end();
    expect_success(founder);
}

static void forked_child(void)
{
    int running[2], release[2];
    char byte;
    OK(pipe(running));
    OK(pipe(release));
    found();
    pid_t child = fork();
    close(running[1]);
    close(release[child == 0]);
    if (child == 0)
        _exit((int)read(release[0], &byte, 1));
    EXPECT_EQ(read(running[0], &byte, 1), 0);
    rendezvous_end();
    close(take_the_name());
    close(release[1]);
    expect_success(child);
}

static void expect_refusal(const char *cause)
{
    int file;
    EXPECT(rendezvous_meet(name, &file) != STATUS_OK);
    EXPECT_EQ(file, -1);
    EXPECT(strstr(status_cause(), cause));
    rendezvous_end();
}

static void founder_is_stuck(void)
{
    take_the_name();
    expect_refusal("did not answer");
}

/* A socket belongs to whoever made it listen or connect. */
static void strangers(void)
{
    OK(seteuid(STRANGER));
    int holder = take_the_name();
    OK(seteuid(0));
    expect_refusal("another user");
    close(holder);

    found();
    char byte;
    OK(seteuid(STRANGER));
    int connection = knock();
    OK(seteuid(0));
    EXPECT_EQ(read(connection, &byte, 1), 0);
    rendezvous_end();
}

int main(int argc, char **argv)
{
    static const struct scene scenes[] = {{"crowd", crowd},
                                          {"idle-guests", idle_guests},
                                          {"founder-dies", founder_dies},
                                          {"forked-child", forked_child},
                                          {"founder-is-stuck", founder_is_stuck},
                                          {"strangers", strangers}};
    EXPECT_EQ(argc, 2);

    int length = snprintf(name, sizeof address.sun_path - 1, "gpuferry-test-%d", (int)getpid());
    address_size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
    scenes_play(scenes, LENGTH(scenes), argv + 1);
    return 0;
}
