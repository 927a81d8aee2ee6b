/* perf.data from start to end: each record to the step that takes it, in the order of time. */
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ingest/traces/formats.h"
#include "ingest/traces/perf/order.h"
#include "ingest/traces/perf/perf.h"
#include "schema/base/hash.h"

enum { RECORD_KSYMBOL = 17, MISC_DROPPED_BY_FILTER = 1 << 15 };

/* One of the files that hold records. There are several after `perf record --threads`. */
struct part {
    struct perf_data_file data_file;
    uint64_t time; /* of its last record */
};

typedef VEC(struct part) part_list;

static void add_count(uint64_t *total, uint64_t count)
{
    *total += MIN(count, INT64_MAX / 2 - *total);
}

static uint64_t time_of(const struct perf *perf, const struct perf_record *record)
{
    const struct perf_event *event = perf_event_of(&perf->events, record);
    return event ? perf_stamp_of(event, record).time : 0;
}

/* The kernel reports a full buffer as it happens. At the end perf asks each event for its count of
 * the same losses, and writes that without a time. */
static bool take_lost(struct perf *perf, struct perf_record *record, struct error *error)
{
    uint64_t *total = record->time ? &perf->lost_samples : &perf->lost_by_count;
    if (record->type == PERF_RECORD_LOST) {
        total = &perf->lost_records;
        read_u64(&record->body); /* the event */
    }
    uint64_t count = read_u64(&record->body);
    if (!(record->misc & MISC_DROPPED_BY_FILTER))
        add_count(total, count);
    return !record->body.failed || fail_record(error, record);
}

/* No two recordings begin in the same nanosecond of one machine. */
static void describe_recorder(struct perf *perf)
{
    struct recorder *recorder = perf->recorder;
    if (!recorder->kernel.size)
        perf_files_kernel_id(&perf->files, &recorder->kernel);
    if (recorder->first_time || !perf->time)
        return;
    recorder->first_time = perf->time;
    recorder->clock = perf->events.list.items[0].clock;
    recorder->token = hash64(recorder->host, strlen(recorder->host), perf->time);
}

static bool deliver(void *context, struct perf_record *record, struct error *error)
{
    struct perf *perf = context;
    perf->time = record->time;
    if (!perf->recorder->first_time || perf->described_changes != perf->files.id_changes)
        describe_recorder(perf);
    perf->described_changes = perf->files.id_changes;
    perf->map_changes += record->type == PERF_RECORD_MMAP || record->type == PERF_RECORD_MMAP2 ||
                         record->type == PERF_RECORD_COMM || record->type == PERF_RECORD_FORK;
    switch (record->type) {
    case PERF_RECORD_SAMPLE:
        return perf_take_sample(perf, record, error);
    case RECORD_CALLCHAIN_DEFERRED:
        return perf_take_deferred_chain(perf, record, error);
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2:
        return perf_take_mmap(perf, record, error);
    case RECORD_KSYMBOL:
        return perf_take_ksymbol(perf, record, error);
    case PERF_RECORD_FORK:
        return perf_tasks_fork(&perf->tasks, record, perf->time, error);
    case PERF_RECORD_COMM:
        return perf_tasks_comm(&perf->tasks, record, perf->time, error);
    case PERF_RECORD_LOST:
    case PERF_RECORD_LOST_SAMPLES:
        return take_lost(perf, record, error);
    default:
        return true;
    }
}

/* The unfinished part that is furthest behind, or NULL. */
static struct part *next_part(const part_list *parts)
{
    struct part *next = NULL;
    for (size_t i = 0; i < parts->count; i++) {
        struct part *part = &parts->items[i];
        if (!part->data_file.finished && (!next || part->time < next->time))
            next = part;
    }
    return next;
}

static bool take_next(struct perf *perf, struct part *part, struct perf_order *order,
                      struct error *error)
{
    struct perf_record record;
    if (!perf_data_file_next(&part->data_file, &record, error))
        return false;
    if (part->data_file.finished)
        return true;
    if (record.type == RECORD_FINISHED_ROUND)
        return perf->in_parts || perf_order_end_round(order, error);
    if (record.type >= RECORD_FIRST_OWN)
        return perf_take_header_record(perf, &record, error);
    part->time = record.time = time_of(perf, &record);
    return perf_order_add(order, &record, error);
}

static bool read_records(struct perf *perf, const part_list *parts, struct error *error)
{
    struct perf_order order = {.deliver = deliver, .context = perf, .big_endian = perf->big_endian};
    bool ok = true;
    for (struct part *part; ok && (part = next_part(parts));)
        ok = take_next(perf, part, &order, error);
    ok = ok && perf_order_finish(&order, error);
    perf_order_clear(&order);
    return ok;
}

