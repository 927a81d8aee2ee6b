#include "ingest/inputs/set.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "ingest/elf/identity.h"
#include "ingest/elf/open.h"
#include "ingest/parallel.h"
#include "ingest/scratch.h"
#include "schema/base/hash.h"
#include "schema/base/path.h"

enum { COPY_SIZE = 64 << 10 };

static void input_clear(struct input *input)
{
    free(input->name);
    free(input->location);
    free(input->id);
    strings_clear(&input->paths);
}

void input_set_clear(struct input_set *set)
{
    for (size_t i = 0; i < set->inputs.count; i++)
        input_clear(&set->inputs.items[i]);
    free(set->inputs.items);
    hash_table_clear(&set->by_inode);
    free(set->by_id.items);
    free(set->by_file_name.items);
    if (set->has_scratch)
        close(set->scratch);
}

static struct input *last_input(const struct input_set *set)
{
    return &set->inputs.items[set->inputs.count - 1];
}

static bool add_input(struct input_set *set, const char *name, const char *location)
{
    struct input input = {strdup(name), .location = location ? strdup(location) : NULL};
    if (input.name && (input.location || !location) && vec_push(&set->inputs, input))
        return true;
    input_clear(&input);
    return false;
}

static uint64_t hash_of_file(const struct stat *status)
{
    return hash_mix(status->st_dev, status->st_ino);
}

static bool is_file(const uint32_t *position, const struct input_set *set,
                    const struct stat *status)
{
    const struct input *known = &set->inputs.items[*position];
    return known->inode == status->st_ino && known->device == status->st_dev;
}

static struct input *find_file(const struct input_set *set, const struct stat *status)
{
    const uint32_t *position =
        hash_table_find(&set->by_inode, hash_of_file(status), is_file, set, status);
    return position ? &set->inputs.items[*position] : NULL;
}

void input_set_mark_taken(const struct input_set *set, const char *path)
{
    struct stat status;
    if (!set->by_inode.count || stat(path, &status))
        return;
    struct input *input = find_file(set, &status);
    if (input)
        input->taken = true;
}

struct input *input_add_file(struct input_set *set, const char *name, const char *location,
                             const struct stat *status)
{
    struct input *known = find_file(set, status);
    if (known)
        return known;
    if (!add_input(set, name, location))
        return NULL;
    if (!hash_table_add(&set->by_inode, hash_of_file(status), (uint32_t)set->inputs.count - 1))
        return NULL;
    if (set->events.opened)
        set->events.opened(status);
    struct input *input = last_input(set);
    input->device = status->st_dev;
    input->inode = status->st_ino;
    input->size = (uint64_t)status->st_size;
    return input;
}

static bool scratch_failed(struct error *error)
{
    return fail(error, FAULT_IO,
                "cannot write a temporary file in %s (set TMPDIR to change that): %s",
                temporary_directory(), strerror(errno));
}

static bool open_scratch(struct input_set *set, struct error *error)
{
    set->scratch = scratch_create(NULL);
    if (set->scratch < 0)
        return errno == ENOMEM ? fail_nomem(error) : scratch_failed(error);
    set->has_scratch = true;
    return true;
}

bool input_add_scratch(struct input_set *set, const char *name, struct input **ret,
                       struct error *error)
{
    if (!set->has_scratch && !open_scratch(set, error))
        return false;
    if (!add_input(set, name, NULL))
        return fail_nomem(error);
    uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE);
    *ret = last_input(set);
    (*ret)->offset = set->scratch_size = (set->scratch_size + page - 1) / page * page;
    return true;
}

bool input_append(struct input_set *set, struct bytes bytes, struct error *error)
{
    for (size_t done = 0; done < bytes.size;) {
        ssize_t size =
            pwrite(set->scratch, bytes.data + done, bytes.size - done, (off_t)set->scratch_size);
        if (size < 0)
            return scratch_failed(error);
        done += (size_t)size;
        set->scratch_size += (size_t)size;
    }
    last_input(set)->size += bytes.size;
    return true;
}

