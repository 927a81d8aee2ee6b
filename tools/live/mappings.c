#include "tools/live/mappings.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "tools/live/threads.h"

enum { READ_SIZE = 64 << 10 };

static bool read_maps_text(pid_t pid, pid_t tid, struct buffer *ret, struct error *error)
{
    char path[64];
    snprintf(path, sizeof(path), "/proc/%d/task/%d/maps", pid, tid);
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0 && errno != ENOENT && errno != ESRCH)
        return fail(error, FAULT_IO,
                    "process %d: cannot read its mappings: %s; that needs the right to ptrace it",
                    pid, strerror(errno));
    for (ssize_t size = 1; descriptor >= 0 && size > 0 && buffer_reserve(ret, READ_SIZE);) {
        size = read(descriptor, ret->data + ret->size, READ_SIZE);
        ret->size += (size_t)MAX(size, 0);
    }
    if (descriptor >= 0)
        close(descriptor);
    return !ret->failed || fail_nomem(error);
}

/* A main thread that has exited has no mappings, though the others go on. */
bool mappings_read(pid_t pid, struct mapping_list *ret, pid_t *ret_tid, struct error *error)
{
    thread_list threads = {0};
    bool ok = read_maps_text(pid, *ret_tid = pid, &ret->text, error) &&
              (ret->text.size || threads_list(pid, &threads, error));
    for (size_t i = 0; ok && !ret->text.size && i < threads.count; i++)
        ok = read_maps_text(pid, *ret_tid = threads.items[i].tid, &ret->text, error);
    free(threads.items);
    if (!ok || !ret->text.size)
        return ok &&
               fail(error, FAULT_GONE,
                    "process %d has nothing mapped: it has exited, or is a kernel thread", pid);
    put_u8(&ret->text, 0);
    ok = !ret->text.failed;
    struct mapping mapping;
    for (char *rest = (char *)ret->text.data; ok && rest;)
        ok = !mapping_parse(strsep(&rest, "\n"), &mapping) || vec_push(&ret->all, mapping);
    return ok || fail_nomem(error);
}

void mappings_clear(struct mapping_list *list)
{
    free(list->all.items);
    free(list->text.data);
}

const struct mapping *mapping_at(const struct mapping_list *list, uint64_t address)
{
    size_t count = vec_count_up_to(&list->all, address);
    return count && address < list->all.items[count - 1].end ? &list->all.items[count - 1] : NULL;
}
