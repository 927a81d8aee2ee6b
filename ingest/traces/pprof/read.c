/* pprof profiles. Their writers have already moved return addresses into the calls: pprof does so
 * when it converts gperftools' files, and Go's runtime when it looks up its frames. */
#include <inttypes.h>
#include <stdio.h>

#include "ingest/traces/formats.h"
#include "ingest/traces/pprof/labels.h"
#include "schema/base/hash.h"
#include "schema/base/rows_by_id.h"
#include "schema/traces/trace_tables.h"

enum { MAX_PROFILE_SIZE = 1 << 30, NO_MEASURE = -1 };

/* One measure, or a count and the amount that goes with it. */
struct event {
    int hits, weight; /* which measures they are */
    int64_t scale;
    uint32_t number;
};

struct importer {
    struct trace *trace;
    struct pprof_file file;
    struct event events[PPROF_MAX_MEASURES];
    size_t event_count;
    VEC(uint32_t) stored; /* the trace's locations for each of the file's, outermost first */
    uint64_t negative_values;
    uint64_t frames_left; /* inlined frames multiply: a small file must not make endless work */
};

static const char *text_or_empty(const struct importer *importer, uint64_t index)
{
    const char *text = pprof_file_text(&importer->file, index);
    return text ? text : "";
}

static const char *measure_name(const struct importer *importer, int measure)
{
    return text_or_empty(importer, importer->file.measures.items[measure].name_text);
}

static const char *measure_unit(const struct importer *importer, int measure)
{
    return text_or_empty(importer, importer->file.measures.items[measure].unit_text);
}

static bool is_count(const struct importer *importer, int measure)
{
    const char *unit = measure_unit(importer, measure);
    return !*unit || !strcmp(unit, "count");
}

/* Whether a measure counts the samples or objects whose amount the next one gives. */
static bool counts_next(const struct importer *importer, int measure)
{
    if ((size_t)measure + 1 == importer->file.measures.count || !is_count(importer, measure))
        return false;
    const char *name = measure_name(importer, measure), *suffix = strrchr(name, '_');
    return !is_count(importer, measure + 1) || !strcmp(name, "samples") || !strcmp(name, "hits") ||
           (suffix && !strcmp(suffix, "_sample"));
}

static bool store_event(struct importer *importer, struct event *event, struct error *error)
{
    static const struct {
        const char *name;
        int64_t nanoseconds;
    } times[] = {{"microseconds", 1000}, {"milliseconds", 1000000}, {"seconds", 1000000000}};

    int last = MAX(event->hits, event->weight);
    const char *name = measure_name(importer, last), *unit = NULL;
    char made_up[32];
    snprintf(made_up, sizeof(made_up), "value%d", last + 1);
    if (event->weight != NO_MEASURE)
        unit = is_count(importer, last) ? "events" : measure_unit(importer, last);
    for (size_t i = 0; unit && i < COUNT_OF(times); i++) {
        if (!strcmp(unit, times[i].name)) {
            unit = UNIT_TIME;
            event->scale = times[i].nanoseconds;
        }
    }
    return trace_event(importer->trace, *name ? name : made_up, unit, &event->number, error);
}

/* The one that pprof would show comes first: the one it is told to, or else the last. */
static bool store_events(struct importer *importer, struct error *error)
{
    const char *wanted = text_or_empty(importer, importer->file.default_measure_text);
    struct event *first = NULL;
    for (int i = 0; (size_t)i < importer->file.measures.count; i++) {
        struct event *event = &importer->events[importer->event_count++];
        *event = is_count(importer, i) ? (struct event){i, NO_MEASURE, 1, 0}
                                       : (struct event){NO_MEASURE, i, 1, 0};
        int from = i;
        if (counts_next(importer, i))
            event->weight = ++i;
        if (*wanted && (!strcmp(wanted, measure_name(importer, from)) ||
                        !strcmp(wanted, measure_name(importer, i))))
            first = event;
    }
    /* With the names cut off, the first measure is the likeliest to be a count. */
    const struct pprof_file *file = &importer->file;
    bool has_names =
        pprof_file_text(file, file->measures.items[file->measures.count - 1].unit_text);
    if (!first)
        first = &importer->events[has_names ? importer->event_count - 1 : 0];
    if (!store_event(importer, first, error))
        return false;
    for (size_t i = 0; i < importer->event_count; i++)
        if (&importer->events[i] != first && !store_event(importer, &importer->events[i], error))
            return false;
    return true;
}

/* By pprof's convention, such a mapping's addresses are the file's own. */
static bool spans_everything(const struct pprof_mapping *mapping)
{
    return !mapping->start && !mapping->offset && (!mapping->end || mapping->end == UINT64_MAX);
}

static struct file_mapping range_of(const struct pprof_mapping *mapping)
{
    return (struct file_mapping){mapping->start, mapping->end, mapping->offset, false};
}

