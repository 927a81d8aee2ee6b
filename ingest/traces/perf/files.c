#include "ingest/traces/perf/files.h"

#include "schema/base/hash.h"

enum { MISC_ID_HAS_SIZE = 1 << 15 };

static uint64_t hash_of_path(const char *path)
{
    return hash64(path, strlen(path), 0);
}

static struct perf_path *get_path(struct perf_files *files, const char *text)
{
    uint64_t *number = word_map_put(&files->paths_by_hash, hash_of_path(text));
    if (!number)
        return NULL;
    if (*number)
        return files->paths.items[*number - 1];
    struct perf_path *path = calloc(1, sizeof(*path));
    text = arena_copy(&files->texts, bytes_of_string(text));
    if (!path || !text || !vec_push(&files->paths, path)) {
        free(path);
        return NULL;
    }
    path->text = text;
    *number = files->paths.count;
    return path;
}

/* The device differs between the views of an overlay. The mappings that perf makes up for a running
 * process have no generation. */
struct perf_path *perf_files_note(struct perf_files *files, const char *text,
                                  const struct file_identity *identity)
{
    struct perf_path *path = get_path(files, text);
    if (!path || !identity->inode)
        return path;
    path->inode = path->inode ?: identity->inode;
    path->generation = path->generation ?: identity->generation;
    if (path->inode != identity->inode ||
        (identity->generation && path->generation != identity->generation))
        path->has_several_files = true;
    return path;
}

struct perf_file *perf_file_get(struct perf_files *files, const char *text,
                                const struct file_identity *identity)
{
    struct perf_path *path = perf_files_note(files, text, identity);
    const uint64_t words[] = {(uintptr_t)path, identity->device, identity->inode,
                              identity->generation};
    uint64_t seed = identity->id.size ? hash64(identity->id.data, identity->id.size, 0) : 0;
    uint64_t *number =
        path ? word_map_put(&files->by_key, hash64(words, sizeof(words), seed)) : NULL;
    if (!number)
        return NULL;
    if (*number)
        return files->list.items[*number - 1];

    struct perf_file *file = calloc(1, sizeof(*file));
    if (!file || !vec_push(&files->list, file)) {
        free(file);
        return NULL;
    }
    file->path = path;
    file->clues = (struct module_clues){.path = path->text,
                                        .device = identity->device,
                                        .inode = identity->inode,
                                        .generation = identity->generation};
    build_id_set(&file->clues.id, identity->id);
    *number = files->list.count;
    return file;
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
    struct perf_path *listed = get_path(files, path);
    if (!listed)
        return fail_nomem(error);
    if (bytes_equal(id, (struct bytes){listed->id, listed->id_size}))
        return true;
    listed->has_several_ids |= listed->id_size != 0;
    listed->id_size = id.size;
    memcpy(listed->id, id.data, id.size);
    listed->version++;
    files->id_changes++;
    files->has_listed_file |= record_mode(record) == PERF_RECORD_MISC_USER;
    return true;
}

static void listed_id(const struct perf_path *path, struct build_id *ret)
{
    ret->size = 0;
    if (!path->has_several_ids && !path->has_several_files)
        build_id_set(ret, (struct bytes){path->id, path->id_size});
}

void perf_files_kernel_id(const struct perf_files *files, struct build_id *ret)
{
    uint64_t number = word_map_get(&files->paths_by_hash, hash_of_path(KERNEL_NAME));
    ret->size = 0;
    if (number)
        listed_id(files->paths.items[number - 1], ret);
}

static bool add_module(struct perf_file *file, struct trace *trace, struct error *error)
{
    const struct perf_path *path = file->path;
    if (file->kind == FILE_ANONYMOUS || file->kind == FILE_GENERATED)
        return trace_anonymous_module(trace, path->text, &file->module, error);
    struct module_clues clues = file->clues;
    clues.kind = file->kind == FILE_KERNEL          ? MODULE_KERNEL
                 : file->kind == FILE_KERNEL_MODULE ? MODULE_OF_KERNEL
                                                    : MODULE_FILE;
    if (!clues.id.size) {
        listed_id(path, &clues.id);
        clues.id_is_by_path = true;
    }
    if (!clues.id.size && path->id_size)
        trace_warn(trace,
                   "%s has several build ids or files, and perf does not say which mapping had "
                   "which; record with --buildid-mmap",
                   path->text);
    return trace_module(trace, &clues, &file->module, error);
}

bool perf_file_module(struct perf_file *file, struct trace *trace, uint32_t *ret,
                      struct error *error)
{
    if (!file->module || file->path_version != file->path->version) {
        file->path_version = file->path->version;
        file->anchor.is_sought = false;
        if (!add_module(file, trace, error))
            return false;
    }
    *ret = file->module;
    return true;
}

void perf_files_clear(struct perf_files *files)
{
    for (size_t i = 0; i < files->list.count; i++) {
        free(files->list.items[i]->members.items);
        free(files->list.items[i]);
    }
    for (size_t i = 0; i < files->paths.count; i++)
        free(files->paths.items[i]);
    free(files->list.items);
    free(files->paths.items);
    hash_table_clear(&files->by_key);
    hash_table_clear(&files->paths_by_hash);
    arena_clear(&files->texts);
}
