/* From executed ranges to counts of lines and functions.
 *
 * The ranges say how often each byte ran. A copy is one function's code in one place: out of line,
 * or one inlined call. Within a copy, a line ran as often as its busiest instruction, and the
 * copies of a line or a function add up. */
#include "ext/query/code_sweep.h"
#include "schema/base/hash.h"
#include "schema/traces/trace_tables.h"
#include "tools/report/coverage.h"
#include "tools/report/runs.h"

enum { PPC64_LOCAL_ENTRY = 8 };

/* Copies are numbered from 1. */
struct copy {
    uint64_t function_address; /* of the outermost function */
    const char *name;
    uint32_t caller;         /* 0 if it is out of line */
    uint32_t call, call_col; /* the caller's copy_line, or 0 */

    const char *file; /* of its line that is nearest to the declaration */
    uint32_t line, decl_line;
    size_t last_row;       /* of the line map, that has code of it */
    int64_t most, first;   /* runs of its busiest instruction, and of the first that ran */
    int64_t most_adjacent; /* runs of the callers' instructions next to it */
    int64_t entries;
};

/* Numbered from 1 too. */
struct copy_line {
    const char *file;
    uint32_t copy, number;
    int64_t runs;
};

struct row_frame {
    const char *file;
    uint32_t line, col;
    uint32_t copy, copy_line; /* the second is 0 without a line */
};

/* Of the line map. */
struct row {
    size_t number;
    uint64_t start, end, function_address;
    uint32_t innermost; /* copy */
};

struct counter {
    struct coverage *coverage;
    bool has_local_entries;
    run_steps runs;
    VEC(uint64_t) parts; /* sorted: where the parts start that were split off functions */
    VEC(struct copy) copies;
    VEC(struct copy_line) lines;
    hash_index copy_index, line_index; /* of their numbers */
    struct code_sweep code;
    VEC(const char *) names, files;            /* the coverage's copies of the code's */
    struct row_frame frames[INLINE_MAX_DEPTH]; /* of `row`, outermost first */
    uint32_t depth;
    struct row row, previous;
};

static bool read_ranges(struct counter *counter, sqlite3_stmt *query, struct error *error)
{
    return runs_read(query, &counter->runs, error);
}

static bool read_parts(struct counter *counter, sqlite3_stmt *query, struct error *error)
{
    int status;
    while ((status = sqlite3_step(query)) == SQLITE_ROW)
        if (!vec_push(&counter->parts, (uint64_t)sqlite3_column_int64(query, 0)))
            return fail_nomem(error);
    return status == SQLITE_DONE || trace_db_failed(sqlite3_db_handle(query), error);
}

static struct copy *copy_at(const struct counter *counter, uint32_t number)
{
    return &counter->copies.items[number - 1];
}

static bool is_copy(const uint32_t *number, const struct counter *counter,
                    const struct copy *wanted)
{
    const struct copy *copy = copy_at(counter, *number);
    return copy->function_address == wanted->function_address && copy->name == wanted->name &&
           copy->caller == wanted->caller && copy->call == wanted->call &&
           copy->call_col == wanted->call_col;
}

/* This and find_line() give 0 when memory runs out. */
static uint32_t find_copy(struct counter *counter, const struct copy *wanted)
{
    uint64_t hash =
        hash_mix(hash_mix(wanted->function_address, (uintptr_t)wanted->name),
                 (uint64_t)wanted->call << 32 | (wanted->caller * 31 + wanted->call_col));
    const uint32_t *known = hash_table_find(&counter->copy_index, hash, is_copy, counter, wanted);
    if (!known && vec_push(&counter->copies, *wanted))
        known = hash_table_add(&counter->copy_index, hash, (uint32_t)counter->copies.count);
    return known ? *known : 0;
}

static bool is_line(const uint32_t *number, const struct counter *counter, struct copy_line wanted)
{
    const struct copy_line *line = &counter->lines.items[*number - 1];
    return line->file == wanted.file && line->copy == wanted.copy && line->number == wanted.number;
}

