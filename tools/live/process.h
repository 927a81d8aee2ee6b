/* What a `struct symlite_process` is, and what the parts of the library share. */
#pragma once

#include <pthread.h>

#include "ext/query/status.h"
#include "ingest/inputs/maps.h"
#include "schema/base/build_id.h"
#include "schema/base/error.h"
#include "schema/base/vec.h"
#include "tools/live/symlite_live.h"

/* Sorted by address. A core dump may leave the permissions "????". */
struct mapping_list {
    VEC(struct mapping) all;
    struct buffer text; /* holds the paths */
};

/* The id of a file that has none of its own is a hash of it, which is worth keeping. */
struct hashed_file {
    struct stat status;
    struct build_id id;
};

/* A module as the mappings show it. */
struct found_module {
    const struct snapshot *snapshot;
    const struct mapping *mapping; /* its first */
    const struct image *image;     /* NULL if its headers cannot be read */
    bool has_own_id, is_hash_of_file;
};

struct symlite_process {
    struct symlite_map *map;
    pid_t pid; /* 0 for whichever calls, even after a fork */
    uint32_t flags;
    struct core *core; /* NULL if it is running */
    pthread_mutex_t refresh_lock;
    VEC(struct hashed_file) hashed;

    /* May change the id by which a module's build is looked up, or empty it. Usually NULL. */
    bool (*identify)(void *context, const struct found_module *module, struct build_id *id,
                     struct error *error);
    void *identify_context;
};

static inline enum symlite_status live_fail(const struct error *error)
{
    return symlite_fail((enum symlite_status)error->fault, error->message);
}

/* mappings.c */

/* A running process's mappings, and a thread through which its memory can be read. */
bool mappings_read(pid_t pid, struct mapping_list *ret, pid_t *ret_tid, struct error *error);
void mappings_clear(struct mapping_list *list);

/* The one that holds an address, or NULL. */
const struct mapping *mapping_at(const struct mapping_list *list, uint64_t address);

/* A process or core dump at one moment. */
struct snapshot {
    struct symlite_process *process;
    const struct mapping_list *mappings;
    pid_t tid; /* as from mappings_read() */
};

/* snapshot.c: how many bytes could be read. */
size_t snapshot_read(const struct snapshot *snapshot, uint64_t address, void *buffer, size_t size);

/* modules.c: set the process's map from its mappings. */
bool modules_find(const struct snapshot *snapshot, struct error *error);

/* loader.c: a symlite_loader, whose context is the process. */
enum symlite_status load_module(void *context, const struct symlite_module *module,
                                struct symlite **ret);

/* threads.c */

/* Append the threads of a running process, the main one first. */
typedef VEC(struct symlite_thread) thread_list;
bool threads_list(pid_t pid, thread_list *ret, struct error *error);

/* The start of /proc/PID/task/TID/NAME; "" if it cannot be read. Gives `ret`. */
enum { TASK_TEXT_SIZE = 4096 };
const char *task_text(pid_t pid, pid_t tid, const char *name, char ret[TASK_TEXT_SIZE]);

/* A field of a thread's status file, as a number in that base; 0 if it is not there. */
uint64_t status_number(pid_t pid, pid_t tid, const char *key, int base);

bool thread_has_exited(pid_t pid, pid_t tid);

/* Say so, and yield false. */
bool fail_exited(pid_t pid, pid_t tid, struct error *error);

/* Sleep a little longer each time. False once two seconds are over. Zero it first. */
bool wait_a_little(uint64_t *waited_us);

/* signals.c: capture another thread of this process. The caller releases *ret. */
bool capture_by_signal(pid_t tid, struct symlite_capture **ret, struct error *error);
void capture_release(struct symlite_capture *capture);

/* tracing.c: run `visit`, on a thread of its own, while a thread of another process is stopped. */
typedef bool stopped_visitor(void *context, const struct symlite_registers *registers,
                             struct error *error);
bool while_stopped(pid_t pid, pid_t tid, stopped_visitor *visit, void *context,
                   struct error *error);
