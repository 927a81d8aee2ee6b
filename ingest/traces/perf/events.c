#include "ingest/traces/perf/events.h"

#include <inttypes.h>
#include <stdio.h>

#include "schema/base/hash.h"
#include "schema/traces/trace_tables.h"

enum { FLAG_INHERIT = 1, FLAG_EXCLUDE_USER = 4, FLAG_EXCLUDE_KERNEL = 5 };
enum { FLAG_FREQUENCY = 10, FLAG_SAMPLE_ID_ALL = 18, FLAG_USE_CLOCK_ID = 25 };
enum { UPDATE_NAME = 2, NAME_SIZE = 512 };

/* They are bit fields, which a big-endian compiler fills from the top. */
static bool has_flag(uint64_t flags, unsigned flag, bool big_endian)
{
    return flags >> (big_endian ? 63 - flag : flag) & 1;
}

/* The fields that an older version lacks read as zeros. */
static struct perf_event parse_attr(struct reader attr)
{
    struct perf_event event = {.type = read_u32(&attr)};
    read_u32(&attr); /* size */
    event.config = read_u64(&attr);
    uint64_t period = read_u64(&attr);
    event.sample_type = read_u64(&attr);
    event.read_format = read_u64(&attr);
    uint64_t flags = read_u64(&attr);
    read_bytes(&attr, 24); /* wakeup_events, bp_type, config1, config2 */
    event.branch_sample_type = read_u64(&attr);
    event.user_register_mask = read_u64(&attr);
    read_u32(&attr); /* sample_stack_user */
    int clock = (int)read_u32(&attr);

    event.clock = has_flag(flags, FLAG_USE_CLOCK_ID, attr.big_endian) ? clock : CLOCK_OF_PERF;
    event.period = has_flag(flags, FLAG_FREQUENCY, attr.big_endian) ? 0 : period;
    event.inherit = has_flag(flags, FLAG_INHERIT, attr.big_endian);
    event.exclude_user = has_flag(flags, FLAG_EXCLUDE_USER, attr.big_endian);
    event.exclude_kernel = has_flag(flags, FLAG_EXCLUDE_KERNEL, attr.big_endian);
    event.sample_id_all = has_flag(flags, FLAG_SAMPLE_ID_ALL, attr.big_endian);
    return event;
}

bool perf_events_add(struct perf_events *events, struct reader attr, struct reader ids,
                     struct error *error)
{
    if (reader_left(&attr) < PERF_ATTR_SIZE_VER0)
        return fail(error, FAULT_CORRUPT, "the description of event %zu is damaged",
                    events->list.count + 1);
    if (!vec_push(&events->list, parse_attr(attr)))
        return fail_nomem(error);
    while (reader_left(&ids) >= sizeof(uint64_t)) {
        uint64_t *slot = word_map_put(&events->by_id, read_u64(&ids));
        if (!slot)
            return fail_nomem(error);
        *slot = events->list.count;
    }
    return true;
}

static bool set_name(struct perf_events *events, struct perf_event *event, const char *name,
                     struct error *error)
{
    if (!event || !*name)
        return true;
    event->name = arena_copy(&events->names, bytes_of_string(name));
    return event->name || fail_nomem(error);
}

bool perf_events_describe(struct perf_events *events, struct reader feature, struct error *error)
{
    uint32_t count = read_u32(&feature), attr_size = read_u32(&feature);
    for (uint32_t i = 0; i < count && !feature.failed; i++) {
        read_bytes(&feature, attr_size);
        uint32_t id_count = read_u32(&feature);
        struct reader name = read_array(&feature, read_u32(&feature), 1);
        struct reader ids = read_array(&feature, id_count, sizeof(uint64_t));
        struct perf_event *event = i < events->list.count ? &events->list.items[i] : NULL;
        if (id_count)
            event = perf_event_with_id(events, read_u64(&ids));
        if (!set_name(events, event, read_string(&name), error))
            return false;
    }
    return !feature.failed || fail(error, FAULT_CORRUPT, "the list of event names is damaged");
}

bool perf_events_update(struct perf_events *events, struct perf_record *record, struct error *error)
{
    uint64_t kind = read_u64(&record->body), id = read_u64(&record->body);
    return kind != UPDATE_NAME ||
           set_name(events, perf_event_with_id(events, id), read_string(&record->body), error);
}

