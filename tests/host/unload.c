/* dlopen, use on a thread, close, dlclose, and only then the thread ends. This program is not
 * linked to wane. It loads the shared library, and a plugin that holds the static one. */
#define NOT_LINKED_TO_WANE
#include "host.h"

#include <dlfcn.h>

static void *library;
static const char *config;
static wane_db *db;
static pthread_barrier_t meeting;

/* ISO C has no cast from an object pointer to a function pointer. */
#define LOADED(name) (__extension__(__typeof__(&name)) dlsym(library, #name))

static void *use_and_linger(void *unused) {
    CHECK(LOADED(wane_set)(db, S("key"), S("value"), WANE_EX, 100) == WANE_OK);
    CHECK(LOADED(wane_set)(db, S("key"), S("value"), 0, 100) == WANE_ERR_INVALID);
    CHECK(LOADED(wane_last_error)()[0] != '\0');
    pthread_barrier_wait(&meeting);
    pthread_barrier_wait(&meeting);
    return unused;
}

static void *open_use_and_close(void *unused) {
    CHECK(LOADED(wane_open)(config, &db) == WANE_OK);
    CHECK(LOADED(wane_set)(db, S("key"), S("value"), 0, 0) == WANE_OK);
    LOADED(wane_close)(db);
    pthread_barrier_wait(&meeting);
    pthread_barrier_wait(&meeting);
    return unused;
}

static void nothing(void) {}

static void unload_before_the_thread_ends(const char *name, int thread_opens) {
    library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    if (!library) puts(dlerror());
    CHECK(library);
    if (!thread_opens) CHECK(LOADED(wane_open)(config, &db) == WANE_OK);
    pthread_t thread = start_thread(thread_opens ? open_use_and_close : use_and_linger, NULL);
    pthread_barrier_wait(&meeting);
    if (!thread_opens) LOADED(wane_close)(db);
    CHECK(dlclose(library) == 0);
    pthread_barrier_wait(&meeting);
    join_thread(thread);
    /* No fork handler is left behind either. */
    join_child(start_child(nothing));
}

int main(void) {
    CHECK(!dlsym(RTLD_DEFAULT, "wane_open"));
    pthread_barrier_init(&meeting, NULL, 2);
    /* The C library keeps code loaded while a thread that started another from it lives. So it is
     * without background threads that the plugin is really gone when the thread ends. */
    const char *configs[] = {"background-threads no", NULL};
    for (int i = 0; i < 2; i++) {
        config = configs[i];
        for (int round = 0; round < 4; round++) {
            unload_before_the_thread_ends(PLUGIN, round < 2);
            if (config) CHECK(!dlopen(PLUGIN, RTLD_NOW | RTLD_NOLOAD));
            unload_before_the_thread_ends("libwane.so.0", round < 2);
        }
    }
}
