/* The log of `qemu -d exec,nochain,in_asm,page`. A block of code is listed when it is translated,
 * which gives its size, and has a line each time that it runs. One address can have several
 * translations of different sizes, which are told apart by where their host code is. */
#include <inttypes.h>
#include <stdio.h>

#include "ingest/traces/executed.h"
#include "ingest/traces/formats.h"
#include "ingest/traces/qemu/line.h"
#include "schema/base/hash.h"
#include "schema/base/hash_table.h"
#include "schema/base/words.h"

#define RECORD_AGAIN "record it with `qemu-ARCH -d exec,nochain,in_asm,page -D FILE PROGRAM`"

enum {
    MAX_LINE_SIZE = 1 << 16, /* the rest of a line is passed over */
    MAX_BLOCK_SIZE = 1 << 16,
    MAX_COUNTED_BLOCKS = 1 << 18, /* before their counts are passed on */
    MIN_PAGE_SIZE = 1024,
};

struct block_count {
    uint64_t host, address;
    uint64_t size; /* 0 if it was never listed */
    int64_t hits;
};

struct block_table {
    VEC(struct block_count) blocks;
    hash_index index;
};

/* The block that is being listed, or was last. */
struct listing {
    bool is_open, has_code;
    bool awaits_run;
    uint64_t start, last_instruction, end;
};

struct qemu_log {
    struct executed executed;
    struct block_table listed; /* the latest size at each address; `host` is 0 */
    struct block_table counted;
    struct listing listing;
    uint64_t stride;      /* the least distance between instructions that show no bytes */
    uint64_t newest_host; /* of the block that last ran for the first time */
    uint64_t end_code;    /* 0 until it is given */
    bool has_start_code, has_run, has_threads, has_misfit;
    uint64_t unlisted_hits, damaged_lines;
};

/* Each terminal that a log passes through puts another CR before its LF. Those make no blank line,
 * which would end a listing. */
static bool take_log_line(struct bytes *text, bool is_last, struct bytes *ret)
{
    struct bytes rest = *text;
    if (!take_line(&rest, is_last, ret))
        return false;
    if (rest.data[-1] == '\r') {
        if (!is_last && text_is(rest, "\r"))
            return false;
        take_prefix(&rest, "\r\n");
    }
    *text = rest;
    return true;
}

static bool detect(struct bytes head)
{
    if (memchr(head.data, 0, MIN(head.size, (size_t)TRACE_HEAD_SIZE)))
        return false;
    for (struct bytes text; take_log_line(&head, false, &text);) {
        enum qemu_line_kind kind = qemu_line_parse(text).kind;
        if (kind == QEMU_EXECUTION || kind == QEMU_LISTING || kind == QEMU_PAGES ||
            kind == QEMU_START_CODE)
            return true;
    }
    return false;
}

static bool is_block(const uint32_t *position, const struct block_table *table, uint64_t host,
                     uint64_t address)
{
    const struct block_count *block = &table->blocks.items[*position];
    return block->host == host && block->address == address;
}

/* Adds it, zeroed, if it is new. NULL when memory runs out. */
static struct block_count *table_find(struct block_table *table, uint64_t host, uint64_t address)
{
    uint64_t hash = hash_mix(hash_mix(0, host), address);
    const uint32_t *known = hash_table_find(&table->index, hash, is_block, table, host, address);
    if (known)
        return &table->blocks.items[*known];
    if (!vec_push(&table->blocks, (struct block_count){.host = host, .address = address}))
        return NULL;
    if (!hash_table_add(&table->index, hash, (uint32_t)table->blocks.count - 1))
        return NULL;
    return &table->blocks.items[table->blocks.count - 1];
}

static void table_clear(struct block_table *table)
{
    free(table->blocks.items);
    hash_table_clear(&table->index);
    *table = (struct block_table){0};
}

static bool store_block(struct qemu_log *log, struct block_count *block, struct error *error)
{
    int64_t hits = block->hits;
    block->hits = 0;
    if (!block->size)
        log->unlisted_hits += (uint64_t)hits;
    uint64_t end = block->address + MAX(block->size, 1);
    return !hits || executed_add(&log->executed, block->address, end, hits, TRACE_NONE, error);
}

static bool store_blocks(struct qemu_log *log, struct error *error)
{
    for (size_t i = 0; i < log->counted.blocks.count; i++)
        if (!store_block(log, &log->counted.blocks.items[i], error))
            return false;
    table_clear(&log->counted);
    return true;
}

/* A line that only continues an instruction's bytes has an address too, and is taken alike. */
static void list_instruction(struct qemu_log *log, const struct qemu_line *line)
{
    struct listing *listing = &log->listing;
    if (!listing->has_code) {
        listing->has_code = true;
        listing->start = line->address;
    } else if (line->address <= listing->last_instruction ||
               line->address - listing->start > MAX_BLOCK_SIZE) {
        return;
    } else if (listing->end == listing->last_instruction) {
        uint64_t stride = line->address - listing->last_instruction;
        log->stride = log->stride ? MIN(log->stride, stride) : stride;
    }
    listing->last_instruction = line->address;
    listing->end = line->address + line->size;
}

