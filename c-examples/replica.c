/* A primary and its replica in two processes, joined by a pipe. The primary writes some keys and
 * goes away; the replica takes over with their deadlines intact. */
#define _POSIX_C_SOURCE 200809L

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <wane.h>

enum { SESSIONS = 1000, HOUR = 3600 };

static wane_status must(wane_status status) {
    if (status < 0) {
        fprintf(stderr, "%s: %s\n", wane_status_name(status), wane_last_error());
        exit(1);
    }
    return status;
}

static void require(int holds, const char *what) {
    if (!holds) {
        fprintf(stderr, "not so: %s\n", what);
        exit(1);
    }
}

/* Sends all that the stream has now. A server would watch wane_stream_fd in its event loop. */
static void send_changes(wane_stream *stream, FILE *out) {
    char bytes[16384];
    size_t len;
    while (must(wane_stream_read(stream, 0, bytes, sizeof bytes, &len)) == WANE_OK)
        require(fwrite(bytes, 1, len, out) == len, "the pipe takes the bytes");
    require(fflush(out) == 0, "the pipe takes the bytes");
}

static void run_primary(FILE *out) {
    wane_db *db;
    wane_stream *stream;
    must(wane_open(NULL, &db));
    for (int n = 0; n < SESSIONS; n++) {
        char key[32];
        snprintf(key, sizeof key, "session:%d", n);
        must(wane_set(db, key, strlen(key), "token", 5, WANE_EX, HOUR));
    }
    must(wane_stream_open(db, &stream));
    send_changes(stream, out); /* the snapshot */

    must(wane_del(db, "session:0", 9));
    must(wane_expire(db, "session:1", 9, WANE_EX, 24 * HOUR));
    send_changes(stream, out); /* a DEL, and a SET with the new deadline */

    wane_stream_close(stream);
    wane_close(db);
    fclose(out);
}

static void run_replica(int in) {
    wane_db *db;
    wane_replica *replica;
    must(wane_open(NULL, &db));
    must(wane_replicate(db, &replica));

    char bytes[4096];
    ssize_t len;
    while ((len = read(in, bytes, sizeof bytes)) > 0)
        must(wane_replica_apply(replica, bytes, (size_t)len));
    require(must(wane_replica_synced(replica)) == WANE_OK, "the snapshot arrived whole");
    wane_replica_close(replica);

    uint64_t keys;
    int64_t ms;
    must(wane_dbsize(db, &keys));
    must(wane_pttl(db, "session:1", 9, &ms));
    printf("replica: %" PRIu64 " keys; session:1 has %" PRId64 " s left\n", keys, ms / 1000);
    require(keys == SESSIONS - 1 && ms > 1000 * HOUR, "the changes arrived");

    wane_status status = wane_set(db, "role", 4, "primary", 7, 0, 0);
    printf("a write before promotion: %s\n", wane_status_name(status));
    require(status == WANE_ERR_READONLY, "a replica refuses writes");
    must(wane_promote(db));
    printf("and after it: %s\n", wane_status_name(must(wane_set(db, "role", 4, "primary", 7, 0, 0))));
    wane_close(db);
}

int main(void) {
    int ends[2], outcome;
    require(pipe(ends) == 0, "a pipe can be made");
    /* Each process opens its own engine, after the fork. */
    pid_t primary = fork();
    require(primary >= 0, "a process can be made");
    if (primary == 0) {
        close(ends[0]);
        FILE *out = fdopen(ends[1], "w");
        require(out != NULL, "the pipe can be opened");
        run_primary(out);
        return 0;
    }
    close(ends[1]);
    run_replica(ends[0]);
    return waitpid(primary, &outcome, 0) == primary && outcome == 0 ? 0 : 1;
}
