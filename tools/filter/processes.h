/* The code that this machine's processes have mapped, which shows what file a frame is of: one that
 * lies at the frame's randomized address, or that the log's own writer runs. */
#pragma once

#include <sys/stat.h>

#include "schema/base/intern.h"
#include "tools/filter/log_frame.h"

struct seen_mapping {
    struct file_mapping range;
    uint64_t base; /* where its file begins */
    uint64_t device, inode;
    int64_t time; /* when it was seen */
    pid_t pid;
    bool is_of_writer;
    char *path;

    /* The caller's: what it has made of the mapping, and of which version of the file. */
    struct build_choice choice;
    struct stat status;
};

/* Zero it. Memory that runs out only loses evidence. */
struct processes {
    VEC(struct seen_mapping) mappings;
    struct intern keys;
    int64_t next_scan; /* of all processes; they get a tenth of the time at most */
};

/* Note what the writers of a pipe, and of those before it, have mapped, which may be gone when
 * their words are read. */
void processes_watch_writers(struct processes *processes, int pipe);

/* The mapping that holds a frame, or NULL. Valid until the next call. */
struct seen_mapping *processes_find(struct processes *processes, const struct log_frame *frame);

void processes_clear(struct processes *processes);

/* Whether two processes are unlikely to have anything at this address by chance. */
bool is_random_address(uint64_t address);
