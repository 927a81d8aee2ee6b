#include "ingest/dwarf/reader.h"

#include "ingest/dwarf/origins.h"
#include "ingest/dwarf/unit_feed.h"
#include "ingest/parallel.h"

/* Shared range lists and overlapping functions let a small unit ask for any amount of work. Real
 * units take less than one step for each byte of their DIEs and line program. */
enum { BUDGET_PER_BYTE = 32 };

struct reading {
    struct model *model;
    const struct debug_bytes *main, *shared;
    struct split_context split;
    struct unit_feed *feed;
    struct worker *workers;
    atomic_size_t bytes_done;
    _Atomic uint64_t line_bytes; /* of each unit's table, shared or not */
};

/* Without its split unit, a skeleton still has lines, and sometimes inlined calls. */
static bool join_split_unit(struct reading *reading, struct worker *worker,
                            struct attributes *attributes)
{
    struct unit *unit = &worker->unit;
    struct skeleton skeleton = {
        unit->header.encoding.version >= 5 ? unit->header.dwo_id
                                           : attribute_number(attributes, AT_DWO_ID),
        attribute_string(attributes, AT_DWO_NAME), attribute_string(attributes, AT_COMP_DIR)};
    /* A reference to a clang module looks like a skeleton, but has no lines. */
    if (!skeleton.name || !unit->lines)
        return true;
    if (!split_unit_open(&reading->split, &skeleton, &worker->split, &worker->error)) {
        if (worker->error.fault == FAULT_NOMEM)
            return false;
        job_warn(reading->model->job, "%s; that unit keeps its lines, but not its inlined calls",
                 worker->error.message);
        model_note_missing(reading->model, skeleton.id);
        return true;
    }
    unit->header = worker->split.header;
    unit->die = worker->split.die;
    address_context_split(&unit->addresses, &worker->split.handle, unit->header.encoding,
                          attributes);
    if (attributes_read(unit->die, attributes))
        unit->language = attribute_number(attributes, AT_LANGUAGE);
    return true;
}

static bool read_unit(struct reading *reading, struct worker *worker)
{
    struct unit *unit = &worker->unit;
    struct attributes attributes;
    if (!handle_find_die(&worker->main, unit->header.first_die, &unit->die) ||
        !attributes_read(unit->die, &attributes))
        return worker_fail(worker, FAULT_CORRUPT, "its first DIE");
    if (attributes.tag == DW_TAG_partial_unit || attributes.tag == DW_TAG_type_unit)
        return true;
    unit->language = attribute_number(&attributes, AT_LANGUAGE);
    address_context_init(&unit->addresses, &worker->main, unit->header.encoding, &attributes);
    unit->addresses.placement = worker->model->placement;
    if (!origin_line_header(worker, unit->die.unit, &unit->lines))
        return false;
    if (!unit->lines && attribute_get(&attributes, AT_STMT_LIST) &&
        worker->main.bytes.of[DEBUG_LINE].size)
        return worker_fail(worker, FAULT_CORRUPT, "the header of its line table");

    line_table_reset(&worker->lines);
    enum fault fault = unit->lines ? line_table_run(&worker->lines, unit->lines,
                                                    &worker->model->code, worker->model->placement)
                                   : FAULT_NONE;
    if (fault)
        return worker_fail(worker, fault, "its line table");
    if (!join_split_unit(reading, worker, &attributes))
        return false;
    uint64_t size = unit->header.end - unit->header.start +
                    (unit->lines ? reader_left(&unit->lines->program) : 0);
    unit->budget = MIN(size * BUDGET_PER_BYTE + 4096, INT32_MAX);
    return scopes_read(worker) && unit_flatten(worker);
}

static bool worker_start(struct reading *reading, unsigned number, struct error *error)
{
    struct worker *worker = &reading->workers[number];
    worker->model = reading->model;
    worker->fragment = &reading->model->fragments[number];
    if (!(worker->origins = calloc(ORIGIN_CACHE_SIZE, sizeof(*worker->origins))))
        return fail_nomem(error);
    worker->main.bytes = *reading->main;
    worker->main.feed = reading->feed;
    worker->shared.bytes = *reading->shared;
    worker->main.shared = &worker->shared;
    return true;
}

static void worker_clear(struct worker *worker)
{
    handle_close(&worker->main);
    handle_close(&worker->shared);
    die_reader_clear(&worker->die_reader);
    line_table_clear(&worker->lines);
    origins_clear(worker);
    hash_table_clear(&worker->part_index);
    void *arrays[] = {worker->levels.items,     worker->scopes.items, worker->roots.items,
                      worker->open_roots.items, worker->ranges.items, worker->open_ranges.items,
                      worker->parts.items,      worker->painted.items};
    for (size_t i = 0; i < COUNT_OF(arrays); i++)
        free(arrays[i]);
}

