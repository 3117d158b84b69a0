/* Replays a trace as a cache, on several threads: read each key, and store it on a miss.
 * With no trace it makes a Zipf workload. `replay --help` lists the options. */
#define _POSIX_C_SOURCE 200809L

#include <errno.h>
#include <getopt.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <time.h>

#include "example.h"

#define MAX_THREADS 256
#define MAX_VALUE_SIZE (1 << 20)
/* The trace is read whole first, so that the throughput is wane's and not the parser's. */
#define MAX_TRACE_BYTES ((size_t)1 << 30)
/* Threads take this many requests at a time, which roughly keeps the order of the trace. */
#define TURN 64
#define ZIPF_KEYS 1000000
#define ZIPF_REQUESTS 2000000

static const char USAGE[] =
    "usage: replay [OPTION]... [TRACE]\n"
    "TRACE has one key a line, and is at most 1 GiB; - is standard input.\n"
    "Without one, a Zipf workload over a million keys runs.\n"
    "  --threads N       1 to 256 (4)\n"
    "  --ttl MS          each key's time to live, or 0 for none (500)\n"
    "  --maxmemory SIZE  the limit, such as 64mb, or 0 for none (4mb)\n"
    "  --policy NAME     a maxmemory-policy (allkeys-lru)\n"
    "  --value-size N    bytes in each value, up to 1048576 (100)\n"
    "  --seconds N       repeat the requests for this long (once; 3 without a trace)\n";

struct options {
    long threads, ttl_ms, value_size, seconds;
    const char *maxmemory, *policy, *path;
};

/* Keys point into `text`. */
struct trace {
    char *text;
    struct key {
        uint32_t start, len;
    } *keys;
    size_t count;
};

struct run {
    wane_db *db;
    struct options options;
    struct trace trace;
    atomic_size_t next;
    atomic_bool stop;
    atomic_long running;
    atomic_llong refused;
};

static void *resize(void *block, size_t size) {
    block = realloc(block, size);
    if (!block) die("out of memory");
    return block;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* ---- Options */

static long number(const char *option, long least, long most) {
    char *end;
    errno = 0;
    long value = strtol(optarg, &end, 10);
    if (errno || end == optarg || *end || value < least || value > most)
        die("--%s takes a whole number from %ld to %ld, not \"%s\"", option, least, most, optarg);
    return value;
}

static struct options parse_options(int argc, char **argv) {
    static const struct option known[] = {
        {"threads", required_argument, NULL, 'n'},    {"ttl", required_argument, NULL, 't'},
        {"maxmemory", required_argument, NULL, 'm'},  {"policy", required_argument, NULL, 'p'},
        {"value-size", required_argument, NULL, 'v'}, {"seconds", required_argument, NULL, 's'},
        {"help", no_argument, NULL, 'h'},             {NULL, 0, NULL, 0},
    };
    struct options options = {
        .threads = 4, .ttl_ms = 500, .value_size = 100, .maxmemory = "4mb", .policy = "allkeys-lru",
    };
    for (int option; (option = getopt_long(argc, argv, "h", known, NULL)) != -1;) {
        switch (option) {
        case 'n': options.threads = number("threads", 1, MAX_THREADS); break;
        case 't': options.ttl_ms = number("ttl", 0, INT32_MAX); break;
        case 'v': options.value_size = number("value-size", 0, MAX_VALUE_SIZE); break;
        case 's': options.seconds = number("seconds", 1, 86400); break;
        case 'm': options.maxmemory = optarg; break;
        case 'p': options.policy = optarg; break;
        case 'h': fputs(USAGE, stdout); exit(EXIT_SUCCESS);
        default: fputs(USAGE, stderr); exit(EXIT_FAILURE);
        }
    }
    if (argc - optind > 1) die("give one trace, not %d", argc - optind);
    options.path = argv[optind];
    if (!options.path && !options.seconds) options.seconds = 3;
    return options;
}

/* ---- Traces */

/* Line endings of any kind, blank lines, a byte-order mark and padding make no difference. */
static struct trace split_lines(char *text) {
    struct trace trace = {.text = text};
    size_t room = 0, at = strncmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
    while (text[at += strspn(text + at, " \t\r\n")]) {
        size_t line = strcspn(text + at, "\r\n"), len = line;
        while (text[at + len - 1] == ' ' || text[at + len - 1] == '\t') len--;
        if (trace.count == room)
            trace.keys = resize(trace.keys, (room = 2 * room + 1024) * sizeof *trace.keys);
        trace.keys[trace.count++] = (struct key){(uint32_t)at, (uint32_t)len};
        at += line;
    }
    return trace;
}

static struct trace read_trace(const char *path) {
    enum { CHUNK = 1 << 16 };
    FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "rb");
    if (!file) die("cannot open %s: %s", path, strerror(errno));
    if (file == stdin) path = "standard input";

    char *text = NULL;
    size_t len = 0, room = 0, got;
    do {
        if (len + CHUNK >= room) text = resize(text, room = 2 * len + CHUNK + 1);
        got = fread(text + len, 1, CHUNK, file);
        if (memchr(text + len, '\0', got))
            die("%s has NUL bytes: unpack it if it is compressed, or save UTF-16 as UTF-8", path);
        if ((len += got) > MAX_TRACE_BYTES) die("%s is larger than 1 GiB", path);
    } while (got == CHUNK);
    if (ferror(file)) die("cannot read %s: %s", path, strerror(errno));
    fclose(file);
    text[len] = '\0';

    struct trace trace = split_lines(text);
    if (trace.count == 0) die("%s has no keys", path);
    return trace;
}

