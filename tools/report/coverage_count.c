/* From executed ranges to counts of lines and functions.
 *
 * The ranges say how often each byte ran. A copy is one function's code in one place: out of line,
 * or one inlined call. Within a copy, a line ran as often as its busiest instruction, and the
 * copies of a line or a function add up. */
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
    const char *name, *file;
    uint32_t line, col, decl_line;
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
    struct intern copy_keys, line_keys;
    VEC(struct row_frame) frames; /* of `row`, innermost first */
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

/* This and the next give 0 when memory runs out. */
static uint32_t find_copy(struct counter *counter, const struct copy *wanted)
{
    const uint64_t key[] = {wanted->function_address, (uintptr_t)wanted->name, wanted->caller,
                            (uint64_t)wanted->call << 32 | wanted->call_col};
    bool is_new;
    uint32_t number = intern_words(&counter->copy_keys, key, COUNT_OF(key), NULL, &is_new);
    return !is_new || vec_push(&counter->copies, *wanted) ? number : 0;
}

static uint32_t find_line(struct counter *counter, struct copy_line wanted)
{
    const uint64_t key[] = {(uintptr_t)wanted.file, (uint64_t)wanted.copy << 32 | wanted.number};
    bool is_new;
    uint32_t number = intern_words(&counter->line_keys, key, COUNT_OF(key), NULL, &is_new);
    return !is_new || vec_push(&counter->lines, wanted) ? number : 0;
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

/* False when memory runs out. */
static bool count_row(struct counter *counter)
{
    struct row *row = &counter->row;
    int64_t runs = runs_most(&counter->runs, row->start, row->end);
    struct copy wanted = {.function_address = row->function_address};
    for (size_t depth = counter->frames.count; depth--;) {
        const struct row_frame *frame = &counter->frames.items[depth];
        wanted.name = frame->name;
        wanted.decl_line = frame->decl_line;
        uint32_t copy = find_copy(counter, &wanted), line = 0;
        if (copy && frame->line)
            line = find_line(counter, (struct copy_line){frame->file, copy, frame->line, 0});
        if (!copy || (frame->line && !line))
            return false;
        note_code(counter, copy_at(counter, copy), frame, runs);
        if (line && !depth)
            counter->lines.items[line - 1].runs = MAX(counter->lines.items[line - 1].runs, runs);
        row->innermost = wanted.caller = copy;
        wanted.call = line;
        wanted.call_col = frame->col;
    }
    note_borders(counter);
    counter->previous = *row;
    counter->frames.count = 0;
    return true;
}

#define FRAMES_QUERY                                                                               \
    "SELECT l.start_addr, l.end_addr, ifnull(l.function_addr, l.start_addr), f.depth,"             \
    " f.linkage_name, f.file, f.line, f.col, f.decl_line"                                          \
    " FROM sym_lines(?1) AS l CROSS JOIN symbolize(?1, l.start_addr) AS f"

/* A row's frames come together, innermost first. False when memory runs out. */
static bool take_frame(struct counter *counter, sqlite3_stmt *query)
{
    if (!sqlite3_column_int(query, 3)) {
        if (counter->frames.count && !count_row(counter))
            return false;
        counter->row = (struct row){
            .number = counter->row.number + 1,
            .start = (uint64_t)sqlite3_column_int64(query, 0),
            .end = (uint64_t)sqlite3_column_int64(query, 1),
            .function_address = (uint64_t)sqlite3_column_int64(query, 2),
        };
    }
    const char *name = (const char *)sqlite3_column_text(query, 4);
    const char *file = (const char *)sqlite3_column_text(query, 5);
    struct row_frame frame = {
        .name = name ? text_pool_keep(&counter->coverage->texts, name) : NULL,
        .file = file ? coverage_file(counter->coverage, file) : NULL,
        .line = file ? (uint32_t)sqlite3_column_int64(query, 6) : 0,
        .col = (uint32_t)sqlite3_column_int64(query, 7),
        .decl_line = (uint32_t)sqlite3_column_int64(query, 8),
    };
    return (!name || frame.name) && (!file || frame.file) && vec_push(&counter->frames, frame);
}

static bool read_rows(struct counter *counter, sqlite3_stmt *query, struct error *error)
{
    int status;
    while ((status = sqlite3_step(query)) == SQLITE_ROW)
        if (!take_frame(counter, query))
            return fail_nomem(error);
    if (status != SQLITE_DONE)
        return trace_db_failed(sqlite3_db_handle(query), error);
    return !counter->frames.count || count_row(counter) || fail_nomem(error);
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
static bool count_build(struct coverage *coverage, sqlite3_stmt *builds, const char *event,
                        struct error *error)
{
    static const struct {
        const char *sql;
        query_reader *read;
    } queries[] = {
        {RANGES_QUERY, read_ranges}, {PARTS_QUERY, read_parts}, {FRAMES_QUERY, read_rows}};
    sqlite3 *db = sqlite3_db_handle(builds);
    struct counter counter = {coverage, .has_local_entries = sqlite3_column_int(builds, 1)};
    bool ok = true;
    for (size_t i = 0; ok && i < COUNT_OF(queries); i++) {
        sqlite3_stmt *query = trace_db_prepare(db, queries[i].sql, error);
        ok = query &&
             (bind_choice(query, (const char *)sqlite3_column_text(builds, 0), event) ||
              trace_db_failed(db, error)) &&
             queries[i].read(&counter, query, error);
        sqlite3_finalize(query);
    }
    ok = ok && (add_copies(&counter) || fail_nomem(error));
    free(counter.parts.items);
    free(counter.runs.items);
    free(counter.copies.items);
    free(counter.lines.items);
    free(counter.frames.items);
    intern_clear(&counter.copy_keys);
    intern_clear(&counter.line_keys);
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
        ok = count_build(coverage, builds, event, error);
    ok = ok && (status == SQLITE_DONE || trace_db_failed(report->db, error));
    sqlite3_finalize(builds);
    return ok;
}