struct perf_event *perf_event_with_id(const struct perf_events *events, uint64_t id)
{
    uint64_t number = word_map_get(&events->by_id, id);
    return number ? &events->list.items[number - 1] : NULL;
}

static uint64_t size_of_fields(uint64_t sample_type, uint64_t fields)
{
    return sizeof(uint64_t) * (uint64_t)__builtin_popcountll(sample_type & fields);
}

/* perf sees to it that all events have the id in one place. The records that it makes up have 0. */
static uint64_t id_of(uint64_t sample_type, const struct perf_record *record)
{
    struct reader body = record->body;
    bool has_identifier = sample_type & PERF_SAMPLE_IDENTIFIER;
    if (!has_identifier && !(sample_type & PERF_SAMPLE_ID))
        return 0;
    uint64_t before = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR;
    uint64_t after = PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU;
    if (record->type == PERF_RECORD_SAMPLE)
        read_bytes(&body, has_identifier ? 0 : size_of_fields(sample_type, before));
    else
        read_bytes(&body, reader_left(&body) - sizeof(uint64_t) -
                              (has_identifier ? 0 : size_of_fields(sample_type, after)));
    return read_u64(&body);
}

struct perf_event *perf_event_of(const struct perf_events *events, const struct perf_record *record)
{
    struct perf_event *first = events->list.items;
    if (events->list.count <= 1 || (record->type != PERF_RECORD_SAMPLE && !first->sample_id_all))
        return first;
    uint64_t id = id_of(first->sample_type, record);
    return id ? perf_event_with_id(events, id) : first;
}

/* perf writes the names last, so a file that is cut short has none. */
static void make_up_name(const struct perf_event *event, char ret[NAME_SIZE])
{
    static const char *const hardware[] = {"cycles",       "instructions", "cache-references",
                                           "cache-misses", "branches",     "branch-misses"};
    static const char *const software[] = {"cpu-clock",        "task-clock",     "page-faults",
                                           "context-switches", "cpu-migrations", "minor-faults",
                                           "major-faults"};
    const char *suffix = event->exclude_kernel ? ":u" : event->exclude_user ? ":k" : "";
    if (event->type == PERF_TYPE_HARDWARE && event->config < COUNT_OF(hardware))
        snprintf(ret, NAME_SIZE, "%s%s", hardware[event->config], suffix);
    else if (event->type == PERF_TYPE_SOFTWARE && event->config < COUNT_OF(software))
        snprintf(ret, NAME_SIZE, "%s%s", software[event->config], suffix);
    else
        snprintf(ret, NAME_SIZE, "type-%" PRIu32 "-config-%#" PRIx64 "%s", event->type,
                 event->config, suffix);
}

static bool is_software(const struct perf_event *event, uint64_t config)
{
    return event->type == PERF_TYPE_SOFTWARE && event->config == config;
}

static bool announce(struct perf_events *events, struct perf_event *event, struct trace *trace,
                     struct error *error)
{
    char name[NAME_SIZE + 32];
    if (event->name)
        snprintf(name, NAME_SIZE, "%s", event->name);
    else
        make_up_name(event, name);

    /* Under one name their samples would be added up. */
    size_t length = strlen(name);
    uint64_t *uses = word_map_put(&events->name_counts, hash64(name, length, 0));
    if (!uses)
        return fail_nomem(error);
    if (++*uses > 1)
        snprintf(name + length, sizeof(name) - length, "#%" PRIu64, *uses);

    bool is_time = is_software(event, PERF_COUNT_SW_CPU_CLOCK) ||
                   is_software(event, PERF_COUNT_SW_TASK_CLOCK) || is_off_cpu(event);
    return trace_event(trace, name, is_time ? UNIT_TIME : "events", &event->number, error);
}

bool perf_events_announce(struct perf_events *events, struct trace *trace, struct error *error)
{
    for (; events->announced < events->list.count; events->announced++) {
        struct perf_event *event = &events->list.items[events->announced];
        /* A dummy only carries the mappings and tasks. */
        if (!is_software(event, PERF_COUNT_SW_DUMMY) && !announce(events, event, trace, error))
            return false;
    }
    return true;
}

void perf_events_clear(struct perf_events *events)
{
    free(events->list.items);
    hash_table_clear(&events->by_id);
    hash_table_clear(&events->name_counts);
    arena_clear(&events->names);
}