static bool close_listing(struct qemu_log *log, struct error *error)
{
    struct listing *listing = &log->listing;
    bool has_block = listing->is_open && listing->has_code;
    listing->is_open = false;
    if (!has_block)
        return true;
    if (listing->end == listing->last_instruction)
        listing->end += MAX(log->stride, 1);
    struct block_count *block = table_find(&log->listed, 0, listing->start);
    if (!block)
        return fail_nomem(error);
    block->size = listing->end - listing->start;
    return true;
}

/* QEMU names the function that a block lies in, which cannot start after the block does. */
static bool check_symbol(struct qemu_log *log, const struct qemu_line *line, struct error *error)
{
    char name[256];
    struct executed *executed = &log->executed;
    if (log->has_misfit || !line->symbol.size || line->symbol.size >= sizeof(name) ||
        !executed_is_inside(executed, line->address, line->address + 1))
        return true;
    snprintf(name, sizeof(name), "%.*s", (int)line->symbol.size, (const char *)line->symbol.data);

    const struct trace_builds *archive = trace_archive(executed->trace);
    const struct build_id *build;
    bool is_known;
    uint64_t start, address = line->address - executed->bias;
    if (!trace_module_build(executed->trace, executed->module, &build, error) ||
        !archive->from_name(archive->context, build, name, &is_known, &start, error))
        return false;
    log->has_misfit = is_known && start > address;
    if (log->has_misfit)
        trace_warn(executed->trace,
                   "--exe seems not to be the traced program: the log has %s at 0x%" PRIx64
                   ", but that build has it from 0x%" PRIx64,
                   name, address, start);
    return true;
}

static bool size_block(struct qemu_log *log, struct block_count *block,
                       const struct qemu_line *line, struct error *error)
{
    const struct block_count *listed = table_find(&log->listed, 0, line->address);
    if (!listed)
        return fail_nomem(error);
    if (!store_block(log, block, error))
        return false;
    block->size = listed->size;
    log->newest_host = line->host;
    return check_symbol(log, line, error);
}

static bool count_execution(struct qemu_log *log, const struct qemu_line *line, struct error *error)
{
    /* Firmware at address 0 starts in its own code. A PIE never does. */
    if (!log->has_run && !log->has_start_code && log->executed.starts_at_zero &&
        !executed_is_inside(&log->executed, line->address, line->address + 1))
        return fail(error, FAULT_INVALID,
                    "the program is position-independent, and without `page` the log does not say "
                    "where it was loaded; " RECORD_AGAIN);
    log->has_run = true;
    log->has_threads |= line->cpu != 0;
    if (log->counted.blocks.count >= MAX_COUNTED_BLOCKS && !store_blocks(log, error))
        return false;
    struct block_count *block = table_find(&log->counted, line->host, line->address);
    if (!block)
        return fail_nomem(error);

    /* Host addresses rise until QEMU drops all translations, and are then used again. Straight
     * after a listing, another thread may yet run an older translation. */
    bool is_new = log->listing.awaits_run && log->listing.start == line->address &&
                  (!log->has_threads || line->host > log->newest_host);
    log->listing.awaits_run = false;
    if ((is_new || !block->size) && !size_block(log, block, line, error))
        return false;
    block->hits++;
    return true;
}

/* The block had its line, and was then left before its first instruction. */
static bool take_back(struct qemu_log *log, const struct qemu_line *line, struct error *error)
{
    struct block_count *block = table_find(&log->counted, line->host, line->address);
    if (!block)
        return fail_nomem(error);
    block->hits -= block->hits > 0;
    return true;
}

/* start_code and end_code span the executable segments, as loaded. They come again in logs that
 * were joined. */
static bool locate_program(struct qemu_log *log, uint64_t start_code, struct error *error)
{
    struct executed *executed = &log->executed;
    if (!store_blocks(log, error))
        return false;
    executed->bias = start_code - executed->start;
    log->has_start_code = true;

    /* QEMU goes by the size in the file, which a debug file no longer has. */
    uint64_t end_in_file = 0, end_code = log->end_code;
    for (size_t i = 0; i < executed->code.count; i++) {
        const struct segment *segment = &executed->code.items[i];
        end_in_file = MAX(end_in_file, segment->address + segment->file_size);
    }
    uint64_t end = end_code - executed->bias;
    log->end_code = 0;
    if (executed->bias % MIN_PAGE_SIZE == 0 &&
        (!end_code || end == executed->end || end == end_in_file))
        return true;
    return fail(error, FAULT_INVALID,
                "--exe is not the traced program: that had its code at 0x%" PRIx64 "-0x%" PRIx64
                ", which does not fit this build's 0x%" PRIx64 "-0x%" PRIx64,
                start_code, end_code, executed->start, executed->end);
}