static bool store_mapping(struct importer *importer, struct pprof_mapping *mapping,
                          struct error *error)
{
    struct trace *trace = importer->trace;
    const char *path = text_or_empty(importer, mapping->path_text);
    const char *id_text = pprof_file_text(&importer->file, mapping->build_id_text);
    struct build_id id;
    if (!id_text || !build_id_parse(bytes_of_string(id_text), &id))
        id.size = 0;
    if (mapping->is_main && !id.size && *path != '[' &&
        !trace_exe_module(trace, &mapping->module, error))
        return false;
    struct module_clues clues = {.path = *path ? path : id_text, .id = id};
    if (!spans_everything(mapping))
        clues.range = range_of(mapping);
    mapping->is_kernel = kernel_mapping_parse(path, &clues.range, &mapping->place);
    if (mapping->is_kernel)
        kernel_clues(mapping->place, &clues);
    /* A path is not enough where the id that went with it has been cut off. */
    if (!mapping->module && id_text && (*path || id.size) &&
        !trace_module(trace, &clues, &mapping->module, error))
        return false;
    if (!mapping->module || spans_everything(mapping))
        return true;
    struct trace_mapping row = {mapping->module, TRACE_NONE, mapping->start, mapping->end,
                                mapping->is_kernel ? 0 : mapping->offset};
    return trace_mapping(trace, &row, error);
}

/* What a file that was cut short refers to may be gone. In a whole one that is damage. */
static bool allow_missing(const struct importer *importer, const char *kind, uint64_t id,
                          struct error *error)
{
    return importer->file.is_cut ||
           fail(error, FAULT_CORRUPT, "%s %" PRIu64 " is used but not defined", kind, id);
}

/* NULL for none, and for what `symlite report` calls code without a name. */
static const char *function_name(const struct importer *importer,
                                 const struct pprof_function *function)
{
    const char *name = function ? text_or_empty(importer, function->name_text) : "";
    return *name && strncmp(name, "[unknown]", strlen("[unknown]")) != 0 ? name : NULL;
}

static bool find_position(struct importer *importer, const struct pprof_location *location,
                          struct trace_position *ret, struct error *error)
{
    uint64_t address = location->address;
    *ret = (struct trace_position){.kind = POSITION_RAW, .value = address};
    struct pprof_mapping *mapping = vec_find_by_id(&importer->file.mappings, location->mapping);
    if (!mapping) {
        if (location->mapping && !allow_missing(importer, "mapping", location->mapping, error))
            return false;
        if (!importer->file.mappings.count && address &&
            !trace_exe_module(importer->trace, &ret->module, error))
            return false;
        ret->kind = ret->module ? POSITION_ADDRESS : POSITION_RAW;
        return true;
    }
    ret->module = mapping->module;
    if (!mapping->module || !address)
        return true;
    if (spans_everything(mapping)) {
        ret->kind = POSITION_ADDRESS;
        return true;
    }
    if (address < mapping->start || address >= mapping->end)
        return true;
    if (mapping->is_kernel)
        return kernel_position(importer->trace, mapping->place, &mapping->anchor, ret, error);
    ret->kind = POSITION_FILE_OFFSET;
    ret->value = address - mapping->start + mapping->offset;
    ret->range = range_of(mapping);
    return true;
}

/* A profile that has been symbolized shows by its names which build it is of. */
static bool offer_names(struct importer *importer, struct error *error)
{
    const struct pprof_file *file = &importer->file;
    for (size_t i = 0; i < file->locations.count; i++) {
        const struct pprof_location *location = &file->locations.items[i];
        if (!location->frame_count || !vec_find_by_id(&file->mappings, location->mapping))
            continue;
        uint64_t outermost = file->frames.items[location->first_frame + location->frame_count - 1];
        const struct pprof_function *function = vec_find_by_id(&file->functions, outermost);
        struct trace_position position;
        if (!find_position(importer, location, &position, error))
            return false;
        const char *name = function_name(importer, function);
        if (name && position.kind == POSITION_FILE_OFFSET &&
            !trace_module_name(importer->trace, position.module,
                               (struct named_offset){position.value, name}, error))
            return false;
    }
    return true;
}

static bool store_frame(struct importer *importer, struct trace_position position,
                        uint64_t function_id, struct error *error)
{
    const struct pprof_function *function = vec_find_by_id(&importer->file.functions, function_id);
    if (!function && function_id && !allow_missing(importer, "function", function_id, error))
        return false;
    position.name = function_name(importer, function) ?: position.name;
    uint32_t number;
    return trace_location(importer->trace, position, &number, error) &&
           (vec_push(&importer->stored, number) || fail_nomem(error));
}

/* A stored location has one name. So where the archive cannot give the inlined frames, each of the
 * file's becomes a location, which must never be symbolized into all of them again. */
