/* Subscriptions and events, as a C program sees them. */
#include <poll.h>

#include "api.h"

static int is_readable(wane_subscription *queue) {
    struct pollfd watched = {.events = POLLIN};
    OK(wane_subscription_fd(queue, &watched.fd));
    return poll(&watched, 1, 0) == 1;
}

/* Whether the next event is this one. `value` is NULL unless it is a removal. */
static int next_is(wane_subscription *queue, uint32_t kind, const char *name, uint32_t cause,
                   const char *value) {
    wane_event *event;
    OK(wane_recv(queue, 0, &event));
    int same = wane_event_kind(event) == kind && strcmp(wane_event_name(event), name) == 0 &&
               wane_event_cause(event) == cause &&
               (value ? value_is(wane_event_value(event), value) : !wane_event_value(event));
    wane_event_free(event);
    return same;
}

static int drain(wane_subscription *queue) {
    wane_event *events[4];
    int total = 0;
    for (size_t count; wane_recv_many(queue, 0, events, 4, &count) == WANE_OK;) {
        CHECK(count >= 1 && count <= 4);
        for (size_t i = 0; i < 4; i++) {
            EQ(events[i] != NULL, i < count);
            wane_event_free(events[i]);
        }
        total += (int)count;
    }
    return total;
}

static void every_kind_of_event_has_its_number_name_and_cause(wane_db *db) {
    wane_subscription *queue;
    int64_t sum;
    size_t len;
    OK(wane_subscribe(db, WANE_CLASS_ALL, NULL, 0, 1 << 16, 0, &queue));
    OK(wane_set(db, S("k"), S("1"), WANE_PX, 5));
    CHECK(next_is(queue, WANE_EVENT_NEW, "new", WANE_CAUSE_NONE, NULL));
    CHECK(next_is(queue, WANE_EVENT_SET, "set", WANE_CAUSE_NONE, NULL));
    CHECK(next_is(queue, WANE_EVENT_EXPIRE, "expire", WANE_CAUSE_NONE, NULL));
    OK(wane_persist(db, S("k")));
    CHECK(next_is(queue, WANE_EVENT_PERSIST, "persist", WANE_CAUSE_NONE, NULL));
    OK(wane_incrby(db, S("k"), 1, 0, 0, &sum));
    CHECK(next_is(queue, WANE_EVENT_INCRBY, "incrby", WANE_CAUSE_NONE, NULL));
    OK(wane_append(db, S("k"), S("0"), &len));
    CHECK(next_is(queue, WANE_EVENT_APPEND, "append", WANE_CAUSE_NONE, NULL));
    OK(wane_set(db, S("k"), S("3"), 0, 0));
    CHECK(next_is(queue, WANE_EVENT_OVERWRITTEN, "overwritten", WANE_CAUSE_REPLACED, "20"));
    EQ(drain(queue), 1);
    OK(wane_del(db, S("k")));
    CHECK(next_is(queue, WANE_EVENT_DEL, "del", WANE_CAUSE_DELETED, "3"));
    EQ(wane_touch(db, S("k")), WANE_NOT_FOUND);
    CHECK(next_is(queue, WANE_EVENT_KEYMISS, "keymiss", WANE_CAUSE_NONE, NULL));

    OK(wane_psetex(db, S("k"), S("4"), 5));
    OK(wane_set(db, S("victim"), S("5"), 0, 0));
    drain(queue);
    OK(wane_advance_clock(db, 6));
    settle(db);
    CHECK(next_is(queue, WANE_EVENT_EXPIRED, "expired", WANE_CAUSE_EXPIRED, "4"));
    OK(wane_config_set(db, "maxmemory-policy", "allkeys-lru"));
    OK(wane_config_set(db, "maxmemory", "1"));
    settle(db);
    CHECK(next_is(queue, WANE_EVENT_EVICTED, "evicted", WANE_CAUSE_EVICTED, "5"));
    wane_unsubscribe(queue);
}

