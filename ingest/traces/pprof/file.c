#include "ingest/traces/pprof/file.h"

#include "schema/base/rows_by_id.h"

enum { WIRE_VARINT = 0, WIRE_64_BITS = 1, WIRE_BYTES = 2, WIRE_32_BITS = 5 };

enum {
    FIELD_MEASURE = 1,
    FIELD_SAMPLE,
    FIELD_MAPPING,
    FIELD_LOCATION,
    FIELD_FUNCTION,
    FIELD_TEXT,
    FIELD_DEFAULT_MEASURE = 14,
    FIELD_LAST_LIKELY = 31, /* leaves room for the format to grow */
};

struct field {
    uint64_t number, value;
    struct bytes bytes;
};

/* False if it can be no field of a profile. One that is cut off fails the reader instead. */
static bool read_field(struct reader *reader, struct field *ret)
{
    uint64_t tag = read_varint(reader);
    *ret = (struct field){.number = tag >> 3};
    if (reader->failed)
        return true;
    if (!ret->number || (ret->number <= FIELD_TEXT && (tag & 7) != WIRE_BYTES))
        return false;
    switch (tag & 7) {
    case WIRE_VARINT:
        ret->value = read_varint(reader);
        return true;
    case WIRE_BYTES:
        ret->bytes = read_bytes(reader, read_varint(reader));
        return true;
    case WIRE_64_BITS:
    case WIRE_32_BITS:
        read_bytes(reader, (tag & 7) == WIRE_64_BITS ? 8 : 4);
        return true;
    default:
        return false;
    }
}

bool pprof_file_detect(struct bytes head)
{
    struct reader reader = reader_at(head, 0, false);
    for (int count = 0; count < 4 && reader_left(&reader); count++) {
        struct field field;
        if (!read_field(&reader, &field) || field.number > FIELD_LAST_LIKELY)
            return false;
    }
    return true;
}

static bool not_a_profile(struct error *error)
{
    return fail(error, FAULT_FORMAT,
                "not a recording that can be read, though it begins like protobuf; if it is a "
                "Perfetto trace, export it with 'trace_processor -e FILE.db TRACE'");
}

static uint64_t use_text(struct pprof_file *file, uint64_t index)
{
    file->last_text = MAX(file->last_text, index);
    return index;
}

static bool add_measure(struct pprof_file *file, const Pprof__Measure *measure, struct error *error)
{
    /* Perfetto's own traces are a run of fields with the same number. */
    if (measure->base.n_unknown_fields && !file->texts.count && !file->locations.count)
        return not_a_profile(error);
    if (file->measures.count == PPROF_MAX_MEASURES)
        return fail(error, FAULT_CORRUPT, "more than %d sample types", PPROF_MAX_MEASURES);
    struct pprof_measure row = {use_text(file, measure->name_text),
                                use_text(file, measure->unit_text)};
    return vec_push(&file->measures, row) || fail_nomem(error);
}

static bool add_mapping(struct pprof_file *file, const Pprof__Mapping *mapping, struct error *error)
{
    struct pprof_mapping row = {.id = mapping->id,
                                .start = mapping->start,
                                .end = mapping->end,
                                .offset = mapping->offset,
                                .path_text = use_text(file, mapping->path_text),
                                .build_id_text = use_text(file, mapping->build_id_text),
                                .is_main = !file->mappings.count};
    if (!row.id)
        return fail(error, FAULT_CORRUPT, "a mapping has no id");
    return vec_push(&file->mappings, row) || fail_nomem(error);
}

static bool add_location(struct pprof_file *file, const Pprof__Location *location,
                         struct error *error)
{
    struct pprof_location row = {.id = location->id,
                                 .mapping = location->mapping,
                                 .address = location->address,
                                 .first_frame = file->frames.count,
                                 .frame_count = location->n_frames};
    if (!row.id)
        return fail(error, FAULT_CORRUPT, "a location has no id");
    for (size_t i = 0; i < location->n_frames; i++)
        if (!vec_push(&file->frames, location->frames[i]->function))
            return fail_nomem(error);
    return vec_push(&file->locations, row) || fail_nomem(error);
}

static bool add_function(struct pprof_file *file, const Pprof__Function *function,
                         struct error *error)
{
    uint64_t name = function->name_text ? function->name_text : function->linkage_name_text;
    if (!function->id)
        return fail(error, FAULT_CORRUPT, "a function has no id");
    struct pprof_function row = {function->id, use_text(file, name)};
    return vec_push(&file->functions, row) || fail_nomem(error);
}

