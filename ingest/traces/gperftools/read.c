/* The file that gperftools' CPU profiler writes. It is in words of the recorded process:
 *
 *     0, 3, 0, the period in microseconds, 0
 *     hits, depth, that many addresses     for each stack: the sampled one, then return addresses
 *     0, 1, 0
 *
 * and then comes the text of /proc/self/maps, except in the profiles that Go wrote before 1.8. */
#include "ingest/inputs/maps.h"
#include "ingest/traces/formats.h"
#include "schema/base/hash.h"
#include "schema/base/rows_by_id.h"
#include "schema/traces/trace_tables.h"

enum { HEADER_WORDS = 5, MAX_PROFILE_SIZE = 1 << 30 };

struct region {
    struct file_mapping range;
    uint32_t module;
};

struct importer {
    struct trace *trace;
    size_t word;
    int64_t period;        /* nanoseconds */
    const char *main_path; /* while the map is read */
    uint32_t exe;          /* set only if there is no map */
    VEC(struct region) regions;
};

/* Find the size and byte order of the words, and give a reader at the period. */
static bool read_header(struct bytes bytes, struct reader *ret, size_t *ret_word)
{
    for (int form = 0; form < 4; form++) {
        size_t word = *ret_word = form & 1 ? 4 : 8;
        *ret = reader_at(bytes, 0, form & 2);
        uint64_t hits = read_uint(ret, word), depth = read_uint(ret, word);
        if (!hits && depth == 3 && !read_uint(ret, word) && bytes.size >= HEADER_WORDS * word)
            return true;
    }
    return false;
}

static bool detect_gperftools(struct bytes head)
{
    struct reader reader;
    size_t word;
    return read_header(head, &reader, &word);
}

/* False at the end of the stacks. If they are cut off, the reader has then failed. */
static bool next_stack(struct reader *reader, size_t word, uint64_t *ret_hits, struct bytes *ret)
{
    *ret_hits = read_uint(reader, word);
    uint64_t depth = read_uint(reader, word);
    *ret = read_bytes(reader, MIN(depth, MAX_PROFILE_SIZE) * word);
    return !reader->failed && *ret_hits;
}

static bool is_library(const char *path)
{
    const char *name = strrchr(path, '/'), *suffix = strstr(name, ".so");
    return suffix && (!suffix[3] || suffix[3] == '.');
}

static bool add_region(struct importer *importer, char *line, struct error *error)
{
    struct mapping mapping;
    if (!mapping_parse(line, &mapping) || !strchr(mapping.permissions, 'x') || !*mapping.path)
        return true;
    const char *path = mapping.path;
    struct region region = {{mapping.start, mapping.end, mapping.offset, true}, 0};
    /* The map is written last, so a file that has been replaced since it was loaded is marked. */
    struct module_clues clues = {.path = path,
                                 .range = region.range,
                                 .device = mapping.device,
                                 .inode = mapping.deleted ? 0 : mapping.inode};

    /* The map is in address order, and a program lies below its libraries. */
    struct trace *trace = importer->trace;
    if (!importer->main_path && *path == '/' && !is_library(path))
        importer->main_path = path;
    if (importer->main_path && !strcmp(path, importer->main_path) &&
        !trace_exe_module(trace, &region.module, error))
        return false;
    if (!region.module && !trace_module(trace, &clues, &region.module, error))
        return false;
    struct trace_mapping row = {region.module, TRACE_NONE, mapping.start, mapping.end,
                                mapping.offset};
    return trace_mapping(trace, &row, error) &&
           (vec_push(&importer->regions, region) || fail_nomem(error));
}

/* A last line with no end may have lost part of its path, and is left out. */
static bool read_map(struct importer *importer, struct bytes map, struct error *error)
{
    char *text = strndup((const char *)map.data, map.size);
    bool ok = text || fail_nomem(error);
    for (char *line = text, *end; ok && (end = strchr(line, '\n')); line = end + 1) {
        *end = '\0';
        ok = add_region(importer, line, error);
    }
    free(text);
    importer->main_path = NULL;
    vec_sort(&importer->regions, compare_ids);
    return ok &&
           (importer->regions.count || trace_exe_module(importer->trace, &importer->exe, error));
}

static struct trace_position position_of(const struct importer *importer, uint64_t address)
{
    size_t below = vec_count_up_to(&importer->regions, address);
    const struct region *region = below ? &importer->regions.items[below - 1] : NULL;
    if (region && address < region->range.end)
        return (struct trace_position){region->module, POSITION_FILE_OFFSET,
                                       address - region->range.start + region->range.offset,
                                       .range = region->range};
    return (struct trace_position){importer->exe, importer->exe ? POSITION_ADDRESS : POSITION_RAW,
                                   .value = address};
}

static bool store_stacks(struct importer *importer, struct reader reader, struct error *error)
{
    struct trace *trace = importer->trace;
    struct trace_sample sample = {.timestamp = TRACE_NONE, .cpu = TRACE_NONE};
    if (!trace_event(trace, "cpu", UNIT_TIME, &sample.event, error))
        return false;
    uint64_t hits;
    for (struct bytes stack; next_stack(&reader, importer->word, &hits, &stack);) {
        if (hits > INT64_MAX || __builtin_mul_overflow(hits, importer->period, &sample.weight))
            return fail(error, FAULT_CORRUPT, "a sample's time does not fit in 64 bits");
        sample.hits = (int64_t)hits;
        sample.stack = 0;
        for (size_t i = stack.size / importer->word; i--;) {
            struct reader at = reader_at(stack, i * importer->word, reader.big_endian);
            uint64_t address = read_uint(&at, importer->word);
            uint32_t location;
            if (!trace_location(trace, position_of(importer, address - (i && address)), &location,
                                error) ||
                !trace_stack(trace, sample.stack, location, &sample.stack, error))
                return false;
        }
        if (!trace_sample(trace, &sample, error))
            return false;
    }
    return true;
}

static bool read_gperftools(struct stream *stream, struct trace *trace, struct error *error)
{
    struct importer importer = {.trace = trace};
    struct bytes bytes, stack;
    struct reader stacks;
    if (!stream_peek(stream, MAX_PROFILE_SIZE, &bytes, error))
        return false;
    if (bytes.size >= MAX_PROFILE_SIZE)
        return fail(error, FAULT_INVALID, "a gperftools profile must be under 1 GiB");
    if (!read_header(bytes, &stacks, &importer.word))
        return fail(error, FAULT_FORMAT, "not a gperftools profile");
    if (__builtin_mul_overflow(read_uint(&stacks, importer.word), 1000, &importer.period))
        return fail(error, FAULT_CORRUPT, "the sampling period does not fit in 64 bits");
    read_uint(&stacks, importer.word);

    trace_recorder(trace)->token = hash64(bytes.data, bytes.size, 0);
    struct reader rest = stacks;
    for (uint64_t hits; next_stack(&rest, importer.word, &hits, &stack);)
        continue;
    if (!rest.failed && stack.size != importer.word)
        return fail(error, FAULT_CORRUPT, "a stack before byte %zu has no samples",
                    bytes.size - reader_left(&rest));
    bool has_trailer = !rest.failed;
    struct bytes map = read_bytes(&rest, reader_left(&rest));
    bool ok = read_map(&importer, map, error) && store_stacks(&importer, stacks, error);
    if (ok &&
        (!has_trailer || (map.size && map.data[map.size - 1] != '\n') || stream_was_cut(stream)))
        trace_cut_short(trace, bytes.size);
    free(importer.regions.items);
    return ok;
}

const struct trace_format gperftools_format = {"gperftools", detect_gperftools, read_gperftools};