static bool add_line(struct qemu_log *log, struct bytes text, struct error *error)
{
    struct qemu_line line = qemu_line_parse(text);
    switch (line.kind) {
    case QEMU_EXECUTION:
        return close_listing(log, error) && count_execution(log, &line, error);
    case QEMU_STOPPED:
        return take_back(log, &line, error);
    case QEMU_LINK:
        return fail(error, FAULT_INVALID,
                    "without `nochain`, QEMU leaves out most executions; " RECORD_AGAIN);
    case QEMU_LISTING:
        if (!close_listing(log, error))
            return false;
        log->listing = (struct listing){.is_open = true, .awaits_run = true};
        return true;
    case QEMU_INSTRUCTION:
        if (log->listing.is_open)
            list_instruction(log, &line);
        return true;
    case QEMU_DUMP:
        log->listing.end += line.size;
        return true;
    case QEMU_BLANK:
        return !log->listing.has_code || close_listing(log, error);
    case QEMU_START_CODE:
        return locate_program(log, line.address, error);
    case QEMU_END_CODE:
        log->end_code = line.address;
        return true;
    default:
        log->damaged_lines += line.kind == QEMU_DAMAGED;
        return true;
    }
}

/* A last line with no end is taken only if it is a whole execution. */
static bool read_last_lines(struct qemu_log *log, struct bytes text, bool in_long_line,
                            bool *ret_cut, struct error *error)
{
    *ret_cut = in_long_line;
    for (struct bytes line; take_log_line(&text, true, &line); in_long_line = false) {
        *ret_cut = line.data + line.size == text.data;
        if (in_long_line || (*ret_cut && qemu_line_parse(line).kind != QEMU_EXECUTION))
            continue;
        if (!add_line(log, line, error))
            return false;
    }
    return true;
}

static bool read_lines(struct qemu_log *log, struct stream *stream, bool *ret_cut,
                       struct error *error)
{
    enum { CUT_END_SIZE = 2 };
    for (bool in_long_line = false;;) {
        struct bytes bytes;
        if (!stream_peek(stream, MAX_LINE_SIZE, &bytes, error))
            return false;
        if (bytes.size < MAX_LINE_SIZE) {
            stream_skip(stream, bytes.size);
            return read_last_lines(log, bytes, in_long_line, ret_cut, error);
        }
        struct bytes rest = bytes;
        for (struct bytes line; take_log_line(&rest, false, &line); in_long_line = false)
            if (!in_long_line && !add_line(log, line, error))
                return false;
        if (rest.size == bytes.size) {
            /* Of a long line only the start counts. Its last bytes may begin its end. */
            if (!in_long_line && !add_line(log, text_before(rest, rest.size - CUT_END_SIZE), error))
                return false;
            in_long_line = true;
            rest.size = CUT_END_SIZE;
        }
        stream_skip(stream, bytes.size - rest.size);
    }
}

static bool has_listings(const struct qemu_log *log)
{
    for (size_t i = 0; i < log->listed.blocks.count; i++)
        if (log->listed.blocks.items[i].size)
            return true;
    return false;
}

static bool finish(struct qemu_log *log, uint64_t size, bool is_cut, struct error *error)
{
    struct trace *trace = log->executed.trace;
    if (log->has_run && !has_listings(log))
        return fail(error, FAULT_INVALID,
                    "without `in_asm` the log does not say how long a block is; " RECORD_AGAIN);
    if (!log->has_run && (log->listed.blocks.count > 1 || (!is_cut && !log->listing.awaits_run)))
        return fail(error, FAULT_INVALID,
                    "the log has no executions, which `exec` gives; " RECORD_AGAIN);
    if (!store_blocks(log, error))
        return false;
    if (is_cut || log->listing.awaits_run)
        trace_cut_short(trace, size);
    if (log->unlisted_hits)
        trace_warn(trace,
                   "executions of blocks that the log does not list count for their first "
                   "instruction only: %" PRIu64 " of them",
                   log->unlisted_hits);
    if (log->damaged_lines)
        trace_warn(trace, "damaged lines of executions were passed over: %" PRIu64 " of them",
                   log->damaged_lines);
    executed_finish(&log->executed);
    return true;
}

static bool read_log(struct stream *stream, struct trace *trace, struct error *error)
{
    struct qemu_log log = {0};
    bool is_cut;
    bool ok = executed_begin(trace, "blocks", NULL, &log.executed, error) &&
              read_lines(&log, stream, &is_cut, error) &&
              finish(&log, stream_offset(stream), is_cut || stream_was_cut(stream), error);
    table_clear(&log.listed);
    table_clear(&log.counted);
    executed_clear(&log.executed);
    return ok;
}

const struct trace_format qemu_format = {"qemu", detect, read_log};
