#include "tools/filter/frame_check.h"

#include <elf.h>

#include "ext/query/addresses.h"
#include "ext/query/parts.h"
#include "schema/base/words.h"
#include "tools/builds/names.h"
#include "tools/output/frames.h"
#include "tools/output/text.h"

/* Modules are loaded at multiples of this, at least. */
enum { PAGE = 4096 };
/* Between a function's end and the next one's start. */
enum { MAX_PADDING = 64 };

enum { NAME, LINKAGE_NAME, ADDRESS, SIZE, FILE_NAME, LINE };

static bool next_row(struct frame_check *check, sqlite3_stmt *query)
{
    int code = sqlite3_step(query);
    if (code != SQLITE_ROW && code != SQLITE_DONE)
        error_set(&check->error, FAULT_CORRUPT, "%s", sqlite3_errmsg(check->handle->db));
    return code == SQLITE_ROW;
}

/* With the build bound, or NULL. */
static sqlite3_stmt *prepare(struct frame_check *check, enum check_query which)
{
    static const char *const texts[] = {
        [SYMBOLS_AT] = "SELECT name, linkage_name, addr, size, file, line FROM sym_symbols(?1, ?2)",
        [NEXT_SYMBOL] =
            "SELECT addr FROM sym_symbols(?1) WHERE addr > ?2 AND addr <= ?3 ORDER BY 1",
        [SIGNAL_FRAME] = "SELECT signal_frame FROM sym_unwind(?1, ?2)"};
    sqlite3_stmt **query = &check->queries[which];
    if (!*query && sqlite3_prepare_v2(check->handle->db, texts[which], -1, query, NULL))
        error_set(&check->error, FAULT_IO, "%s", sqlite3_errmsg(check->handle->db));
    else
        sqlite3_bind_blob(*query, 1, check->build.id.data, (int)check->build.id.size,
                          SQLITE_STATIC);
    return *query;
}

/* The query at its first row, or NULL. The caller resets it. */
static sqlite3_stmt *ask(struct frame_check *check, enum check_query which, uint64_t address,
                         uint64_t last)
{
    sqlite3_stmt *query = prepare(check, which);
    if (!query)
        return NULL;
    sqlite3_bind_int64(query, 2, (sqlite3_int64)address);
    if (which == NEXT_SYMBOL)
        sqlite3_bind_int64(query, 3, (sqlite3_int64)last);
    if (next_row(check, query))
        return query;
    sqlite3_reset(query);
    return NULL;
}

static uint64_t number_at(sqlite3_stmt *query, int column)
{
    return (uint64_t)sqlite3_column_int64(query, column);
}

static const char *text_at(sqlite3_stmt *query, int column)
{
    return (const char *)sqlite3_column_text(query, column);
}

static struct surroundings surroundings_of(struct frame_check *check, uint64_t address)
{
    struct surroundings found;
    query_surroundings(check->handle->engine, &check->build, address, &found, &check->error);
    return found;
}

static bool address_in_function(struct frame_check *check, const struct log_frame *frame,
                                uint64_t *ret)
{
    struct buffer text = {0};
    struct maybe_address found = {0};
    put_bytes(&text, frame->function.data, frame->function.size);
    put_text(&text, "+");
    put_hex(&text, frame->value);
    put_text(&text, "/");
    put_hex(&text, frame->function_size);
    if (text.failed)
        error_set(&check->error, FAULT_NOMEM, "out of memory");
    else
        address_from_name(check->handle->engine, &check->build, buffer_bytes(&text), &found,
                          &check->error);
    free(text.data);
    *ret = found.address;
    check->has_namesakes = found.is_ambiguous;
    return found.known;
}

static bool address_in_file(struct frame_check *check, const struct log_frame *frame, uint64_t *ret)
{
    struct mapped_address found = {0};
    address_from_mapping(check->handle->engine, &check->build, &frame->range, frame->value, &found,
                         &check->error);
    *ret = found.address;
    return found.known;
}

/* The range must have the size of just one executable segment. */
static bool address_in_code(struct frame_check *check, const struct log_frame *frame, uint64_t *ret)
{
    segment_list segments = {0};
    bool true_offsets;
    size_t fitting = 0;
    query_segments(check->handle->engine, &check->build.id, &segments, &true_offsets,
                   &check->error);
    for (size_t i = 0; i < segments.count; i++) {
        const struct segment *segment = &segments.items[i];
        uint64_t start = segment->address / PAGE * PAGE;
        uint64_t end = (segment->address + segment->memory_size + PAGE - 1) / PAGE * PAGE;
        if (segment->flags & PF_X && end - start == frame->range.end - frame->range.start) {
            *ret = start + frame->value;
            fitting++;
        }
    }
    free(segments.items);
    return fitting == 1;
}

