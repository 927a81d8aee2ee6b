#include "tools/live/threads.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { PATIENCE_US = 2000 * 1000 };

const char *task_text(pid_t pid, pid_t tid, const char *name, char ret[TASK_TEXT_SIZE])
{
    snprintf(ret, TASK_TEXT_SIZE, "/proc/%d/task/%d/%s", pid, tid, name);
    int descriptor = open(ret, O_RDONLY | O_CLOEXEC);
    ssize_t size = descriptor < 0 ? 0 : read(descriptor, ret, TASK_TEXT_SIZE - 1);
    if (descriptor >= 0)
        close(descriptor);
    ret[MAX(size, 0)] = 0;
    return ret;
}

static const char *status_field(pid_t pid, pid_t tid, const char *key, char text[TASK_TEXT_SIZE])
{
    char wanted[32];
    int size = snprintf(wanted, sizeof(wanted), "\n%s:\t", key);
    const char *found = strstr(task_text(pid, tid, "status", text), wanted);
    return found ? found + size : "";
}

uint64_t status_number(pid_t pid, pid_t tid, const char *key, int base)
{
    char text[TASK_TEXT_SIZE];
    return strtoull(status_field(pid, tid, key, text), NULL, base);
}

bool thread_has_exited(pid_t pid, pid_t tid)
{
    char text[TASK_TEXT_SIZE];
    char state = *status_field(pid, tid, "State", text);
    return !state || state == 'Z' || state == 'X';
}

bool fail_exited(pid_t pid, pid_t tid, struct error *error)
{
    return fail(error, FAULT_GONE, "thread %d has exited, or is not of process %d", tid, pid);
}

bool wait_a_little(uint64_t *waited_us)
{
    uint64_t step = MIN(*waited_us / 4 + 20, 10000);
    nanosleep(&(struct timespec){0, (long)step * 1000}, NULL);
    *waited_us += step;
    return *waited_us < PATIENCE_US;
}

static int compare_threads(const void *a, const void *b)
{
    return COMPARE(((const struct symlite_thread *)a)->tid,
                   ((const struct symlite_thread *)b)->tid);
}

bool threads_list(pid_t pid, thread_list *ret, struct error *error)
{
    char text[TASK_TEXT_SIZE];
    snprintf(text, sizeof(text), "/proc/%d/task", pid);
    DIR *directory = opendir(text);
    if (!directory && errno == ENOMEM)
        return fail_nomem(error);
    if (!directory)
        return fail(error, errno == ENOENT ? FAULT_GONE : FAULT_IO, "process %d: %s", pid,
                    strerror(errno == ENOENT ? ESRCH : errno));
    bool ok = true;
    for (const struct dirent *entry; ok && (entry = readdir(directory));) {
        struct symlite_thread thread = {.tid = (pid_t)strtol(entry->d_name, NULL, 10)};
        if (thread.tid <= 0)
            continue;
        size_t size = strlen(task_text(pid, thread.tid, "comm", text));
        memcpy(thread.name, text, MIN(size - (size > 0), sizeof(thread.name) - 1));
        ok = vec_push(ret, thread);
    }
    closedir(directory);
    vec_sort(ret, compare_threads);
    for (size_t i = 1; i < ret->count; i++) {
        struct symlite_thread thread = ret->items[i];
        if (thread.tid == pid) {
            memmove(ret->items + 1, ret->items, i * sizeof(thread));
            ret->items[0] = thread;
        }
    }
    return ok || fail_nomem(error);
}
