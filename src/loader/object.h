/*
 * The objects loaded in this process, read from their own symbol tables. Nothing here calls dlsym or dlopen, so it
 * loads nothing, is seen by no hook and leaves dlerror alone.
 */
#ifndef GPUFERRY_LOADER_OBJECT_H
#define GPUFERRY_LOADER_OBJECT_H

#include <link.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/export.h"

/* Valid for as long as the object stays loaded. */
struct object {
    const char *path; /* empty for the program */
    uintptr_t bias;
    const ElfW(Phdr) * segments;
    int segment_count;
};

/* Finds the first object, in load order, for which `match` holds. `match` must not load or unload anything. */
bool object_find(bool (*match)(const struct object *object, void *data), void *data, struct object *found)
    SHARED(object_find);

/* Finds the object that `address` lies in. */
bool object_at(const void *address, struct object *found) SHARED(object_at);

bool object_contains(const struct object *object, const void *address) SHARED(object_contains);

/* Whether the last part of the object's path begins with `prefix`. */
bool object_named(const struct object *object, const char *prefix) SHARED(object_named);

/* The object's own definition of `name`, or NULL. */
void *object_symbol(const struct object *object, const char *name) SHARED(object_symbol);

/* Whether the object refers to `name` and leaves its definition to another. */
bool object_imports(const struct object *object, const char *name) SHARED(object_imports);

/* The first definition of `name` in any object, global or local, or NULL. */
void *object_any_symbol(const char *name) SHARED(object_any_symbol);

/* Makes later look-ups of `name`, the dynamic linker's too, pass over the object. For one thread at a time. */
void object_withdraw(const struct object *object, const char *name);

/*
 * Puts right the references that were bound to `provider` only because it comes first: a weak one to a name that
 * nothing else defines becomes NULL, and one to a variable that is named like a function of its gets that variable.
 * Likewise.
 */
void object_rebind_references(const struct object *provider);

/* The first function called `name` in an object loaded after the one that holds `after` (NULL: in any), or NULL. */
void *object_next_symbol(const void *after, const char *name);

/* Whether `later` lies in an object loaded after the one that holds `earlier`. */
bool object_follows(const void *earlier, const void *later);

/* Whether `address` lies in the shim. */
bool object_is_shim(const void *address);

/* A number that changes whenever an object is loaded. It is cheap, and safe to ask while another thread forks. */
unsigned long long object_generation(void) SHARED(object_generation);

#endif
