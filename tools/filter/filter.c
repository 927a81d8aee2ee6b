/* Cuts the log into lines where that is needed, and puts what the formats find under them. */
#include "tools/filter/filter.h"

#include "tools/filter/formats/formats.h"
#include "tools/filter/formats/markers.h"

/* A longer line is only copied. */
enum { MAX_LINE = 64 << 10 };
enum { WRITE_SIZE = 256 << 10, MIN_INDENT = 8, MAX_INDENT = 64 };

struct filter {
    const struct filter_options *options;
    struct annotator annotator;
    struct log log;
    uint8_t unfinished[MAX_LINE]; /* the start of a line, already written */
    size_t unfinished_size;       /* beyond MAX_LINE, it is too long and not kept */
    uint8_t uncoloured[MAX_LINE];
    bool crlf;               /* how the last line that was read ended */
    uint8_t out[WRITE_SIZE]; /* gathers small pieces into one write */
    size_t out_size;
};

struct filter *filter_create(const struct filter_options *options)
{
    struct filter *filter = calloc(1, sizeof(*filter));
    if (filter) {
        filter->options = filter->annotator.options = options;
        filter->log.annotator = &filter->annotator;
    }
    return filter;
}

void filter_destroy(struct filter *filter)
{
    if (!filter)
        return;
    log_forget(&filter->log);
    annotator_clear(&filter->annotator);
    free(filter);
}

static void flush(struct filter *filter)
{
    if (filter->out_size)
        filter->options->write(filter->options->context,
                               (struct bytes){filter->out, filter->out_size});
    filter->out_size = 0;
}

static void send(void *context, struct bytes text)
{
    struct filter *filter = context;
    if (text.size > WRITE_SIZE / 8 || text.size > WRITE_SIZE - filter->out_size)
        flush(filter);
    if (text.size > WRITE_SIZE / 8) {
        filter->options->write(filter->options->context, text);
    } else if (text.size) {
        memcpy(filter->out + filter->out_size, text.data, text.size);
        filter->out_size += text.size;
    }
}

static void release(struct filter *filter)
{
    held_release(&filter->annotator.held, send, filter);
}

/* Without the memory to hold it, the log is still copied. */
static void emit(struct filter *filter, struct bytes text)
{
    struct held_output *held = &filter->annotator.held;
    if (held->appended) {
        put_bytes(&held->text, text.data, text.size);
        if (!held->text.failed)
            return;
        release(filter);
    }
    send(filter, text);
}

static void emit_added(struct filter *filter, struct bytes added)
{
    struct held_output *held = &filter->annotator.held;
    if (held_is_final(held))
        release(filter);
    held_append_line(held);
    emit(filter, added);
}

/* The line without a terminal's colour sequences. */
static struct bytes uncolour(struct filter *filter, struct bytes line)
{
    if (!text_has(line, "\033["))
        return line;
    size_t size = 0;
    while (line.size) {
        if (take_prefix(&line, "\033[")) {
            while (line.size && line.data[0] >= '0' && line.data[0] <= ';')
                line = text_from(line, 1);
        } else {
            filter->uncoloured[size++] = line.data[0];
        }
        line = text_from(line, MIN(line.size, 1));
    }
    return (struct bytes){filter->uncoloured, size};
}

static void try_formats(struct log *log, struct bytes text)
{
    static bool (*const formats[])(struct log *, struct bytes) = {
        read_java,     read_markup,   read_tombstone, read_coredump, read_sanitizer,
        read_valgrind, read_segfault, read_glibc,     read_kernel,   read_bare};
    for (size_t i = 0; i < COUNT_OF(formats) && !formats[i](log, bytes_trim(text)); i++)
        continue;
}

/* Read a line that has a marker, given without its "\n". True if there is something to add. */
static bool read_line(struct filter *filter, struct bytes line, bool is_whole)
{
    if (line.size > MAX_LINE || !filter->options->finder) {
        annotator_skip_lines(&filter->annotator);
        return false;
    }
    if (is_whole)
        filter->crlf = take_suffix(&line, "\r");
    line = uncolour(filter, line);
    struct bytes text = line;
    skip_blanks(&text);
    size_t indent = line.size - text.size + 4;
    annotator_begin_line(&filter->annotator, MIN(MAX(indent, MIN_INDENT), MAX_INDENT),
                         filter->crlf ? "\r\n" : "\n");
    /* What a lone CR divides must not be read as one frame. */
    for (struct bytes part; take_through(&text, "\r", &part);)
        try_formats(&filter->log, part);
    try_formats(&filter->log, text);
    if (filter->annotator.added.failed)
        annotator_out_of_memory(&filter->annotator);
    return filter->annotator.added.size && !filter->annotator.added.failed;
}

