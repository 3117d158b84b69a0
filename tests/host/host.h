/* What the tests of wane as a guest share. They read /proc, so they need Linux. */
#ifndef HOST_H
#define HOST_H

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dirent.h>
#include <ftw.h>
#include <glob.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../c/check.h"

static inline wane_db *open_db(const char *config) {
    wane_db *db;
    CHECK_OK(wane_open(config, &db));
    return db;
}

static inline int64_t stat_of(wane_db *db, const char *name) {
    int64_t value;
    CHECK_OK(wane_stat(db, name, &value));
    return value;
}

/* A template for mkdtemp. */
#define FOLDER "/tmp/wane-host-XXXXXX"

static inline wane_db *open_persistent(const char *folder) {
    char config[128];
    CHECK(folder);
    snprintf(config, sizeof config, "appendonly yes\nsave 3600 1\ndir %s", folder);
    return open_db(config);
}

static inline int remove_entry(const char *path, const struct stat *s, int type, struct FTW *f) {
    (void)s, (void)type, (void)f;
    return remove(path);
}

static inline void remove_folder(const char *path) {
    CHECK(nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS) == 0);
}

/* A number on the line of a /proc status file that starts with `field`. */
static inline unsigned long long proc_field(const char *path, const char *field, int base) {
    char line[256];
    FILE *file = fopen(path, "re");
    CHECK(file);
    do {
        CHECK(fgets(line, sizeof line, file));
    } while (strncmp(line, field, strlen(field)) != 0);
    fclose(file);
    return strtoull(line + strlen(field), NULL, base);
}

static inline long long process_status(const char *field) {
    return (long long)proc_field("/proc/self/status", field, 10);
}

/* Calls `visit` with each numbered entry of a /proc folder. */
static inline void for_each_number(const char *path, void (*visit)(int)) {
    DIR *folder = opendir(path);
    CHECK(folder);
    for (struct dirent *entry; (entry = readdir(folder));) {
        if (entry->d_name[0] != '.') visit(atoi(entry->d_name));
    }
    closedir(folder);
}

static inline int threads_named(const char *prefix) {
    glob_t found;
    int count = 0;
    CHECK(glob("/proc/self/task/*/comm", 0, NULL, &found) == 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        char name[32];
        FILE *file = fopen(found.gl_pathv[i], "re");
        if (!file) continue; /* it has just ended */
        count += fgets(name, sizeof name, file) && strncmp(name, prefix, strlen(prefix)) == 0;
        fclose(file);
    }
    globfree(&found);
    return count;
}

static inline pthread_t start_thread(void *(*work)(void *), void *argument) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, work, argument) == 0);
    return thread;
}

static inline void join_thread(pthread_t thread) { CHECK(pthread_join(thread, NULL) == 0); }

/* Runs `work` in a child process, which then exits in the ordinary way. */
static inline pid_t start_child(void (*work)(void)) {
    fflush(NULL);
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        alarm(300); /* ends a child that hangs */
        work();
        exit(0);
    }
    return child;
}

static inline void join_child(pid_t child) {
    int status;
    CHECK(waitpid(child, &status, 0) == child);
    CHECK(WIFEXITED(status) && WEXITSTATUS(status) == 0);
}

/* Proves that the background works: a key goes although nothing asks for it. */
static inline void check_background_expiry(wane_db *db) {
    int64_t before = stat_of(db, "expired_keys_active");
    CHECK_OK(wane_set(db, S("brief"), S("value"), WANE_PX, 1));
    EVENTUALLY(stat_of(db, "expired_keys_active") > before);
}

#endif
