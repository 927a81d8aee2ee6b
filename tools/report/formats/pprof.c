/* A symbolized pprof profile. Protobuf messages that follow each other merge, so it is packed a few
 * fields at a time. */
#include <isa-l/igzip_lib.h>
#include <pprof.pb-c.h>

#include "schema/base/intern.h"
#include "tools/report/report.h"

struct writer {
    const struct profile *profile;
    struct buffer packed; /* also fails when anything else runs out of memory */
    struct intern texts, functions;
    uint32_t *frame_functions; /* by frame: the id of its function, or 0 */
    VEC(Pprof__Frame) frames;  /* of one location */
    VEC(Pprof__Frame *) frame_pointers;
    VEC(Pprof__Label) labels; /* of one sample */
    VEC(Pprof__Label *) label_pointers;
};

static void put_part(struct writer *writer, const Pprof__Profile *part)
{
    struct buffer *packed = &writer->packed;
    if (buffer_reserve(packed, pprof__profile__get_packed_size(part)))
        packed->size += pprof__profile__pack(part, packed->data + packed->size);
}

/* Put a profile that has nothing but one message in one of its lists. */
#define PUT_ONE(writer, list, message)                                                             \
    do {                                                                                           \
        __typeof__(message) one = (message);                                                       \
        Pprof__Profile part = PPROF__PROFILE__INIT;                                                \
        part.n_##list = 1;                                                                         \
        part.list = &one;                                                                          \
        put_part(writer, &part);                                                                   \
    } while (0)

static uint64_t text_number(struct writer *writer, const char *text)
{
    if (!text || !*text)
        return 0;
    bool is_new;
    uint32_t number = intern_add(&writer->texts, bytes_of_string(text), &is_new);
    writer->packed.failed |= !number;
    return number;
}

static void put_measure(struct writer *writer, const char *name, const char *unit)
{
    Pprof__Measure measure = PPROF__MEASURE__INIT;
    measure.name_text = text_number(writer, name);
    measure.unit_text = text_number(writer, strcmp(unit, "events") ? unit : "count");
    PUT_ONE(writer, measures, &measure);
}

/* Fill in the writer's labels from a set, which may be 0. False when memory runs out. */
static bool list_labels(struct writer *writer, uint32_t set)
{
    const struct profile *profile = writer->profile;
    writer->labels.count = writer->label_pointers.count = 0;
    for (size_t i = set > 1 ? profile->label_ends.items[set - 2] : 0;
         set && i < profile->label_ends.items[set - 1]; i++) {
        const struct profile_label *known = &profile->labels.items[i];
        Pprof__Label label = PPROF__LABEL__INIT;
        label.key_text = text_number(writer, known->key);
        label.value_text = text_number(writer, known->text);
        label.number = known->number;
        label.unit_text = text_number(writer, known->unit);
        if (!vec_push(&writer->labels, label))
            return false;
    }
    for (size_t i = 0; i < writer->labels.count; i++)
        if (!vec_push(&writer->label_pointers, &writer->labels.items[i]))
            return false;
    return true;
}

static void put_samples(struct writer *writer, bool with_weights)
{
    const struct profile_stack *stacks = writer->profile->stacks.items;
    VEC(uint64_t) locations = {0};
    for (uint32_t i = 0; i < writer->profile->stacks.count && !writer->packed.failed; i++) {
        int64_t values[] = {stacks[i].hits, stacks[i].weight};
        if (!values[0] && !values[1])
            continue;
        locations.count = 0;
        for (uint32_t at = i; at != NO_CALLER; at = stacks[at].caller)
            if (!vec_push(&locations, (uint64_t)stacks[at].location + 1))
                writer->packed.failed = true;
        Pprof__Sample sample = PPROF__SAMPLE__INIT;
        sample.n_locations = locations.count;
        sample.locations = locations.items;
        sample.n_values = with_weights ? 2 : 1;
        sample.values = values;
        writer->packed.failed |= !list_labels(writer, stacks[i].labels);
        sample.n_labels = writer->label_pointers.count;
        sample.labels = writer->label_pointers.items;
        PUT_ONE(writer, samples, &sample);
    }
    free(locations.items);
}

/* A mapping of the whole address space tells pprof that the addresses are the file's own. */
static void put_mapping(struct writer *writer, size_t number)
{
    const struct profile_module *module = &writer->profile->modules.items[number];
    Pprof__Mapping mapping = PPROF__MAPPING__INIT;
    mapping.id = number + 1;
    mapping.end = UINT64_MAX;
    mapping.path_text = text_number(writer, module->path);
    mapping.build_id_text = text_number(writer, module->build_id);
    mapping.knows_functions = mapping.knows_files = true;
    mapping.knows_lines = mapping.knows_inlining = true;
    PUT_ONE(writer, mappings, &mapping);
}

/* pprof takes the first mapping for the program's. */
static void put_mappings(struct writer *writer)
{
    const struct profile *profile = writer->profile;
    size_t program = 0;
    for (size_t i = 1; i < profile->modules.count && !program; i++)
        if (*profile->modules.items[i].name != '[' &&
            !strstr(profile->modules.items[i].name, ".so"))
            program = i;
    put_mapping(writer, program);
    for (size_t i = 0; i < profile->modules.count; i++)
        if (i != program)
            put_mapping(writer, i);
}

/* pprof keeps the file with the function, so a function whose lines lie in several files is several
 * there. Gives the id for a frame, and puts the function the first time. */
