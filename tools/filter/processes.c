#include "tools/filter/processes.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "schema/base/words.h"
#include "tools/builds/clock.h"
#include "tools/live/mappings.h"
#include "tools/live/threads.h"

enum { MAX_MAPPINGS = 1 << 17 };

/* Without randomization, x86-64 and AArch64 put programs and libraries in these places. */
bool is_random_address(uint64_t address)
{
    return address >> 40 && address >> 47 != UINT64_MAX >> 47 && address >> 28 != 0x55555 &&
           address >> 28 != 0x7ffff && address >> 28 != 0xaaaaa && address >> 28 != 0xfffff;
}

void processes_clear(struct processes *processes)
{
    for (size_t i = 0; i < processes->mappings.count; i++)
        free(processes->mappings.items[i].path);
    free(processes->mappings.items);
    intern_clear(&processes->keys);
    *processes = (struct processes){.next_scan = processes->next_scan};
}

static void add_mapping(struct processes *processes, struct seen_mapping seen,
                        const struct mapping *mapping)
{
    if (processes->mappings.count == MAX_MAPPINGS)
        processes_clear(processes);
    const uint64_t key[] = {(uint64_t)seen.pid, seen.range.start, seen.inode, seen.is_of_writer};
    bool is_new = false;
    if (!intern_words(&processes->keys, key, COUNT_OF(key), NULL, &is_new) || !is_new)
        return;
    if (asprintf(&seen.path, "%s%s", mapping->path, mapping->deleted ? " (deleted)" : "") >= 0 &&
        !vec_push(&processes->mappings, seen))
        free(seen.path);
}

static void add_process(struct processes *processes, pid_t pid, bool is_writer)
{
    struct mapping_list list = {0};
    struct seen_mapping seen = {.time = calendar_time(), .pid = pid, .is_of_writer = is_writer};
    struct error out_of_reach;
    pid_t tid;
    bool is_read = mappings_read(pid, &list, &tid, &out_of_reach);
    for (size_t i = 0; is_read && i < list.all.count; i++) {
        const struct mapping *mapping = &list.all.items[i];
        if (mapping->path[0] != '/')
            continue;
        if (mapping->inode != seen.inode || mapping->device != seen.device)
            seen.base = mapping->start;
        seen.device = mapping->device;
        seen.inode = mapping->inode;
        seen.range = (struct file_mapping){mapping->start, mapping->end, mapping->offset, true};
        if (mapping->permissions[2] == 'x')
            add_mapping(processes, seen, mapping);
    }
    mappings_clear(&list);
}

static bool writes_to(int proc, const char *pid, ino_t pipe)
{
    for (int output = STDOUT_FILENO; output <= STDERR_FILENO; output++) {
        char path[NAME_MAX + 16], link[64] = "", wanted[64];
        snprintf(path, sizeof(path), "%s/fd/%d", pid, output);
        snprintf(wanted, sizeof(wanted), "pipe:[%llu]", (unsigned long long)pipe);
        if (readlinkat(proc, path, link, sizeof(link) - 1) > 0 && !strcmp(link, wanted))
            return true;
    }
    return false;
}

/* The inode of a pipe, or 0. */
static ino_t pipe_of(int result, const struct stat *status)
{
    return !result && S_ISFIFO(status->st_mode) ? status->st_ino : 0;
}

/* With a `pipe`, only its writers. Gives a pipe that one of those reads, or 0. */
static ino_t scan(struct processes *processes, ino_t pipe)
{
    ino_t earlier = 0;
    DIR *proc = opendir("/proc");
    for (struct dirent *entry; proc && (entry = readdir(proc));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid <= 0 || pid == getpid() || (pipe && !writes_to(dirfd(proc), entry->d_name, pipe)))
            continue;
        add_process(processes, pid, pipe);
        char input[32];
        struct stat status;
        snprintf(input, sizeof(input), "%d/fd/0", pid);
        if (pipe && !earlier)
            earlier = pipe_of(fstatat(dirfd(proc), input, &status, 0), &status);
    }
    if (proc)
        closedir(proc);
    return earlier;
}

/* The log may come through tee or grep. */
void processes_watch_writers(struct processes *processes, int pipe)
{
    enum { MAX_STAGES = 4 };
    struct stat status;
    ino_t inode = pipe_of(fstat(pipe, &status), &status);
    for (int i = 0; inode && i < MAX_STAGES; i++)
        inode = scan(processes, inode);
}

/* Programs that are not moved all lie at one address, and may all be called ./test. */
static bool is_named_by(const struct seen_mapping *seen, struct bytes module)
{
    if (text_is(module, seen->path))
        return true;
    struct bytes path = bytes_of_string(seen->path);
    return !take_prefix(&module, "/") &&
           bytes_equal(last_part(module, '/'), last_part(path, '/')) &&
           !thread_has_exited(seen->pid, seen->pid);
}

static bool holds(const struct seen_mapping *seen, const struct log_frame *frame)
{
    uint64_t address = frame->run_time_address;
    if (address < seen->range.start || address > seen->range.end)
        return false;
    if (!is_random_address(address))
        return seen->is_of_writer && is_named_by(seen, frame->module);
    if (frame->origin == FROM_FUNCTION)
        return seen->is_of_writer;
    return address - frame->value == seen->base;
}

static struct seen_mapping *find_seen(struct processes *processes, const struct log_frame *frame)
{
    for (size_t i = processes->mappings.count; i--;)
        if (holds(&processes->mappings.items[i], frame))
            return &processes->mappings.items[i];
    return NULL;
}

struct seen_mapping *processes_find(struct processes *processes, const struct log_frame *frame)
{
    if (!frame->run_time_address)
        return NULL;
    struct seen_mapping *seen = find_seen(processes, frame);
    int64_t start = calendar_time();
    if (seen || frame->origin == FROM_FUNCTION || !is_random_address(frame->run_time_address) ||
        start < processes->next_scan)
        return seen;
    scan(processes, 0);
    processes->next_scan = start + 10 * (calendar_time() - start);
    return find_seen(processes, frame);
}