/* A rank whose logarithm is uniform comes up in proportion to about 1 / rank. */
static struct trace zipf_trace(void) {
    char *text = resize(NULL, ZIPF_REQUESTS * sizeof "key:1000000\n"), *end = text;
    uint64_t random = 1;
    for (int i = 0; i < ZIPF_REQUESTS; i++) {
        random = random * 6364136223846793005u + 1442695040888963407u;
        end += sprintf(end, "key:%d\n", (int)pow(ZIPF_KEYS, ldexp((double)(random >> 11), -53)));
    }
    return split_lines(text);
}

/* ---- The replay */

static void *replay(void *shared) {
    struct run *run = shared;
    const struct trace trace = run->trace;
    const size_t size = (size_t)run->options.value_size;
    const size_t total = run->options.seconds ? SIZE_MAX : trace.count;
    const int64_t ttl = run->options.ttl_ms;
    wane_db *db = run->db;
    char *value = memset(resize(NULL, size + 1), 'v', size);

    for (size_t first; !run->stop && (first = atomic_fetch_add(&run->next, TURN)) < total;) {
        for (size_t i = first; i < first + TURN && i < total; i++) {
            struct key key = trace.keys[i % trace.count];
            const char *name = trace.text + key.start;
            size_t len;
            if (must(wane_get(db, name, key.len, value, size, &len)) == WANE_OK) continue;

            wane_status status = wane_set(db, name, key.len, value, size, ttl ? WANE_PX : 0, ttl);
            if (status == WANE_ERR_OOM)
                run->refused++;
            else
                must(status);
        }
    }
    free(value);
    run->running--;
    return NULL;
}

static void report(struct run *run, double seconds, long long peak) {
    const double MIB = 1 << 20;
    wane_db *db = run->db;
    long long hits = statistic(db, "keyspace_hits"), limit = statistic(db, "maxmemory");
    long long requests = hits + statistic(db, "keyspace_misses");
    uint64_t keys;
    must(wane_dbsize(db, &keys));

    printf("requests      %lld\n", requests);
    printf("throughput    %.2f million a second, over %.2f s\n", requests / seconds / 1e6, seconds);
    printf("hit ratio     %.2f%%\n", requests ? 100.0 * hits / requests : 0.0);
    printf("expired       %lld\n", statistic(db, "expired_keys"));
    printf("evicted       %lld\n", statistic(db, "evicted_keys"));
    printf("lazily freed  %lld\n", statistic(db, "lazyfreed_objects"));
    printf("refused       %lld\n", (long long)run->refused);
    printf("keys left     %llu\n", (unsigned long long)keys);
    printf("memory        %.2f MiB at the highest sample", peak / MIB);
    if (limit) printf(", %.1f%% of the limit of %.2f MiB", 100.0 * peak / limit, limit / MIB);
    putchar('\n');
}

int main(int argc, char **argv) {
    struct run run = {.options = parse_options(argc, argv)};
    const struct options *options = &run.options;
    must(wane_open(NULL, &run.db));
    must(wane_config_set(run.db, "maxmemory", options->maxmemory));
    must(wane_config_set(run.db, "maxmemory-policy", options->policy));

    run.trace = options->path ? read_trace(options->path) : zipf_trace();
    printf("wane %s, %s: threads %ld, ttl %ld ms, maxmemory %s, %s, values of %ld bytes\n",
           wane_version_string(), options->path ? "a trace" : "a Zipf workload", options->threads,
           options->ttl_ms, options->maxmemory, options->policy, options->value_size);
    fflush(stdout);

    pthread_t threads[MAX_THREADS];
    run.running = options->threads;
    double start = now();
    for (long i = 0; i < options->threads; i++) {
        int error = pthread_create(&threads[i], NULL, replay, &run);
        if (error) die("cannot start a thread: %s", strerror(error));
    }
    long long peak = 0;
    for (int last = 0; !last;) {
        nanosleep(&(struct timespec){.tv_nsec = 2000000}, NULL);
        last = run.running == 0;
        long long used = statistic(run.db, "used_memory");
        if (used > peak) peak = used;
        if (options->seconds && now() - start >= options->seconds) run.stop = 1;
    }
    for (long i = 0; i < options->threads; i++) pthread_join(threads[i], NULL);
    report(&run, now() - start, peak);

    must(wane_shutdown(run.db));
    wane_close(run.db);
    free(run.trace.keys);
    free(run.trace.text);
    return 0;
}