/* Units may share a line table, and each then runs all of it. */
static bool charge_lines(struct reading *reading, const struct line_header *lines,
                         struct error *error)
{
    const struct bytes *of = reading->main->of;
    uint64_t limit = (uint64_t)(of[DEBUG_INFO].size + of[DEBUG_LINE].size) * BUDGET_PER_BYTE;
    uint64_t entries = lines ? lines->files.count + lines->directories.count : 0;
    uint64_t size = (lines ? reader_left(&lines->program) : 0) + entries * sizeof(struct line_file);
    return atomic_fetch_add(&reading->line_bytes, size) + size <= limit + SHARING_SLACK ||
           fail(error, FAULT_CORRUPT,
                "its units share line tables beyond the limit of %d times their size",
                BUDGET_PER_BYTE);
}

/* Add a unit to the worker's fragment, or else warn. */
static bool add_unit(struct reading *reading, struct worker *worker,
                     const struct unit_header *header, size_t number, struct error *error)
{
    if (unit_feed_forgets(reading->feed)) {
        origins_forget_tables(worker);
        if (!handle_confine(&worker->main, header))
            return fail_nomem(error);
    }
    worker->unit = (struct unit){*header, .number = number};
    struct fragment *fragment = worker->fragment;
    size_t pieces = fragment->pieces.count, rows = fragment->rows.count,
           loose = fragment->loose_lines.count;

    bool ok = read_unit(reading, worker);
    /* A reference that could not be followed for want of memory would cost a name. */
    bool out_of_memory = worker->main.out_of_memory || worker->shared.out_of_memory ||
                         worker->split.handle.out_of_memory;
    split_unit_close(&worker->split);
    struct job *job = reading->model->job;
    if (out_of_memory || (!ok && worker->error.fault == FAULT_NOMEM))
        return fail_nomem(error);
    if (!ok) {
        /* Its lines go too: without its inlined calls, they would be other functions' lines. */
        fragment->pieces.count = pieces;
        fragment->rows.count = rows;
        fragment->loose_lines.count = loose;
        job_warn(job, "the unit at offset 0x%llx of .debug_info is left out: %s",
                 (unsigned long long)header->start, worker->error.message);
        job->missing++;
    }
    size_t size = header->end - header->start;
    job_progress(job, "reading DWARF", atomic_fetch_add(&reading->bytes_done, size) + size,
                 reading->main->of[DEBUG_INFO].size);
    return charge_lines(reading, worker->unit.lines, error);
}

static bool add_units(struct reading *reading, unsigned thread, struct error *error)
{
    struct worker *worker = &reading->workers[thread];
    struct unit_header header;
    size_t number;
    while (unit_feed_take(reading->feed, thread, &header, &number)) {
        if (!worker->model && !worker_start(reading, thread, error))
            return false;
        if (!add_unit(reading, worker, &header, number, error))
            return false;
    }
    return true;
}

/* A failure goes through the feed, so that the other threads stop too. */
static bool thread_task(void *context, size_t task, unsigned thread, struct error *error)
{
    (void)task;
    struct reading *reading = context;
    if (!add_units(reading, thread, error))
        unit_feed_stop(reading->feed, error);
    return true;
}

/* The units with code, up to `limit`. */
static unsigned count_units(struct unit_feed *feed, unsigned limit)
{
    struct unit_header header;
    unsigned count = 0;
    for (size_t number = 0; count < limit && unit_feed_header(feed, number, &header); number++)
        count += unit_may_have_code(&header);
    return count;
}

static bool run_workers(struct reading *reading, struct error *error)
{
    unsigned threads = reading->model->job->threads;
    size_t size = threads * sizeof(struct worker);
    if (!(reading->workers = aligned_alloc(_Alignof(struct worker), size)))
        return fail_nomem(error);
    memset(reading->workers, 0, size);

    unsigned units = count_units(reading->feed, 2);
    reading->split.has_one_unit = units == 1;
    parallel_for(threads, units < 2 ? units : threads, thread_task, reading, error);
    for (unsigned i = 0; i < threads; i++)
        worker_clear(&reading->workers[i]);
    free(reading->workers);
    return unit_feed_check(reading->feed, error);
}

bool dwarf_read(struct model *model, const struct elf_file *image,
                const struct debug_sections *main, const struct debug_sections *shared,
                struct error *error)
{
    struct job *job = model->job;
    struct reading reading = {model, .shared = &shared->bytes,
                              .split = {job, image, main->file, .lock = PTHREAD_MUTEX_INITIALIZER,
                                        .files = {.lock = PTHREAD_MUTEX_INITIALIZER}}};
    if (!unit_feed_open(job, main, &reading.feed, error))
        return false;
    reading.main = unit_feed_bytes(reading.feed);
    bool ok = run_workers(&reading, error);
    split_context_clear(&reading.split);
    unit_feed_close(reading.feed);
    return ok;
}
