#include "ingest/traces/perf/jit.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ingest/inputs/text_decoder.h"
#include "schema/base/hash.h"
#include "schema/base/words.h"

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

struct map_reader {
    struct arena *names;
    struct jit_map *map;
    spans lines;
    size_t bad_lines;
    struct text_decoder decoder;
    struct buffer text; /* a line that has not ended yet */
};

/* What is beyond LINE_SIZE is passed over. False when memory runs out. */
static bool add_line(struct map_reader *reader, struct bytes text)
{
    text = bytes_trim(text_before(text, MIN(text.size, LINE_SIZE)));
    if (!text.size)
        return true;
    uint64_t start, size;
    if (!take_number(&text, &start) || !take_number(&text, &size) || !text.size ||
        size > UINT64_MAX - start) {
        reader->bad_lines++;
        return true;
    }
    if (!size)
        return true;
    const char *name = arena_copy(reader->names, text);
    if (!name || !vec_push(&reader->map->names, name))
        return false;
    struct span span = {start, start + size, (uint32_t)reader->lines.count};
    return vec_push(&reader->lines, span);
}

static bool read_map(struct map_reader *reader, FILE *file, struct error *error)
{
    for (bool is_last = false; !is_last;) {
        uint8_t more[BUFSIZ];
        size_t size = fread(more, 1, sizeof(more), file);
        is_last = size < sizeof(more);
        if (!text_decode(&reader->decoder, (struct bytes){more, size}, is_last, &reader->text,
                         error))
            return false;
        struct bytes text = buffer_bytes(&reader->text), line;
        while (take_line(&text, is_last, &line))
            if (!add_line(reader, line))
                return fail_nomem(error);
        /* Of a long line, the last byte may be its end. */
        buffer_keep(&reader->text, text);
        if (text.size > LINE_SIZE) {
            reader->text.data[LINE_SIZE] = reader->text.data[text.size - 1];
            reader->text.size = LINE_SIZE + 1;
        }
    }
    const spans *lines = &reader->lines;
    if (lines->count && !spans_paint(lines->items, lines->count, &reader->map->map))
        return fail_nomem(error);
    return true;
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
                     struct jit_map *map, struct error *error)
{
    char path[PATH_MAX];
    FILE *file = find_map(trace, process, path);
    if (!file)
        return true;
    struct map_reader reader = {&maps->names, .map = map};
    bool ok = read_map(&reader, file, error);
    if (ferror(file))
        trace_warn(trace, "%s could not be read to its end", path);
    if (reader.bad_lines)
        trace_warn(trace, "%s: lines that are not 'START SIZE NAME': %zu", path, reader.bad_lines);
    fclose(file);
    free(reader.lines.items);
    free(reader.text.data);
    text_decoder_clear(&reader.decoder);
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
        if (!vec_push(&maps->list, (struct jit_map){0}))
            return fail_nomem(error);
        if (!load_map(maps, trace, process, &maps->list.items[maps->list.count - 1], error))
            return false;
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
