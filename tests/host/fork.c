/* fork: before an engine is opened, as a pre-forking server does, and in the midst of a load. */
#include "host.h"

#include <stdatomic.h>

enum { WRITERS = 2, FORKS = 60 };

static wane_db *db, *other;
static wane_subscription *events;
static wane_value *held;
static atomic_int stop, writes;
static char bytes[100000];

static void use_an_engine_of_its_own(void) {
    wane_db *own = open_db("maxmemory 1mb\nmaxmemory-policy allkeys-lru");
    CHECK_STATUS(wane_exists(own, S("held")), WANE_NOT_FOUND);
    check_background_expiry(own);
    for (int i = 0; i < 500; i++) CHECK_OK(wane_set(own, &i, sizeof i, bytes, 10 * i, 0, 0));
    CHECK(stat_of(own, "evicted_keys") > 0);
    /* A pin of a thread that stayed in the parent holds nothing back here. */
    EVENTUALLY(stat_of(own, "lazyfree_pending_objects") == 0);
    wane_close(own);
}

static void each_worker_of_a_pre_forking_server_opens_its_own(void) {
    pid_t workers[4];
    for (int i = 0; i < 4; i++) workers[i] = start_child(use_an_engine_of_its_own);
    for (int i = 0; i < 4; i++) join_child(workers[i]);
}

static wane_status never_load(void *context, const void *key, size_t len, wane_loaded *loaded) {
    (void)context, (void)key, (void)len, (void)loaded;
    fail(__FILE__, __LINE__, "the loader is not called");
}

static void find_inherited_handles_refused(void) {
    char text[64];
    size_t len;
    int64_t number;
    wane_db *selected;
    wane_value *value;
    wane_event *event;
    wane_subscription *more;
    CHECK_STATUS(wane_get(db, S("held"), text, sizeof text, &len), WANE_ERR_FORKED);
    CHECK(strstr(wane_last_error(), "fork"));
    CHECK_STATUS(wane_set(other, S("key"), S("value"), 0, 0), WANE_ERR_FORKED);
    CHECK_STATUS(wane_pttl(db, S("held"), &number), WANE_ERR_FORKED);
    CHECK_STATUS(wane_get_or_load(db, S("key"), 0, 0, WANE_FOREVER, never_load, NULL, &value),
                 WANE_ERR_FORKED);
    CHECK_STATUS(wane_flushall(db, WANE_SYNC), WANE_ERR_FORKED);
    CHECK_STATUS(wane_select(db, 2, &selected), WANE_ERR_FORKED);
    CHECK_STATUS(wane_config_set(db, "hz", "5"), WANE_ERR_FORKED);
    CHECK_STATUS(wane_stat(db, "used_memory", &number), WANE_ERR_FORKED);
    CHECK_STATUS(wane_subscribe(db, WANE_CLASS_ALL, NULL, 0, 0, 0, &more), WANE_ERR_FORKED);
    CHECK_STATUS(wane_recv(events, WANE_FOREVER, &event), WANE_ERR_FORKED);
    CHECK_STATUS(wane_shutdown(db), WANE_ERR_FORKED);
    CHECK(wane_value_len(held) == sizeof bytes);
    wane_value_free(held);
    wane_unsubscribe(events);
    wane_close(other);
    wane_close(db);
    use_an_engine_of_its_own();
}

static void *write_a_while(void *unused) {
    for (size_t i = 0; i < 200; i++) {
        int key = writes++ % 5000;
        wane_status status =
            wane_set(db, &key, sizeof key, bytes, i ? i * 10 : sizeof bytes, WANE_PX, 1 + i);
        CHECK(status == WANE_OK || status == WANE_ERR_BUSY);
    }
    /* These take the engine's and the allocator's locks. */
    CHECK_OK(wane_config_set(db, "hz", "20"));
    wane_close(open_db(NULL));
    return unused;
}

static void *keep_writing(void *unused) {
    while (!stop) join_thread(start_thread(write_a_while, NULL));
    return unused;
}

static void a_child_forked_under_load_never_hangs(void) {
    db = open_db("maxmemory 2mb\nmaxmemory-policy volatile-lru");
    CHECK_OK(wane_select(db, 1, &other));
    CHECK_OK(wane_subscribe(other, WANE_CLASS_EXPIRED, NULL, 0, 0, 0, &events));
    CHECK_OK(wane_set(db, S("held"), bytes, sizeof bytes, 0, 0));
    CHECK_OK(wane_get_value(db, S("held"), &held));
    pthread_t writers[WRITERS];
    for (int i = 0; i < WRITERS; i++) writers[i] = start_thread(keep_writing, NULL);
    for (int i = 0; i < FORKS; i++) {
        int before = writes;
        EVENTUALLY(writes > before);
        join_child(start_child(find_inherited_handles_refused));
    }
    stop = 1;
    for (int i = 0; i < WRITERS; i++) join_thread(writers[i]);

    /* The children closed nothing of the parent's. */
    wane_event *event;
    CHECK_OK(wane_exists(db, S("held")));
    CHECK_OK(wane_set(other, S("brief"), S("value"), WANE_PX, 1));
    CHECK_OK(wane_recv(events, WANE_FOREVER, &event));
    wane_event_free(event);
    wane_value_free(held);
    wane_unsubscribe(events);
    wane_close(other);
    wane_close(db);
}

static wane_stream *stream;
static wane_replica *replica;
static char folder[] = FOLDER, dump[64];

static void find_inherited_files_and_streams_refused(void) {
    size_t len;
    CHECK_STATUS(wane_sync_aof(db), WANE_ERR_FORKED);
    CHECK_STATUS(wane_rewrite_aof(db), WANE_ERR_FORKED);
    CHECK_STATUS(wane_save_rdb(db, dump), WANE_ERR_FORKED);
    CHECK_STATUS(wane_stream_read(stream, WANE_FOREVER, bytes, 100, &len), WANE_ERR_FORKED);
    CHECK_STATUS(wane_replica_apply(replica, S("*")), WANE_ERR_FORKED);
    wane_stream_close(stream);
    wane_replica_close(replica);
    wane_close(other);
    wane_close(db);
}

static void a_child_leaves_the_parents_files_alone(void) {
    db = open_persistent(mkdtemp(folder));
    other = open_db(NULL);
    snprintf(dump, sizeof dump, "%s/dump.rdb", folder);
    CHECK_OK(wane_stream_open(db, &stream));
    CHECK_OK(wane_replicate(other, &replica));
    CHECK_OK(wane_set(db, S("before"), S("value"), 0, 0));
    join_child(start_child(find_inherited_files_and_streams_refused));

    /* The child saved nothing as it closed, and did not give up the lock on the folder. */
    char config[64];
    wane_db *second;
    snprintf(config, sizeof config, "appendonly yes\ndir %s", folder);
    CHECK(access(dump, F_OK) != 0 && wane_open(config, &second) < 0);
    CHECK_OK(wane_set(db, S("after"), S("value"), 0, 0));
    wane_stream_close(stream);
    wane_replica_close(replica);
    wane_close(other);
    wane_close(db);
    db = open_persistent(folder);
    CHECK_OK(wane_exists(db, S("before")));
    CHECK_OK(wane_exists(db, S("after")));
    wane_close(db);
    remove_folder(folder);
}

int main(void) {
    each_worker_of_a_pre_forking_server_opens_its_own();
    a_child_forked_under_load_never_hangs();
    a_child_leaves_the_parents_files_alone();
}
