#include "ingest/traces/perf/files.h"

#include "schema/hash.h"

enum { MISC_ID_HAS_SIZE = 1 << 15 };

struct perf_file *perf_file_get(struct perf_files *files, const char *path, struct bytes id)
{
    uint64_t key = hash64(path, strlen(path), id.size ? hash64(id.data, id.size, 0) : 0);
    uint64_t *number = lookup_put(&files->by_key, key);
    if (!number)
        return NULL;
    if (*number)
        return files->list.items[*number - 1];

    struct perf_file *file = calloc(1, sizeof(*file));
    path = arena_copy(&files->paths, bytes_of_string(path));
    if (!file || !path || !vec_push(&files->list, file)) {
        free(file);
        return NULL;
    }
    file->path = path;
    file->id_size = MIN(id.size, sizeof(file->id));
    if (id.size)
        memcpy(file->id, id.data, file->id_size);
    *number = files->list.count;
    return file;
}

bool is_kernel_module(const char *path)
{
    if (path[0] == '[')
        return strncmp(path, KERNEL_NAME, strlen(KERNEL_NAME)) != 0;
    const char *name = strrchr(path, '/'), *suffix = strstr(name ? name : path, ".ko");
    return suffix && (!suffix[3] || suffix[3] == '.');
}

/* An older perf gives no size, and pads a short id with zeros. */
bool perf_files_add_id(struct perf_files *files, struct perf_record *record, struct error *error)
{
    static const uint8_t zeros[PERF_ID_MAX_SIZE];
    read_u32(&record->body); /* the machine */
    struct bytes id = read_bytes(&record->body, PERF_ID_MAX_SIZE);
    size_t size = read_u8(&record->body);
    read_bytes(&record->body, 3);
    const char *path = read_string(&record->body);
    id.size = record->misc & MISC_ID_HAS_SIZE ? size : PERF_ID_MAX_SIZE;
    if (record->body.failed || id.size > PERF_ID_MAX_SIZE)
        return fail_record(error, record);
    if (mode_is_guest(record_mode(record)) || !memcmp(id.data, zeros, id.size))
        return true;

    /* If perf has found a vmlinux, the table has its path, but the mapping has not. */
    if (record_mode(record) == PERF_RECORD_MISC_KERNEL && !is_kernel_module(path))
        path = KERNEL_NAME;
    struct perf_file *file = perf_file_get(files, path, (struct bytes){0});
    if (!file)
        return fail_nomem(error);
    if (bytes_equal(id, (struct bytes){file->id, file->id_size}))
        return true;
    file->id_in_doubt |= file->id_size != 0;
    file->id_size = id.size;
    memcpy(file->id, id.data, id.size);
    file->module = 0;
    file->anchor_sought = false;
    files->id_changes++;
    return true;
}

static bool add_module(struct perf_file *file, struct trace *trace, struct error *error)
{
    if (file->id_in_doubt)
        trace_warn(trace,
                   "%s has several build ids, and nothing tells which mapping had which, so its "
                   "code stays unknown; record with --buildid-mmap",
                   file->path);
    if (file->id_in_doubt || file->kind == FILE_ANONYMOUS || file->kind == FILE_GENERATED)
        return trace_anonymous_module(trace, file->path, &file->module, error);
    return trace_module(trace, file->path, (struct bytes){file->id, file->id_size}, &file->module,
                        error);
}

bool perf_file_module(struct perf_file *file, struct trace *trace, uint32_t *ret,
                      struct error *error)
{
    if (!file->module && !add_module(file, trace, error))
        return false;
    *ret = file->module;
    return true;
}

void perf_files_clear(struct perf_files *files)
{
    for (size_t i = 0; i < files->list.count; i++)
        free(files->list.items[i]);
    free(files->list.items);
    free(files->by_key.slots);
    arena_clear(&files->paths);
}
