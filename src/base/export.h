/* What libgpuferry.so shows to the rest of the process. Everything else is hidden. */
#ifndef GPUFERRY_BASE_EXPORT_H
#define GPUFERRY_BASE_EXPORT_H

/*
 * An interposed function, exported under its own name. UCX patches the start of some with an atomic instruction, which
 * must not span two cache lines: some hosts trap that, and others stall on it.
 */
#define EXPORT __attribute__((visibility("default"), aligned(16)))

/* Follows the declaration of what the front lends to the engine. The prefix keeps it clear of application symbols. */
#define SHARED(name) __asm__("gpuferry_" #name) __attribute__((visibility("default")))

/* Thread-local storage in the front, which is preloaded and so needs no help from the dynamic linker. */
#define FRONT_THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))

/* Code that a sanitizer's runtime reaches through dlsym before that runtime is ready. */
#if defined(__clang__)
#define BEFORE_SANITIZERS __attribute__((no_sanitize("address", "undefined"), disable_sanitizer_instrumentation))
#else
#define BEFORE_SANITIZERS __attribute__((no_sanitize("address", "thread", "undefined")))
#endif

#endif