bool check_address(struct frame_check *check, const struct log_frame *frame, uint64_t *ret)
{
    *ret = frame->value;
    check->has_namesakes = false;
    if (frame->origin == FROM_ELF)
        return true;
    if (frame->origin == FROM_FILE)
        return address_in_file(check, frame, ret);
    if (frame->origin == FROM_FUNCTION)
        return address_in_function(check, frame, ret);
    /* patchelf moves the first page of a program that is not position-independent, but no code. */
    struct surroundings layout = surroundings_of(check, frame->run_time_address);
    uint64_t first_page = layout.lowest_address / PAGE * PAGE;
    if (frame->run_time_address && layout.runs_unmoved) {
        *ret = frame->run_time_address;
        return true;
    }
    if (frame->origin == FROM_CODE)
        return address_in_code(check, frame, ret);
    if (frame->origin == FROM_FIRST_PAGE)
        *ret += first_page;
    return layout.has_segments && (frame->origin == FROM_FIRST_PAGE || first_page);
}

bool check_is_signal_return(struct frame_check *check, uint64_t address)
{
    sqlite3_stmt *query = ask(check, SIGNAL_FRAME, address, 0);
    bool is_one = query && number_at(query, 0);
    sqlite3_reset(query);
    return is_one;
}

bool check_has_rule(struct frame_check *check, uint64_t address)
{
    sqlite3_stmt *query = ask(check, SIGNAL_FRAME, address, 0);
    sqlite3_reset(query);
    return query;
}

/* Thumb code has its low bit set in one tool's symbols and not in another's. */
static bool offset_agrees(const struct log_frame *frame, uint64_t offset)
{
    return !frame->has_function_offset || offset - frame->function_offset + 1 <= 2;
}

static bool function_agrees(struct frame_check *check, const struct log_frame *frame,
                            uint64_t address, const struct symlite_result *source)
{
    char *logged = strndup((const char *)frame->function.data, frame->function.size);
    if (!logged)
        return fail_nomem(&check->error);
    bool agrees = false;
    for (size_t i = 0; i < source->frame_count && !agrees; i++) {
        const struct symlite_frame *own = &source->frames[i];
        agrees = names_agree(logged, own->function, own->linkage_name) &&
                 (own->inlined ? !frame->has_function_offset
                               : offset_agrees(frame, own->function_offset));
    }
    sqlite3_stmt *query = agrees ? NULL : ask(check, SYMBOLS_AT, address, 0);
    for (bool more = query; more && !agrees; more = next_row(check, query))
        agrees = names_agree(logged, text_at(query, NAME), text_at(query, LINKAGE_NAME)) &&
                 offset_agrees(frame, address - number_at(query, ADDRESS));
    sqlite3_reset(query);
    free(logged);
    return agrees;
}

/* The kernel's size runs to the next symbol, which for a section's last may be far off. */
static bool size_agrees(struct frame_check *check, const struct log_frame *frame, uint64_t start)
{
    uint64_t size = 0, logged = frame->function_size;
    sqlite3_stmt *query = ask(check, SYMBOLS_AT, start, 0);
    for (bool more = query; more; more = next_row(check, query))
        if (number_at(query, ADDRESS) == start)
            size = MAX(size, number_at(query, SIZE));
    sqlite3_reset(query);
    if (size && size <= logged && surroundings_of(check, start + size).ends_section)
        return true;
    query = ask(check, NEXT_SYMBOL, start, start + logged);
    bool agrees =
        query ? number_at(query, 0) == start + logged : !size || logged - size < MAX_PADDING;
    sqlite3_reset(query);
    return agrees;
}

bool check_agrees(struct frame_check *check, const struct log_frame *frame, uint64_t address,
                  uint64_t looked_up, const struct symlite_result *source)
{
    if (frame->function_size)
        return size_agrees(check, frame, address - frame->value);
    if (frame->origin == FROM_FUNCTION)
        return (frame->run_time_address - address) % PAGE == 0 &&
               (!source->frame_count || function_agrees(check, frame, looked_up, source) ||
                !frame->value);
    /* Code of which the archive knows nothing is no evidence. */
    return !source->frame_count || function_agrees(check, frame, looked_up, source);
}

bool check_put_variable(struct frame_check *check, uint64_t address, struct buffer *out)
{
    sqlite3_stmt *query = ask(check, SYMBOLS_AT, address, 0);
    if (!query)
        return false;
    put_name_or_unknown(out, text_at(query, NAME));
    if (address != number_at(query, ADDRESS)) {
        put_u8(out, '+');
        put_hex(out, address - number_at(query, ADDRESS));
    }
    struct symlite_frame declared = {.function = "",
                                     .file = text_at(query, FILE_NAME),
                                     .line = (uint32_t)number_at(query, LINE)};
    put_frame_text(out, &declared);
    sqlite3_reset(query);
    return true;
}

void check_clear(struct frame_check *check)
{
    for (size_t i = 0; i < CHECK_QUERIES; i++)
        sqlite3_finalize(check->queries[i]);
}