static uint32_t find_line(struct counter *counter, struct copy_line wanted)
{
    uint64_t hash =
        hash_mix(hash_mix(0, (uintptr_t)wanted.file), (uint64_t)wanted.copy << 32 | wanted.number);
    const uint32_t *known = hash_table_find(&counter->line_index, hash, is_line, counter, wanted);
    if (!known && vec_push(&counter->lines, wanted))
        known = hash_table_add(&counter->line_index, hash, (uint32_t)counter->lines.count);
    return known ? *known : 0;
}

/* Where the row touches the one before, each inlined copy that ends or begins there has a caller's
 * instruction next to it. The copies of this row have been marked. */
static void note_borders(struct counter *counter)
{
    const struct row *row = &counter->row, *previous = &counter->previous;
    if (previous->end != row->start || previous->function_address != row->function_address)
        return;
    int64_t before = runs_at(&counter->runs, row->start - 1),
            after = runs_at(&counter->runs, row->start);
    uint32_t shared = previous->innermost;
    while (shared && copy_at(counter, shared)->last_row != row->number) {
        struct copy *ended = copy_at(counter, shared);
        ended->most_adjacent = MAX(ended->most_adjacent, after);
        shared = ended->caller;
    }
    for (uint32_t number = row->innermost; number != shared;) {
        struct copy *begun = copy_at(counter, number);
        begun->most_adjacent = MAX(begun->most_adjacent, before);
        number = begun->caller;
    }
}

static void note_code(struct counter *counter, struct copy *copy, const struct row_frame *frame,
                      int64_t runs)
{
    const struct row *row = &counter->row;
    copy->last_row = row->number;
    copy->most = MAX(copy->most, runs);
    copy->first = copy->first ?: runs;
    if (row->start == row->function_address) {
        /* There, calls within a module pass over a function's first two instructions. */
        bool skips = counter->has_local_entries && row->end - row->start > PPC64_LOCAL_ENTRY;
        copy->most_adjacent = MAX(copy->most_adjacent, runs_at(&counter->runs, row->start));
        copy->entries = runs_at(&counter->runs, row->start + (skips ? PPC64_LOCAL_ENTRY : 0));
    }
    if (frame->line &&
        (!copy->file || frame->line - copy->decl_line < copy->line - copy->decl_line)) {
        copy->file = frame->file;
        copy->line = frame->line;
    }
}

/* This and find_frame() are false when memory runs out. */
static bool keep_texts(struct counter *counter)
{
    const struct code_sweep *code = &counter->code;
    while (counter->names.count < code->functions.count) {
        const char *name = code->functions.items[counter->names.count].linkage_name;
        const char *kept = name ? text_pool_keep(&counter->coverage->texts, name) : NULL;
        if ((name && !kept) || !vec_push(&counter->names, kept))
            return false;
    }
    while (counter->files.count < code->files.count) {
        const char *kept =
            coverage_file(counter->coverage, code->files.items[counter->files.count]);
        if (!kept || !vec_push(&counter->files, kept))
            return false;
    }
    return true;
}

static bool find_frame(struct counter *counter, const struct swept_frame *swept, uint32_t level)
{
    struct row_frame *frame = &counter->frames[level];
    struct copy wanted = {counter->row.function_address, counter->names.items[swept->function],
                          .decl_line = counter->code.functions.items[swept->function].decl_line};
    if (level) {
        wanted.caller = frame[-1].copy;
        wanted.call = frame[-1].copy_line;
        wanted.call_col = frame[-1].col;
    }
    bool is_same_copy = level < counter->depth && is_copy(&frame->copy, counter, &wanted);
    *frame = (struct row_frame){swept->file ? counter->files.items[swept->file - 1] : NULL,
                                swept->file ? swept->line : 0, swept->column,
                                .copy = is_same_copy ? frame->copy : find_copy(counter, &wanted)};
    if (frame->copy && frame->line)
        frame->copy_line =
            find_line(counter, (struct copy_line){frame->file, frame->copy, frame->line, 0});
    return frame->copy && (!frame->line || frame->copy_line);
}

