#include "ingest/traces/perf/jit.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "schema/base/hash.h"

enum { LINE_SIZE = 64 << 10 };

/* Anyone can leave a FIFO or a link to a device in /tmp. */
static FILE *open_map(struct trace *trace, const char *path)
{
    struct stat status;
    if (stat(path, &status))
        return NULL;
    if (!S_ISREG(status.st_mode)) {
        trace_warn(trace, "%s is not a regular file, and is not read", path);
        return NULL;
    }
    int descriptor = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (descriptor < 0) {
        trace_warn(trace, "%s: %s", path, strerror(errno));
        return NULL;
    }
    bool regular = !fstat(descriptor, &status) && S_ISREG(status.st_mode);
    FILE *file = regular ? fdopen(descriptor, "r") : NULL;
    if (file)
        trace_opened(trace, &status);
    else
        close(descriptor);
    return file;
}

static bool take_number(struct bytes *line, uint64_t *ret)
{
    struct bytes digits = {line->data, 0};
    while (digits.size < line->size && !isblank(line->data[digits.size]))
        digits.size++;
    *line = bytes_trim((struct bytes){line->data + digits.size, line->size - digits.size});
    hex_strip_prefix(&digits);
    return hex_parse_u64(digits, ret);
}

/* False at the end of the file. What is beyond LINE_SIZE is passed over. */
static bool read_line(FILE *file, struct buffer *line)
{
    buffer_reset(line);
    int character;
    while ((character = getc_unlocked(file)) != EOF && character != '\n') {
        if (line->size < LINE_SIZE)
            put_u8(line, (uint8_t)character);
    }
    return !line->failed && (character != EOF || line->size);
}

/* False when memory runs out. */
static bool read_map(FILE *file, struct arena *names, struct jit_map *map, size_t *ret_bad_lines)
{
    spans lines = {0};
    struct buffer line = {0};
    bool ok = true;
    while (ok && read_line(file, &line)) {
        struct bytes text = line.size ? bytes_trim(buffer_bytes(&line)) : (struct bytes){0};
        uint64_t start, size;
        if (!text.size)
            continue;
        if (!take_number(&text, &start) || !take_number(&text, &size) || !text.size ||
            size > UINT64_MAX - start) {
            ++*ret_bad_lines;
        } else if (size) {
            const char *name = arena_copy(names, text);
            ok = name &&
                 vec_push(&lines, (struct span){start, start + size, (uint32_t)lines.count}) &&
                 vec_push(&map->names, name);
        }
    }
    ok = ok && !line.failed && (!lines.count || spans_paint(lines.items, lines.count, &map->map));
    free(lines.items);
    free(line.data);
    return ok;
}

/* A map in the directory that the user has named needs no evidence. */
static FILE *find_map(struct trace *trace, const struct jit_process *process, char path[PATH_MAX])
{
    const char *directory = trace_jit_directory(trace);
    if (directory &&
        snprintf(path, PATH_MAX, "%s/perf-%" PRId64 ".map", directory, process->pid) < PATH_MAX &&
        !access(path, F_OK))
        return open_map(trace, path);
    const struct trace_builds *builds = trace_archive(trace);
    if (builds->find_jit_map && builds->find_jit_map(builds->context, process, path))
        return open_map(trace, path);
    snprintf(path, PATH_MAX, "/tmp/perf-%" PRId64 ".map", process->pid);
    if (!access(path, F_OK))
        trace_warn(trace,
                   "nothing shows that %s is of the recorded process, so it is not read; if it "
                   "is, give --jit-dir /tmp",
                   path);
    return NULL;
}

static bool load_map(struct jit_maps *maps, struct trace *trace, const struct jit_process *process,
                     struct jit_map *map)
{
    char path[PATH_MAX];
    FILE *file = find_map(trace, process, path);
    if (!file)
        return true;
    size_t bad_lines = 0;
    bool ok = read_map(file, &maps->names, map, &bad_lines);
    if (ferror(file))
        trace_warn(trace, "%s could not be read to its end", path);
    if (bad_lines)
        trace_warn(trace, "%s: lines that are not 'START SIZE NAME': %zu", path, bad_lines);
    fclose(file);
    return ok;
}

bool jit_name(struct jit_maps *maps, struct trace *trace, const struct jit_process *process,
              uint64_t address, const char **ret, struct error *error)
{
    uint64_t *number =
        word_map_put(&maps->by_process, hash_mix(process->born, (uint64_t)process->pid));
    if (!number)
        return fail_nomem(error);
    if (!*number) {
        if (!vec_push(&maps->list, (struct jit_map){0}) ||
            !load_map(maps, trace, process, &maps->list.items[maps->list.count - 1]))
            return fail_nomem(error);
        *number = maps->list.count;
    }
    const struct jit_map *map = &maps->list.items[*number - 1];
    const struct span *span = spans_find(&map->map, address);
    *ret = span ? map->names.items[span->owner] : NULL;
    return true;
}

void jit_maps_clear(struct jit_maps *maps)
{
    for (size_t i = 0; i < maps->list.count; i++) {
        free(maps->list.items[i].map.items);
        free(maps->list.items[i].names.items);
    }
    free(maps->list.items);
    hash_table_clear(&maps->by_process);
    arena_clear(&maps->names);
}