static bool store_location(struct importer *importer, struct pprof_location *location,
                           struct error *error)
{
    struct trace_position position;
    const struct build_id *build = NULL;
    if (!find_position(importer, location, &position, error) ||
        (position.kind != POSITION_RAW &&
         !trace_module_build(importer->trace, position.module, &build, error)))
        return false;
    size_t count = build || !location->frame_count ? 1 : location->frame_count;
    if (count > 1) {
        position.kind = POSITION_RAW;
        position.value = location->address;
    }
    location->first_stored = importer->stored.count;
    location->stored_count = count;
    while (count--) {
        uint64_t function =
            location->frame_count ? importer->file.frames.items[location->first_frame + count] : 0;
        if (!store_frame(importer, position, function, error))
            return false;
    }
    return true;
}

static bool push_location(struct importer *importer, uint64_t id, uint32_t *stack,
                          struct error *error)
{
    struct trace *trace = importer->trace;
    struct pprof_location *location = vec_find_by_id(&importer->file.locations, id);
    if (!location) {
        uint32_t unknown;
        return allow_missing(importer, "location", id, error) &&
               trace_location(trace, (struct trace_position){.kind = POSITION_RAW}, &unknown,
                              error) &&
               trace_stack(trace, *stack, unknown, stack, error);
    }
    if (!location->stored_count && !store_location(importer, location, error))
        return false;
    if (location->stored_count > importer->frames_left)
        return fail(error, FAULT_CORRUPT, "its stacks have far more frames than it has bytes");
    importer->frames_left -= location->stored_count;
    for (size_t i = 0; i < location->stored_count; i++)
        if (!trace_stack(trace, *stack, importer->stored.items[location->first_stored + i], stack,
                         error))
            return false;
    return true;
}

static bool store_labels(struct importer *importer, const Pprof__Sample *sample,
                         struct error *error)
{
    if (sample->n_labels > importer->frames_left)
        return fail(error, FAULT_CORRUPT, "its samples have far more labels than it has bytes");
    importer->frames_left -= sample->n_labels;
    return pprof_labels_store(&importer->file, sample, importer->trace, error);
}

static bool store_sample(struct importer *importer, const Pprof__Sample *sample,
                         struct error *error)
{
    struct trace_sample row = {.timestamp = TRACE_NONE, .cpu = TRACE_NONE};
    if (!pprof_labels_describe(&importer->file, sample, importer->trace, &row, error))
        return false;
    for (size_t i = sample->n_locations; i--;)
        if (!push_location(importer, sample->locations[i], &row.stack, error))
            return false;
    for (size_t i = 0; i < importer->event_count; i++) {
        const struct event *event = &importer->events[i];
        int64_t amount = event->weight == NO_MEASURE ? 0 : sample->values[event->weight];
        row.event = event->number;
        row.hits = event->hits == NO_MEASURE ? amount != 0 : sample->values[event->hits];
        if (row.hits < 0 || amount < 0)
            importer->negative_values++;
        else if (__builtin_mul_overflow(amount, event->scale, &row.weight))
            return fail(error, FAULT_CORRUPT, "a sample's time does not fit in 64 bits");
        else if ((row.hits || amount) && !(trace_sample(importer->trace, &row, error) &&
                                           store_labels(importer, sample, error)))
            return false;
    }
    return true;
}

static bool store_profile(struct importer *importer, struct error *error)
{
    struct pprof_file *file = &importer->file;
    if (!store_events(importer, error))
        return false;
    for (size_t i = 0; i < file->mappings.count; i++)
        if (!store_mapping(importer, &file->mappings.items[i], error))
            return false;
    if (!offer_names(importer, error))
        return false;
    struct reader reader = reader_at(file->whole_fields, 0, false);
    for (;;) {
        Pprof__Sample *sample;
        if (!pprof_file_next_sample(file, &reader, &sample, error))
            return false;
        if (!sample)
            return true;
        bool ok = store_sample(importer, sample, error);
        pprof__sample__free_unpacked(sample, NULL);
        if (!ok)
            return false;
    }
}

static bool read_pprof(struct stream *stream, struct trace *trace, struct error *error)
{
    struct bytes bytes;
    if (!stream_peek(stream, MAX_PROFILE_SIZE, &bytes, error))
        return false;
    if (bytes.size >= MAX_PROFILE_SIZE)
        return fail(error, FAULT_INVALID, "a pprof profile must be under 1 GiB when unpacked");

    trace_recorder(trace)->token = hash64(bytes.data, bytes.size, 0);
    struct importer importer = {.trace = trace, .frames_left = 16 * (uint64_t)bytes.size + 65536};
    bool ok = pprof_file_parse(bytes, stream_was_cut(stream), &importer.file, error) &&
              store_profile(&importer, error);
    if (ok && importer.negative_values)
        trace_warn(trace, "left out %" PRIu64 " negative values, as a difference of profiles has",
                   importer.negative_values);
    if (ok && importer.file.is_cut)
        trace_cut_short(trace, bytes.size);
    pprof_file_clear(&importer.file);
    free(importer.stored.items);
    return ok;
}

const struct trace_format pprof_format = {"pprof", pprof_file_detect, read_pprof};