static bool open_other_parts(const struct perf *perf, const char *first, part_list *parts,
                             struct error *error)
{
    const char *slash = strrchr(first, '/');
    int directory_size = slash ? (int)(slash + 1 - first) : 0;
    for (unsigned number = 0;; number++) {
        char path[PATH_MAX + 32];
        struct stat status;
        snprintf(path, sizeof(path), "%.*sdata.%u", directory_size, first, number);
        if (stat(path, &status) || !S_ISREG(status.st_mode))
            return number || fail(error, FAULT_CORRUPT,
                                  "it was recorded with --threads, and its samples are in data.0 "
                                  "and so on, which are not beside it");
        struct part part = {.data_file = {.end = DATA_FILE_NO_END, .big_endian = perf->big_endian}};
        if (!vec_reserve(parts, parts->count + 1))
            return fail_nomem(error);
        if (!stream_open(path, &part.data_file.stream, error)) {
            error_prefix(error, "%s", path);
            return false;
        }
        trace_opened(perf->trace, &status);
        parts->items[parts->count++] = part;
    }
}

static bool survey_part(struct perf *perf, const struct perf_data_file *part, struct error *error)
{
    struct stream_file file;
    if (!stream_as_file(part->stream, &file, error))
        return false;
    char path[32];
    snprintf(path, sizeof(path), "/proc/self/fd/%d", file.descriptor);
    struct perf_data_file data_file = {.end = part->end, .big_endian = part->big_endian};
    if (!stream_open(access(file.path, R_OK) ? path : file.path, &data_file.stream, error))
        return false;
    uint64_t skipped;
    bool ok = stream_discard(data_file.stream, stream_offset(part->stream), &skipped, error);
    for (struct perf_record record; ok && !data_file.finished;) {
        ok = perf_data_file_next(&data_file, &record, error);
        if (ok && !data_file.finished && record.type == PERF_RECORD_MMAP2)
            ok = perf_survey_mmap(perf, &record, error);
    }
    ok = stream_check(data_file.stream, error) && ok;
    perf_data_file_clear(&data_file);
    stream_close(data_file.stream);
    return ok;
}

/* The table of ids goes by path, so it holds only for a path at which one file was mapped. That
 * must be known before the first sample is placed. */
static bool survey_files(struct perf *perf, const part_list *parts, struct error *error)
{
    for (size_t i = 0; perf->files.has_listed_file && i < parts->count; i++)
        if (!survey_part(perf, &parts->items[i].data_file, error))
            return false;
    return true;
}

static void report_gaps(const struct perf *perf, const part_list *parts, uint64_t file_size)
{
    const struct perf_data_file *cut = NULL;
    for (size_t i = 0; i < parts->count && !cut; i++)
        cut = parts->items[i].data_file.cut ? &parts->items[i].data_file : NULL;
    if (cut || perf->unfinished)
        trace_cut_short(perf->trace, cut ? cut->offset : file_size);
    trace_lost(perf->trace, MAX(perf->lost_records, perf->lost_by_count) + perf->lost_samples);
    if (perf->strays)
        trace_warn(perf->trace,
                   "samples of an event that it does not describe are left out: %" PRIu64,
                   perf->strays);
    if (perf->has_hardware_trace)
        trace_warn(perf->trace, "its hardware trace is not decoded; `perf inject --itrace` turns "
                                "that into samples");
}

static void perf_clear(struct perf *perf)
{
    for (size_t i = 0; i < perf->deferred.count; i++) {
        free(perf->deferred.items[i].samples.items);
        free(perf->deferred.items[i].locations.items);
    }
    free(perf->deferred.items);
    hash_table_clear(&perf->deferred_by_tid);
    hash_table_clear(&perf->counter_totals);
    hash_table_clear(&perf->kernel_code);
    free(perf->frames.items);
    free(perf->unwinder_memory);
    jit_maps_clear(&perf->jit);
    perf_tasks_clear(&perf->tasks);
    perf_files_clear(&perf->files);
    perf_events_clear(&perf->events);
}

static bool perf_read(struct stream *stream, struct trace *trace, struct error *error)
{
    struct perf perf = {.trace = trace, .recorder = trace_recorder(trace)};
    struct stream_file file = {.path = ""};
    part_list parts = {0};
    bool ok = (vec_push(&parts, (struct part){0}) || fail_nomem(error)) &&
              perf_read_header(&perf, stream, &parts.items[0].data_file, &file, error) &&
              (!perf.in_parts || open_other_parts(&perf, file.path, &parts, error)) &&
              survey_files(&perf, &parts, error) && read_records(&perf, &parts, error) &&
              perf_finish_samples(&perf, error) &&
              perf_events_announce(&perf.events, trace, error) && perf_store_mappings(&perf, error);
    for (size_t i = 0; i < parts.count; i++)
        ok = stream_check(i ? parts.items[i].data_file.stream : stream, error) && ok;
    if (ok)
        report_gaps(&perf, &parts, file.size);

    for (size_t i = 0; i < parts.count; i++) {
        perf_data_file_clear(&parts.items[i].data_file);
        if (i)
            stream_close(parts.items[i].data_file.stream);
    }
    free(parts.items);
    perf_clear(&perf);
    return ok;
}

const struct trace_format perf_format = {"perf", perf_detect, perf_read};