static bool count_row(void *context, const struct swept_row *swept, struct error *error)
{
    struct counter *counter = context;
    struct row *row = &counter->row;
    uint32_t shared = row->function_address == swept->function_address ? swept->shared : 0;
    *row = (struct row){row->number + 1, swept->addresses.first, swept->addresses.last + 1,
                        .function_address = swept->function_address};
    if (!keep_texts(counter))
        return fail_nomem(error);
    int64_t runs = runs_most(&counter->runs, row->start, row->end);
    for (uint32_t level = 0; level < swept->depth; level++) {
        const struct row_frame *frame = &counter->frames[level];
        if (level >= shared && !find_frame(counter, &swept->frames[level], level))
            return fail_nomem(error);
        note_code(counter, copy_at(counter, frame->copy), frame, runs);
        row->innermost = frame->copy;
    }
    counter->depth = swept->depth;
    uint32_t line = counter->frames[swept->depth - 1].copy_line;
    if (line)
        counter->lines.items[line - 1].runs = MAX(counter->lines.items[line - 1].runs, runs);
    note_borders(counter);
    counter->previous = *row;
    return true;
}

/* An inlined call has no one entry: its first instruction may have been moved out of the caller's
 * loop, and its busiest may be in a loop of its own. The caller's code around it is in neither. */
static void count_inlined_calls(struct counter *counter)
{
    for (size_t i = 0; i < counter->copies.count; i++) {
        struct copy *copy = &counter->copies.items[i];
        if (!copy->caller)
            continue;
        copy->entries = MIN(copy->most, copy->most_adjacent) ?: copy->first;
        if (copy->call) {
            struct copy_line *call = &counter->lines.items[copy->call - 1];
            call->runs = MAX(call->runs, copy->entries);
        }
    }
}

/* To go on into a part that was split off a function is not to call it. Where gcc inlines such a
 * part again, the function seems to call itself from its declaration. */
static bool is_part(const struct counter *counter, const struct copy *copy)
{
    if (copy->caller)
        return copy->call && copy_at(counter, copy->caller)->name == copy->name &&
               counter->lines.items[copy->call - 1].number == copy->decl_line;
    size_t count = vec_count_up_to(&counter->parts, copy->function_address);
    return count && counter->parts.items[count - 1] == copy->function_address;
}

/* These two are false when memory runs out. */
static bool add_function(struct counter *counter, uint32_t number)
{
    const struct copy *copy = copy_at(counter, number);
    if (!copy->file || !copy->name)
        return true;
    struct covered_function function = {
        copy->file, copy->name, copy->decl_line ?: copy->line,
        copy->caller && copy->decl_line ? copy->line - copy->decl_line : 0,
        is_part(counter, copy) ? 0 : copy->entries};
    /* As in gcov, the line with its name counts its calls, unless that has code of its own. */
    if (!copy->caller && function.line < copy->line &&
        !find_line(counter,
                   (struct copy_line){copy->file, number, function.line, function.entries}))
        return false;
    return vec_push(&counter->coverage->functions, function);
}

static bool add_copies(struct counter *counter)
{
    count_inlined_calls(counter);
    for (size_t i = 0; i < counter->copies.count; i++)
        if (!add_function(counter, (uint32_t)i + 1))
            return false;
    for (size_t i = 0; i < counter->lines.count; i++) {
        const struct copy_line *part = &counter->lines.items[i];
        struct covered_line *line = coverage_line(counter->coverage, part->file, part->number);
        if (!line)
            return false;
        line->has_code = true;
        line->runs = add_counts(line->runs, part->runs);
    }
    return true;
}

