#include "ingest/dwarf/reader.h"

#include "ingest/dwarf/origins.h"
#include "ingest/parallel.h"

/* Shared range lists and overlapping functions let a small unit ask for any amount of work. Real
 * units take less than one step for each byte of their DIEs and line program. */
enum { BUDGET_PER_BYTE = 32 };

struct reading {
    struct model *model;
    const struct debug_sections *main, *shared;
    struct split_context split;
    unit_headers units;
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
    if (!origin_line_header(worker, unit->die.unit, &unit->lines))
        return false;
    if (!unit->lines && attribute_get(&attributes, AT_STMT_LIST) &&
        worker->main.bytes.of[DEBUG_LINE].size)
        return worker_fail(worker, FAULT_CORRUPT, "the header of its line table");

    line_table_reset(&worker->lines);
    enum fault fault = unit->lines
                           ? line_table_run(&worker->lines, unit->lines, &worker->model->code)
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
    worker->main.bytes = reading->main->bytes;
    worker->shared.bytes = reading->shared->bytes;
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
    const struct bytes *of = reading->main->bytes.of;
    uint64_t limit = (uint64_t)(of[DEBUG_INFO].size + of[DEBUG_LINE].size) * BUDGET_PER_BYTE;
    uint64_t entries = lines ? lines->files.count + lines->directories.count : 0;
    uint64_t size = (lines ? reader_left(&lines->program) : 0) + entries * sizeof(struct line_file);
    return atomic_fetch_add(&reading->line_bytes, size) + size <= limit + SHARING_SLACK ||
           fail(error, FAULT_CORRUPT,
                "its units share line tables beyond the limit of %d times their size",
                BUDGET_PER_BYTE);
}

static bool unit_task(void *context, size_t number, unsigned thread, struct error *error)
{
    struct reading *reading = context;
    struct worker *worker = &reading->workers[thread];
    if (!worker->model && !worker_start(reading, thread, error))
        return false;
    const struct unit_header *header = &reading->units.items[number];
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
                 reading->main->bytes.of[DEBUG_INFO].size);
    return charge_lines(reading, worker->unit.lines, error);
}

bool dwarf_read(struct model *model, const struct elf_file *image,
                const struct debug_sections *main, const struct debug_sections *shared,
                struct error *error)
{
    struct job *job = model->job;
    struct reading reading = {model, main, shared,
                              .split = {job, image, main->file, .lock = PTHREAD_MUTEX_INITIALIZER}};
    size_t size = job->threads * sizeof(struct worker);
    if (!(reading.workers = aligned_alloc(_Alignof(struct worker), size)))
        return fail_nomem(error);
    memset(reading.workers, 0, size);

    bool ok = (units_list(job, &main->bytes, &reading.units) || fail_nomem(error)) &&
              units_check_sharing(&main->bytes, error);
    reading.split.has_one_unit = reading.units.count == 1;
    ok = ok && parallel_for(job->threads, reading.units.count, unit_task, &reading, error);
    for (unsigned i = 0; i < job->threads; i++)
        worker_clear(&reading.workers[i]);
    free(reading.workers);
    free(reading.units.items);
    split_context_clear(&reading.split);
    return ok;
}
