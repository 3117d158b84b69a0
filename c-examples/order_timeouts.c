/* Cancels the orders that are not paid in time, from an epoll loop (Linux).
 *
 * An order is a key with a TTL. A payment takes it with GETDEL; otherwise its `expired` event
 * brings the value, so there is nothing to look up. When the two race, exactly one wins. */
#define _GNU_SOURCE

#include <errno.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "example.h"

#define ORDERS 200
#define PAY_WITHIN_MS 300
#define BATCH 32

struct order {
    int number, tickets;
};

struct shop {
    wane_db *db;
    int times_settled[ORDERS];
    int paid, cancelled, tickets_held;
};

static size_t order_key(char key[static 32], int number) {
    return (size_t)sprintf(key, "order:%d", number);
}

static void place(struct shop *shop, struct order order) {
    char key[32];
    size_t len = order_key(key, order.number);
    must(wane_set(shop->db, key, len, &order, sizeof order, WANE_PX, PAY_WITHIN_MS));
    shop->tickets_held += order.tickets;
}

static void settle(struct shop *shop, const wane_value *value) {
    struct order order;
    expect(wane_value_len(value) == sizeof order, "the order comes back as it was stored");
    memcpy(&order, wane_value_data(value), sizeof order); /* The bytes are not aligned. */
    shop->times_settled[order.number]++;
    shop->tickets_held -= order.tickets;
}

/* A payment that comes too late finds no order. */
static void pay(struct shop *shop, int number) {
    char key[32];
    wane_value *order;
    if (must(wane_getdel(shop->db, key, order_key(key, number), &order)) == WANE_OK) {
        settle(shop, order);
        shop->paid++;
    }
    wane_value_free(order);
}

static void cancel_overdue(struct shop *shop, wane_subscription *timeouts) {
    wane_event *events[BATCH];
    size_t count;
    while (must(wane_recv_many(timeouts, 0, events, BATCH, &count)) == WANE_OK) {
        for (size_t i = 0; i < count; i++) {
            settle(shop, wane_event_value(events[i]));
            shop->cancelled++;
            wane_event_free(events[i]);
        }
    }
}

static int os(int result) {
    if (result < 0) die("%s", strerror(errno));
    return result;
}

static void watch(int loop, int fd) {
    os(epoll_ctl(loop, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {.fd = fd}}));
}

int main(void) {
    struct shop shop = {0};
    wane_subscription *timeouts;
    int timeouts_fd;
    must(wane_open(NULL, &shop.db));
    must(wane_subscribe(shop.db, WANE_CLASS_EXPIRED, "order:", 6, 0, WANE_LOSSLESS, &timeouts));
    must(wane_subscription_fd(timeouts, &timeouts_fd));

    /* A timer stands in for the socket on which payments would arrive. */
    int payments_fd = os(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC));
    struct timespec gap = {.tv_nsec = 4000000};
    os(timerfd_settime(payments_fd, 0, &(struct itimerspec){gap, gap}, NULL));

    int loop = os(epoll_create1(EPOLL_CLOEXEC));
    watch(loop, timeouts_fd);
    watch(loop, payments_fd);

    for (int i = 0; i < ORDERS; i++) place(&shop, (struct order){i, 1 + i % 4});

    /* Every second customer pays, one after the other, so the last ones are too late. */
    for (int payer = 0; shop.paid + shop.cancelled < ORDERS;) {
        struct epoll_event ready;
        int count = epoll_wait(loop, &ready, 1, 60000);
        if (count < 0 && errno == EINTR) continue;
        expect(os(count) == 1, "every order is paid or times out");
        if (ready.data.fd == timeouts_fd) {
            cancel_overdue(&shop, timeouts);
            continue;
        }
        uint64_t ticks;
        os((int)read(payments_fd, &ticks, sizeof ticks));
        pay(&shop, payer);
        if ((payer += 2) >= ORDERS) os(epoll_ctl(loop, EPOLL_CTL_DEL, payments_fd, NULL));
    }

    printf("%d orders: %d paid, %d cancelled after %d ms (median lag %lld us)\n", ORDERS, shop.paid,
           shop.cancelled, PAY_WITHIN_MS, statistic(shop.db, "expire_lag_p50_us"));
    for (int i = 0; i < ORDERS; i++) expect(shop.times_settled[i] == 1, "an order ends once");
    expect(shop.cancelled >= ORDERS / 2, "the orders that nobody paid are cancelled");
    expect(shop.tickets_held == 0, "no ticket stays held");

    close(loop);
    close(payments_fd);
    wane_unsubscribe(timeouts);
    wane_close(shop.db);
    return 0;
}