static uint64_t function_id(struct writer *writer, uint32_t frame_number)
{
    const struct profile_frame *frame = &writer->profile->frames.items[frame_number];
    const uint64_t key[] = {frame->function, (uintptr_t)frame->file};
    bool is_new;
    uint32_t id = intern_words(&writer->functions, key, COUNT_OF(key), NULL, &is_new);
    writer->packed.failed |= !id;
    if (!id || !is_new)
        return id;

    const struct profile_function *known = &writer->profile->functions.items[frame->function];
    Pprof__Function function = PPROF__FUNCTION__INIT;
    function.id = id;
    function.name_text = text_number(writer, known->name);
    /* Where the two are equal, pprof cuts what looks like parameters out of the name. */
    if (known->linkage_name && strcmp(known->linkage_name, known->name) != 0)
        function.linkage_name_text = text_number(writer, known->linkage_name);
    function.file_text = text_number(writer, frame->file);
    function.decl_line = frame->file == known->file ? known->decl_line : 0;
    PUT_ONE(writer, functions, &function);
    return function.id;
}

/* Fill in the writer's frames, innermost first. False when memory runs out. */
static bool list_frames(struct writer *writer, uint32_t number)
{
    writer->frames.count = writer->frame_pointers.count = 0;
    while (number != NO_FRAME) {
        const struct profile_frame *known = &writer->profile->frames.items[number];
        uint32_t *function = &writer->frame_functions[number];
        *function = *function ?: (uint32_t)function_id(writer, number);
        Pprof__Frame frame = PPROF__FRAME__INIT;
        frame.function = *function;
        frame.line = known->line;
        frame.column = known->column;
        if (!vec_push(&writer->frames, frame))
            return false;
        number = known->outer;
    }
    for (size_t i = 0; i < writer->frames.count; i++)
        if (!vec_push(&writer->frame_pointers, &writer->frames.items[i]))
            return false;
    return true;
}

static void put_location(struct writer *writer, size_t number)
{
    const struct profile *profile = writer->profile;
    const struct profile_location *known = &profile->locations.items[number];
    const struct profile_frame *first = &profile->frames.items[known->frame];
    writer->packed.failed |= !list_frames(writer, known->frame);
    Pprof__Location location = PPROF__LOCATION__INIT;
    location.id = number + 1;
    location.mapping = (uint64_t)known->module + 1;
    /* Any other address may be a process's or a file offset, and would mislead a symbolizer. */
    if (profile->functions.items[first->function].linkage_name || first->line)
        location.address = known->address;
    location.n_frames = writer->frame_pointers.count;
    location.frames = writer->frame_pointers.items;
    PUT_ONE(writer, locations, &location);
}

static void put_texts(struct writer *writer)
{
    for (uint32_t i = 0; i <= writer->texts.ends.count; i++) {
        struct bytes text = i ? intern_key(&writer->texts, i) : bytes_of_string("");
        PUT_ONE(writer, texts, ((ProtobufCBinaryData){text.size, (uint8_t *)text.data}));
    }
}

static bool put_gzip(struct buffer *out, struct bytes bytes)
{
    enum { STEP = 64 << 10 };
    struct {
        struct isal_zstream stream;
        uint8_t tables[ISAL_DEF_LVL2_DEFAULT];
    } *deflater = malloc(sizeof(*deflater));
    if (!deflater)
        return false;
    struct isal_zstream *stream = &deflater->stream;
    isal_deflate_init(stream);
    stream->gzip_flag = IGZIP_GZIP;
    stream->level = 2;
    stream->level_buf = deflater->tables;
    stream->level_buf_size = sizeof(deflater->tables);
    stream->next_in = (uint8_t *)bytes.data;
    bool ok = true;
    while (ok && stream->internal_state.state != ZSTATE_END && (ok = buffer_reserve(out, STEP))) {
        size_t left = bytes.size - (size_t)(stream->next_in - bytes.data);
        stream->avail_in = (uint32_t)MIN(left, INT32_MAX);
        stream->end_of_stream = left == stream->avail_in;
        stream->next_out = out->data + out->size;
        stream->avail_out = STEP;
        ok = isal_deflate(stream) == COMP_OK;
        out->size += STEP - stream->avail_out;
    }
    free(deflater);
    return ok;
}

bool write_pprof(struct report *report, struct error *error)
{
    struct writer writer = {&report->profile, .frame_functions = array_create(
                                                  report->profile.frames.count, sizeof(uint32_t))};
    if (!writer.frame_functions)
        return fail_nomem(error);
    const char *event = report->event && *report->event ? report->event : "samples";
    if (report->unit)
        put_measure(&writer, report->has_ranges || !strcmp(event, "samples") ? "hits" : "samples",
                    "count");
    put_measure(&writer, event, report->unit ? report->unit : "count");
    put_samples(&writer, report->unit);
    put_mappings(&writer);
    for (size_t i = 0; i < report->profile.locations.count; i++)
        put_location(&writer, i);
    put_texts(&writer);

    bool ok = !writer.packed.failed && put_gzip(&report->out, buffer_bytes(&writer.packed));
    free(writer.packed.data);
    free(writer.frame_functions);
    free(writer.frames.items);
    free(writer.frame_pointers.items);
    free(writer.labels.items);
    free(writer.label_pointers.items);
    intern_clear(&writer.texts);
    intern_clear(&writer.functions);
    return ok || fail_nomem(error);
}