static void keep_unfinished(struct filter *filter, struct bytes text)
{
    size_t size = filter->unfinished_size + text.size;
    if (text.size && size <= MAX_LINE)
        memcpy(filter->unfinished + filter->unfinished_size, text.data, text.size);
    filter->unfinished_size = MIN(size, MAX_LINE + 1);
}

static bool read_unfinished(struct filter *filter, bool is_whole)
{
    struct bytes line = {filter->unfinished, filter->unfinished_size};
    filter->unfinished_size = 0;
    if (line.size && line.size <= MAX_LINE &&
        (log_reads_every_line(&filter->log) || find_marker(line) < line.size))
        return read_line(filter, line, is_whole);
    annotator_skip_lines(&filter->annotator);
    return false;
}

/* Write the input from *written to `end`, and under it what was added. */
static void emit_through(struct filter *filter, struct bytes text, size_t *written, size_t end)
{
    emit(filter, text_from(text_before(text, end), *written));
    emit_added(filter, buffer_bytes(&filter->annotator.added));
    *written = end;
}

static size_t line_size(struct bytes text)
{
    const uint8_t *end = memchr(text.data, '\n', text.size);
    return end ? (size_t)(end - text.data) : text.size;
}

void filter_feed(struct filter *filter, struct bytes text)
{
    if (!text.size)
        return;
    struct bytes tail = last_part(text, '\n'), lines = text_before(text, text.size - tail.size);
    size_t at = 0, written = 0;
    if (filter->options->finder)
        candidates_age(filter->options->finder);
    if (lines.size && filter->unfinished_size) {
        at = line_size(lines) + 1;
        keep_unfinished(filter, text_before(lines, at - 1));
        if (read_unfinished(filter, true))
            emit_through(filter, text, &written, at);
    }
    while (at < lines.size) {
        struct bytes rest = text_from(lines, at);
        size_t end = log_reads_every_line(&filter->log) ? 0 : find_marker(rest);
        if (line_size(rest) < end)
            annotator_skip_lines(&filter->annotator);
        if (end == rest.size)
            break;
        end += line_size(text_from(rest, end));
        at += end + 1;
        if (read_line(filter, last_part(text_before(rest, end), '\n'), true))
            emit_through(filter, text, &written, at);
    }
    keep_unfinished(filter, tail);
    emit(filter, text_from(text, written));
    if (!filter->annotator.has_frame || filter->unfinished_size > MAX_LINE ||
        held_is_final(&filter->annotator.held))
        release(filter);
    flush(filter);
}

bool filter_is_holding(const struct filter *filter)
{
    return filter->annotator.held.appended;
}

void filter_release(struct filter *filter)
{
    release(filter);
    flush(filter);
}

void filter_date_log(struct filter *filter, int64_t written)
{
    filter->annotator.written = written;
}

void filter_watch_writers(struct filter *filter, int descriptor)
{
    processes_watch_writers(&filter->annotator.processes, descriptor);
}

bool filter_end_log(struct filter *filter, bool more_follows)
{
    if (read_unfinished(filter, false)) {
        struct bytes added = buffer_bytes(&filter->annotator.added);
        emit(filter, bytes_of_string(filter->annotator.ending));
        if (!more_follows)
            take_suffix(&added, filter->annotator.ending);
        emit_added(filter, added);
    }
    filter_release(filter);
    log_forget(&filter->log);
    filter->crlf = false;
    filter->annotator.departure = LEFT_BY_CALL;
    annotator_skip_lines(&filter->annotator);
    bool had_frame = filter->annotator.has_seen_frame;
    filter->annotator.has_seen_frame = false;
    return had_frame;
}

bool filter_summary(const struct filter *filter, strings *ret)
{
    return summary_lines(&filter->annotator.summary, filter->options->finder, ret);
}