#define OF_EVENT "(?2 IS NULL OR event_id IN (SELECT id FROM events WHERE name = ?2))"
#define RANGES_QUERY                                                                               \
    "SELECT start_addr, end_addr, hits FROM ranges WHERE build_id = ?1 AND " OF_EVENT
#define PARTS_QUERY                                                                                \
    "SELECT addr FROM sym_symbols(?1) WHERE kind = 'function' AND (linkage_name GLOB '*.cold'"     \
    " OR linkage_name GLOB '*.cold.[0-9]*' OR linkage_name GLOB '*.part.[0-9]*'"                   \
    " OR linkage_name GLOB '*.__part.[0-9]*') ORDER BY addr < 0, addr"
#define BUILDS_QUERY                                                                               \
    "SELECT r.build_id, b.arch LIKE 'ppc64%'"                                                      \
    " FROM (SELECT DISTINCT build_id FROM ranges WHERE " OF_EVENT ") AS r"                         \
    " JOIN sym_builds AS b ON b.build_id = r.build_id WHERE ?1 IS NULL OR b.build_id = ?1"

static bool bind_choice(sqlite3_stmt *query, const char *build, const char *event)
{
    return !sqlite3_bind_text(query, 1, build, -1, SQLITE_STATIC) &&
           (sqlite3_bind_parameter_count(query) < 2 ||
            !sqlite3_bind_text(query, 2, event, -1, SQLITE_STATIC));
}

typedef bool query_reader(struct counter *counter, sqlite3_stmt *query, struct error *error);

/* `builds` is on a row of BUILDS_QUERY. */
static bool count_build(struct coverage *coverage, struct engine *engine, sqlite3_stmt *builds,
                        const char *event, struct error *error)
{
    static const struct {
        const char *sql;
        query_reader *read;
    } queries[] = {{RANGES_QUERY, read_ranges}, {PARTS_QUERY, read_parts}};
    sqlite3 *db = sqlite3_db_handle(builds);
    struct counter counter = {coverage, .has_local_entries = sqlite3_column_int(builds, 1),
                              .code = {.engine = engine}};
    const char *hex = (const char *)sqlite3_column_text(builds, 0);
    if (!hex || !build_id_parse(bytes_of_string(hex), &counter.code.key.id))
        return fail_nomem(error);
    build_key_finish(&counter.code.key);
    bool ok = true;
    for (size_t i = 0; ok && i < COUNT_OF(queries); i++) {
        sqlite3_stmt *query = trace_db_prepare(db, queries[i].sql, error);
        ok = query && (bind_choice(query, hex, event) || trace_db_failed(db, error)) &&
             queries[i].read(&counter, query, error);
        sqlite3_finalize(query);
    }
    ok = ok && code_sweep_visit(&counter.code, ALL_ADDRESSES, count_row, &counter, error) &&
         (add_copies(&counter) || fail_nomem(error));
    free(counter.parts.items);
    free(counter.runs.items);
    free(counter.copies.items);
    free(counter.lines.items);
    free(counter.names.items);
    free(counter.files.items);
    code_sweep_clear(&counter.code);
    hash_table_clear(&counter.copy_index);
    hash_table_clear(&counter.line_index);
    return ok;
}

bool coverage_count(struct coverage *coverage, const struct report *report, const char *event,
                    struct error *error)
{
    sqlite3_stmt *builds = trace_db_prepare(report->db, BUILDS_QUERY, error);
    if (!builds)
        return false;
    char hex[BUILD_ID_HEX_SIZE];
    const char *exe = report->exe.size ? build_id_format(&report->exe, hex) : NULL;
    int status = SQLITE_DONE;
    bool ok = bind_choice(builds, exe, event) || trace_db_failed(report->db, error);
    while (ok && (status = sqlite3_step(builds)) == SQLITE_ROW)
        ok = count_build(coverage, report->engine, builds, event, error);
    ok = ok && (status == SQLITE_DONE || trace_db_failed(report->db, error));
    sqlite3_finalize(builds);
    return ok;
}
