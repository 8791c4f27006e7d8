/* Which lists of Open MPI's transports show that a large message needs its sender. Real ones are in remote/. */
#include "mpi/route/btl.h"

#include <mpi.h>

#include "loader/object.h"
#include "mpi/route/mca.h"
#include "support/expect.h"

enum { EAGER = 65536, NAMES_MAX = 4 };

/* In words: an object is two, and a list has a sentinel item after its own. */
enum { NEXT = 2, ITEM = 5, COMPONENT = ITEM, MODULE, SELECTED, SENTINEL = 2, EAGER_LIMIT = 1, MODULE_WORDS = 16 };

static struct component messaging = {.project_version = {4}, .framework = "pml", .name = "ob1"};
static const void *list[SENTINEL + ITEM];
static const char list_class;

void *object_any_symbol(const char *name)
{
    return strcmp(name, SELECTED_PML) == 0                         ? (void *)&messaging
           : strcmp(name, "mca_btl_base_modules_initialized") == 0 ? (void *)list
           : strcmp(name, "opal_list_t_class") == 0                ? (void *)&list_class
                                                                   : NULL;
}

static bool needs_sender(const char *const *names)
{
    static const size_t module[MODULE_WORDS] = {[EAGER_LIMIT] = EAGER};
    static struct component components[NAMES_MAX];
    static const void *items[NAMES_MAX][SELECTED];
    const void **last = &list[SENTINEL];
    for (int i = 0; names[i]; last = items[i++]) {
        components[i] = (struct component){.framework = "btl"};
        snprintf(components[i].name, sizeof components[i].name, "%s", names[i]);
        items[i][COMPONENT] = &components[i];
        items[i][MODULE] = module;
        last[NEXT] = (const void *)items[i];
    }
    last[NEXT] = (const void *)&list[SENTINEL];
    btl_start();
    EXPECT(!btl_needs_sender(0, EAGER));
    return btl_needs_sender(0, EAGER + 1);
}

#define NEEDS_SENDER(...) needs_sender((const char *[]){__VA_ARGS__, NULL})

int main(void)
{
    EXPECT(!NEEDS_SENDER("self", "tcp")); /* as in a debug build, the list does not begin with its class */
    list[0] = &list_class;
    messaging.project_version[0] = 6;
    EXPECT(!NEEDS_SENDER("self", "tcp"));
    messaging.project_version[0] = 5;
    EXPECT(NEEDS_SENDER("self", "tcp", "tcp"));
    EXPECT(!NEEDS_SENDER("self"));
    EXPECT(!NEEDS_SENDER("self", "tcp", "openib"));
    EXPECT(!NEEDS_SENDER("uct", "self", "tcp"));
    EXPECT(!NEEDS_SENDER("self", "sm", "tcp")); /* nothing tells where the rank is */
    return 0;
}
