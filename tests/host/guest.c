/* What wane does to its process: output, threads, descriptors, and other engines. */
#include "host.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/stat.h>

static char bytes[1 << 20];

/* A limit below what is stored, with nothing to evict, is worth a warning. */
static void overfill(wane_db *db) {
    CHECK_OK(wane_set(db, S("large"), bytes, sizeof bytes, 0, 0));
    CHECK_OK(wane_config_set(db, "maxmemory", "100kb"));
    EVENTUALLY(stat_of(db, "current_eviction_exceeded_time") > 0);
    CHECK_STATUS(wane_set(db, S("more"), S("value"), 0, 0), WANE_ERR_OOM);
}

static FILE *output;

static void get_into_trouble(void) {
    CHECK(dup2(fileno(output), 1) == 1 && dup2(fileno(output), 2) == 2);
    wane_db *db;
    wane_import *imported;
    CHECK_STATUS(wane_open("maxmemory lots", &db), WANE_ERR_INVALID);
    CHECK_STATUS(wane_import_read("/dev/null/redis.conf", &imported), WANE_ERR_IO);
    db = open_db(NULL);
    check_background_expiry(db);
    overfill(db);
    CHECK_OK(wane_shutdown(db));
    CHECK_STATUS(wane_del(db, S("large")), WANE_ERR_INVALID);
    wane_close(db);
    /* This one is still running when the process ends. */
    overfill(open_db(NULL));
}

static void nothing_is_printed(void) {
    struct stat file;
    CHECK(output = tmpfile());
    join_child(start_child(get_into_trouble));
    CHECK(fstat(fileno(output), &file) == 0 && file.st_size == 0);
    fclose(output);
}

static void count_warnings(void *count, uint32_t level, const char *message) {
    if (level == WANE_LOG_WARNING && strstr(message, "maxmemory")) ++*(atomic_int *)count;
}

static void threads_are_named_and_end_with_the_engine(void) {
    wane_db *db = open_db(NULL), *threadless = open_db("background-threads no");
    CHECK(process_status("Threads:") == 3);
    EVENTUALLY(threads_named("wane-expire") == 1 && threads_named("wane-free") == 1);
    wane_close(db);
    /* The kernel lists a thread for a moment after it can be joined. */
    EVENTUALLY(process_status("Threads:") == 1);
    wane_close(threadless);

    char folder[] = FOLDER;
    db = open_persistent(mkdtemp(folder));
    CHECK(process_status("Threads:") == 5);
    EVENTUALLY(threads_named("wane-log") == 1 && threads_named("wane-save") == 1);
    wane_close(db);
    EVENTUALLY(process_status("Threads:") == 1);
    remove_folder(folder);
}

enum { DESCRIPTORS = 256 };

/* Counts the open descriptors, and those of them that a new program would inherit. */
static int open_descriptors(int *inheritable) {
    int count = *inheritable = 0;
    for (int fd = 0; fd < DESCRIPTORS; fd++) {
        int flags = fcntl(fd, F_GETFD);
        count += flags >= 0;
        *inheritable += flags >= 0 && !(flags & FD_CLOEXEC);
    }
    return count;
}

static void descriptors_close_on_exec_and_with_their_owner(void) {
    int inheritable_before, inheritable, fd;
    int before = open_descriptors(&inheritable_before);
    wane_db *db = open_db(NULL);
    check_background_expiry(db);
    CHECK(open_descriptors(&inheritable) == before);
    wane_close(db);

    char folder[] = FOLDER;
    db = open_persistent(mkdtemp(folder));
    wane_stream *stream;
    wane_subscription *events;
    CHECK_OK(wane_stream_open(db, &stream));
    CHECK_OK(wane_subscribe(db, WANE_CLASS_ALL, NULL, 0, 0, 0, &events));
    CHECK_OK(wane_subscription_fd(events, &fd));
    CHECK(open_descriptors(&inheritable) > before && inheritable == inheritable_before);
    wane_stream_close(stream);
    wane_unsubscribe(events);
    wane_close(db);
    remove_folder(folder);
    CHECK(open_descriptors(&inheritable) == before);
}

/* With no thread and no tick, nothing is freed in the background. */
static void a_descriptor_is_closed_when_its_release_returns(void) {
    int inheritable;
    wane_db *db = open_db("background-threads no");
    wane_stream *stream;
    wane_subscription *events;
    int before = open_descriptors(&inheritable);
    CHECK_OK(wane_stream_open(db, &stream));
    CHECK_OK(wane_subscribe(db, WANE_CLASS_ALL, NULL, 0, 0, 0, &events));
    CHECK_OK(wane_set(db, S("key"), S("value"), 0, 0));
    wane_stream_close(stream);
    wane_unsubscribe(events);
    CHECK(open_descriptors(&inheritable) == before);
    wane_close(db);
}

static void engines_have_their_own_keys_limits_clocks_logs_and_lives(void) {
    atomic_int warnings[2] = {0, 0};
    wane_db *troubled, *calm;
    CHECK_OK(wane_open_with("clock manual", NULL, count_warnings, &warnings[0], &troubled));
    CHECK_OK(wane_open_with(NULL, NULL, count_warnings, &warnings[1], &calm));
    CHECK_OK(wane_set(calm, S("key"), S("value"), WANE_EX, 3600));
    CHECK_STATUS(wane_exists(troubled, S("key")), WANE_NOT_FOUND);
    overfill(troubled);
    EVENTUALLY(warnings[0] > 0);
    CHECK_OK(wane_advance_clock(troubled, 7200000));
    CHECK_OK(wane_set(calm, S("large"), bytes, sizeof bytes, 0, 0));
    CHECK_OK(wane_flushall(troubled, 0));
    wane_close(troubled);
    CHECK_OK(wane_exists(calm, S("key")));
    check_background_expiry(calm);
    CHECK(stat_of(calm, "oom_refused_writes") == 0 && warnings[1] == 0);
    wane_close(calm);
}

static wane_db *watched;
static atomic_int freed_meanwhile;

static void note_freed(void *flag) { *(atomic_int *)flag = 1; }

static void wait_for_the_other_engine(void *context, const void *value, size_t len) {
    (void)context, (void)value, (void)len;
    CHECK_OK(wane_set_object(watched, S("key"), &freed_meanwhile, note_freed, 0, 0, WANE_PX, 1));
    EVENTUALLY(freed_meanwhile);
}

static void a_stalled_reader_of_one_engine_holds_back_nothing_in_another(void) {
    wane_db *stalled = open_db(NULL);
    watched = open_db(NULL);
    CHECK_OK(wane_set(stalled, S("key"), S("value"), 0, 0));
    CHECK_OK(wane_read(stalled, S("key"), wait_for_the_other_engine, NULL));
    wane_close(watched);
    wane_close(stalled);
}

int main(void) {
    nothing_is_printed();
    threads_are_named_and_end_with_the_engine();
    descriptors_close_on_exec_and_with_their_owner();
    a_descriptor_is_closed_when_its_release_returns();
    engines_have_their_own_keys_limits_clocks_logs_and_lives();
    a_stalled_reader_of_one_engine_holds_back_nothing_in_another();
}