static bool add_message(struct pprof_file *file, struct field field, struct error *error)
{
    static const ProtobufCMessageDescriptor *const kinds[] = {
        [FIELD_MEASURE] = &pprof__measure__descriptor,
        [FIELD_MAPPING] = &pprof__mapping__descriptor,
        [FIELD_LOCATION] = &pprof__location__descriptor,
        [FIELD_FUNCTION] = &pprof__function__descriptor,
    };
    void *message =
        protobuf_c_message_unpack(kinds[field.number], NULL, field.bytes.size, field.bytes.data);
    if (!message)
        return fail(error, FAULT_CORRUPT, "a record cannot be decoded");
    bool ok = field.number == FIELD_MEASURE    ? add_measure(file, message, error)
              : field.number == FIELD_MAPPING  ? add_mapping(file, message, error)
              : field.number == FIELD_LOCATION ? add_location(file, message, error)
                                               : add_function(file, message, error);
    protobuf_c_message_free_unpacked(message, NULL);
    return ok;
}

static bool add_field(struct pprof_file *file, struct field field, struct error *error)
{
    if (field.number == FIELD_TEXT) {
        const char *text = field.bytes.size ? arena_copy(&file->arena, field.bytes) : "";
        return (text && vec_push(&file->texts, text)) || fail_nomem(error);
    }
    if (field.number == FIELD_DEFAULT_MEASURE)
        file->default_measure_text = field.value;
    return field.number == FIELD_SAMPLE || field.number > FIELD_TEXT ||
           add_message(file, field, error);
}

bool pprof_file_parse(struct bytes bytes, bool is_cut, struct pprof_file *ret, struct error *error)
{
    struct reader reader = reader_at(bytes, 0, false);
    ret->whole_fields = (struct bytes){bytes.data, 0};
    while (reader_left(&reader)) {
        struct field field;
        bool ok = read_field(&reader, &field) || fail(error, FAULT_CORRUPT, "not a protobuf field");
        if (ok && reader.failed)
            break;
        if (!ok || !add_field(ret, field, error)) {
            if (error->fault == FAULT_CORRUPT && !ret->measures.count)
                return not_a_profile(error);
            if (error->fault == FAULT_CORRUPT)
                error_prefix(error, "at byte %zu", ret->whole_fields.size);
            return false;
        }
        ret->whole_fields.size = bytes.size - reader_left(&reader);
    }
    if (!ret->measures.count || (ret->texts.count && *ret->texts.items[0]))
        return not_a_profile(error);
    /* The texts are written last, so a cut between two fields shows there. */
    ret->is_cut = is_cut || reader.failed || ret->last_text >= ret->texts.count;
    if (!vec_sort_by_id(&ret->mappings) || !vec_sort_by_id(&ret->locations) ||
        !vec_sort_by_id(&ret->functions))
        return fail(error, FAULT_CORRUPT, "two mappings, locations or functions have the same id");
    return true;
}

void pprof_file_clear(struct pprof_file *file)
{
    free(file->measures.items);
    free(file->mappings.items);
    free(file->locations.items);
    free(file->functions.items);
    free(file->frames.items);
    free(file->texts.items);
    arena_clear(&file->arena);
}

const char *pprof_file_text(const struct pprof_file *file, uint64_t index)
{
    return !index ? "" : index < file->texts.count ? file->texts.items[index] : NULL;
}

bool pprof_file_next_sample(const struct pprof_file *file, struct reader *reader,
                            Pprof__Sample **ret, struct error *error)
{
    *ret = NULL;
    while (reader_left(reader)) {
        size_t offset = file->whole_fields.size - reader_left(reader);
        struct field field;
        if (!read_field(reader, &field) || field.number != FIELD_SAMPLE)
            continue;
        Pprof__Sample *sample = pprof__sample__unpack(NULL, field.bytes.size, field.bytes.data);
        if (sample && sample->n_values == file->measures.count) {
            *ret = sample;
            return true;
        }
        error_set(error, FAULT_CORRUPT, "at byte %zu: a sample %s", offset,
                  sample ? "does not have one value for each sample type" : "cannot be decoded");
        pprof__sample__free_unpacked(sample, NULL);
        return false;
    }
    return true;
}