bool input_append_file(struct input_set *set, int descriptor, uint64_t limit, struct error *error)
{
    uint8_t chunk[COPY_SIZE];
    for (ssize_t size; limit && (size = read(descriptor, chunk, MIN(limit, sizeof(chunk))));) {
        if (size < 0)
            return fail(error, FAULT_IO, "%s", strerror(errno));
        if (!input_append(set, (struct bytes){chunk, (size_t)size}, error))
            return false;
        limit -= (size_t)size;
    }
    return true;
}

void input_drop_last(struct input_set *set)
{
    struct input *input = last_input(set);
    if (!ftruncate(set->scratch, (off_t)input->offset))
        set->scratch_size = input->offset;
    input_clear(input);
    set->inputs.count--;
}

bool input_add_path(struct input *input, const char *path)
{
    for (size_t i = 0; i < input->paths.count; i++)
        if (!strcmp(input->paths.items[i], path))
            return true;
    return strings_add(&input->paths, "%s", path);
}

bool input_open(const struct input_set *set, const struct input *input, struct elf_file **ret,
                struct error *error)
{
    return input->location ? elf_file_open(input->location, ret, error)
                           : elf_file_open_part(input->name, set->scratch, input->offset,
                                                input->size, ret, error);
}

static bool survey_task(void *context, size_t task, unsigned worker, struct error *error)
{
    (void)worker;
    struct input_set *set = context;
    struct input *input = &set->inputs.items[task];
    struct elf_file *file;
    set->events.progress(set->events.context, input->name, "reading headers", task,
                         set->inputs.count);
    if (!input_open(set, input, &file, error))
        return true;
    struct bytes id = elf_gnu_build_id(file);
    input->has_image = elf_has_layout(file) && !elf_is_debug_only(file);
    input->has_dwarf = elf_has_dwarf(file);
    if (id.size && id.size <= BUILD_ID_MAX_SIZE && (input->id = malloc(id.size))) {
        memcpy(input->id, id.data, id.size);
        input->id_size = id.size;
    }
    elf_file_close(file);
    return true;
}

static int compare_keys(const void *left, const void *right)
{
    const struct input_key *a = left, *b = right;
    return a->hash != b->hash ? COMPARE(a->hash, b->hash) : COMPARE(a->input, b->input);
}

static bool add_key(input_keys *keys, struct bytes key, struct input *input)
{
    return vec_push(keys, (struct input_key){hash64(key.data, key.size, 0), input});
}

static bool mark_repeats(struct input_set *set)
{
    input_keys keys = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < set->inputs.count; i++) {
        struct input *input = &set->inputs.items[i];
        if (input->id)
            ok = vec_push(&keys, (struct input_key){
                                     hash64(input->id, input->id_size, input->has_image), input});
    }
    vec_sort(&keys, compare_keys);
    for (size_t i = 1; i < keys.count; i++)
        keys.items[i].input->is_repeat = keys.items[i].hash == keys.items[i - 1].hash;
    free(keys.items);
    return ok;
}

bool input_set_survey(struct input_set *set, unsigned threads)
{
    struct error unused;
    parallel_for(threads, set->inputs.count, survey_task, set, &unused);
    for (size_t i = 0; i < set->inputs.count; i++) {
        struct input *input = &set->inputs.items[i];
        /* A stripped binary is nobody's companion. */
        if (input->has_image && !input->has_dwarf)
            continue;
        if (input->id && !add_key(&set->by_id, (struct bytes){input->id, input->id_size}, input))
            return false;
        for (size_t k = 0; k < input->paths.count; k++)
            if (!add_key(&set->by_file_name, bytes_of_string(basename(input->paths.items[k])),
                         input))
                return false;
    }
    vec_sort(&set->by_id, compare_keys);
    vec_sort(&set->by_file_name, compare_keys);
    return mark_repeats(set);
}

const struct input_key *inputs_with_key(const input_keys *keys, struct bytes key, size_t *ret_count)
{
    uint64_t hash = hash64(key.data, key.size, 0);
    size_t end = vec_count_up_to(keys, hash), first = hash ? vec_count_up_to(keys, hash - 1) : 0;
    *ret_count = key.size ? end - first : 0;
    return *ret_count ? &keys->items[first] : NULL;
}

void input_set_mark_moved(const struct input_set *set, struct bytes id)
{
    size_t count;
    const struct input_key *keys = inputs_with_key(&set->by_id, id, &count);
    for (size_t i = 0; i < count; i++)
        keys[i].input->binary_has_moved = true;
}