static void an_expiry_wakes_a_receiver_and_outlives_the_engine(wane_db *unused) {
    wane_db *first, *db;
    wane_subscription *queue;
    wane_event *event, *none;
    (void)unused;
    OK(wane_open("clock manual", &first));
    OK(wane_select(first, 3, &db));
    wane_close(first);
    OK(wane_set_clock(db, START));
    OK(wane_subscribe(db, WANE_CLASS_EXPIRED, NULL, 0, 0, 0, &queue));
    OK(wane_psetex(db, S("order:7"), S("2 tickets"), 900));
    EQ(wane_recv(queue, 2, &none), WANE_TIMED_OUT);
    OK(wane_advance_clock(db, 901));
    OK(wane_recv(queue, WANE_FOREVER, &event));
    wane_close(db);
    INVALID(wane_recv(queue, WANE_FOREVER, &none));
    wane_unsubscribe(queue);

    CHECK(is(wane_event_key(event), wane_event_key_len(event), "order:7"));
    CHECK(value_is(wane_event_value(event), "2 tickets"));
    EQ(wane_event_database(event), 3);
    EQ(wane_event_deadline(event), START + 900);
    wane_event_free(event);
}

static void a_subscription_gets_only_what_it_selects(wane_db *db) {
    wane_db *other;
    wane_subscription *own, *all, *configured, *none;
    OK(wane_select(db, 1, &other));
    OK(wane_subscribe(db, WANE_CLASS_STRING, S("a:"), 0, 0, &own));
    OK(wane_subscribe(db, WANE_CLASS_STRING, NULL, 0, 0, WANE_ALL_DATABASES, &all));
    OK(wane_subscribe(db, 0, NULL, 0, 0, WANE_CONFIGURED, &configured));
    INVALID(wane_subscribe(db, 0, NULL, 0, 0, 0, &none));
    INVALID(wane_subscribe(db, WANE_CLASS_NEW, NULL, 0, 0, WANE_CONFIGURED, &none));

    CHECK(!is_readable(own));
    OK(wane_set(db, S("a:1"), S("v"), 0, 0));
    OK(wane_set(db, S("b:1"), S("v"), 0, 0));
    OK(wane_set(other, S("a:1"), S("v"), 0, 0));
    OK(wane_config_set(db, "notify-keyspace-events", "Eg"));
    OK(wane_del(db, S("a:1")));
    CHECK(is_readable(own));
    EQ(drain(own), 1);
    CHECK(!is_readable(own));
    EQ(drain(all), 3);
    EQ(drain(configured), 1);
    wane_unsubscribe(own);
    wane_unsubscribe(all);
    wane_unsubscribe(configured);
    wane_close(other);
}

enum { DUE = 200 };

static wane_subscription *overfill(wane_db *db, uint32_t flags) {
    wane_subscription *queue;
    OK(wane_subscribe(db, WANE_CLASS_EXPIRED, NULL, 0, 1024, flags, &queue));
    for (int key = 0; key < DUE; key++) OK(wane_psetex(db, &key, sizeof key, S("v"), 1));
    OK(wane_advance_clock(db, 2));
    settle(db);
    return queue;
}

static void a_full_queue_counts_what_it_drops(wane_db *db) {
    wane_subscription *queue = overfill(db, 0);
    uint64_t dropped;
    OK(wane_subscription_dropped(queue, &dropped));
    CHECK(dropped > 0);
    EQ(drain(queue) + dropped, DUE);
    wane_unsubscribe(queue);
}

static void a_lossless_queue_holds_keys_back_instead(wane_db *db) {
    wane_subscription *queue = overfill(db, WANE_LOSSLESS);
    int busy = 0, received = 0;
    for (int key = 0; key < DUE; key++)
        busy += wane_set(db, &key, sizeof key, S("v"), 0, 0) == WANE_ERR_BUSY;
    CHECK(busy > 0);
    for (int round = 0; round < DUE && received < DUE; round++) {
        received += drain(queue);
        settle(db);
    }
    EQ(received, DUE);
    wane_unsubscribe(queue);
}

int main(void) {
    return RUN(every_kind_of_event_has_its_number_name_and_cause,
               an_expiry_wakes_a_receiver_and_outlives_the_engine,
               a_subscription_gets_only_what_it_selects, a_full_queue_counts_what_it_drops,
               a_lossless_queue_holds_keys_back_instead);
}
