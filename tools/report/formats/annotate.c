/* Source text with the counts of each line, the costliest file first. */
#include <unistr.h>

#include "ingest/inputs/text_decoder.h"
#include "schema/base/words.h"
#include "tools/output/text.h"
#include "tools/report/source_files.h"

enum { TIME_WIDTH = 11, TAB_WIDTH = 8, MAX_COLUMNS = 4, CELL_SIZE = 24, MIN_NUMBER_WIDTH = 5 };

enum column { RUNS, SELF_HITS, TOTAL_HITS, SELF_WEIGHT, TOTAL_WEIGHT };

static const char *const TITLES[] = {"runs", "samples", "total", "self", "total"};

struct annotator {
    struct report *report;
    enum column columns[MAX_COLUMNS];
    int widths[MAX_COLUMNS], column_count;
    struct buffer file, text; /* as it is read, and decoded */
};

static int64_t value_of(const struct covered_line *line, enum column column)
{
    const int64_t values[] = {line->runs, line->self.hits, line->total.hits, line->self.weight,
                              line->total.weight};
    return values[column];
}

static bool is_time(const struct report *report, enum column column)
{
    return column >= SELF_WEIGHT && report_is_timed(report);
}

/* No cell is wider than the busiest line's or the profile's total. */
static void choose_columns(struct annotator *annotator, const struct coverage *coverage)
{
    const struct report *report = annotator->report;
    struct line_cost all = {report->profile.hits, report->profile.weight};
    struct covered_line widest = {.self = all, .total = all};
    for (size_t i = 0; i < coverage->lines.count; i++)
        widest.runs = MAX(widest.runs, coverage->lines.items[i].runs);
    for (enum column column = RUNS; column <= TOTAL_WEIGHT; column++) {
        if (column >= SELF_WEIGHT ? !report->unit : (column == RUNS) != report->has_ranges)
            continue;
        int digits = snprintf(NULL, 0, "%lld", (long long)value_of(&widest, column));
        annotator->widths[annotator->column_count] =
            is_time(report, column) ? TIME_WIDTH : MAX(digits, (int)strlen("samples")) + 1;
        annotator->columns[annotator->column_count++] = column;
    }
}

/* Tabs become spaces, so that the columns before them do not shift the text. */
static void put_source_text(struct buffer *out, struct bytes text)
{
    for (struct bytes piece; take_through(&text, "\t", &piece);) {
        size_t start = out->size;
        put_terminal_bytes(out, piece);
        size_t width = out->size > start ? u8_mbsnlen(out->data + start, out->size - start) : 0;
        put_format(out, "%*s", (int)(TAB_WIDTH - width % TAB_WIDTH), "");
    }
    put_terminal_bytes(out, text);
}

/* As in gcov, "-" is a line without code and "#####" one that never ran. */
static void put_row(struct annotator *annotator, const struct covered_line *line,
                    const struct bytes *text)
{
    struct buffer *out = &annotator->report->out;
    for (int i = 0; i < annotator->column_count; i++) {
        int64_t value = value_of(line, annotator->columns[i]);
        const char *zero = annotator->columns[i] != RUNS ? "." : line->has_code ? "#####" : "-";
        if (value && is_time(annotator->report, annotator->columns[i]))
            report_put_weight(annotator->report, TIME_WIDTH, value);
        else if (value)
            put_format(out, "%*lld", annotator->widths[i], (long long)value);
        else
            put_format(out, "%*s", annotator->widths[i], zero);
    }
    put_format(out, " %*u:", MIN_NUMBER_WIDTH, line->number);
    if (text && text->size) {
        put_u8(out, ' ');
        put_source_text(out, *text);
    }
    put_u8(out, '\n');
}

static void put_heading(struct annotator *annotator, const struct source_file *source, int problem)
{
    struct buffer *out = &annotator->report->out;
    put_text(out, "\n== ");
    put_terminal_text(out, source->file);
    if (problem) {
        put_format(out, " (cannot be read: %s)", strerror(problem));
    } else if (!source->path) {
        put_text(out, annotator->report->source_roots.count
                          ? " (not under any --source-root)"
                          : " (for the text, name its tree with --source-root DIR)");
    } else if (strcmp(source->path, source->file) != 0) {
        put_text(out, " (read from ");
        put_terminal_text(out, source->path);
        put_u8(out, ')');
    }
    put_u8(out, '\n');
    for (int i = 0; i < annotator->column_count; i++)
        put_format(out, "%*s", annotator->widths[i], TITLES[annotator->columns[i]]);
    put_format(out, " %*s", MIN_NUMBER_WIDTH, "line");
    if (annotator->report->unit && !report_is_timed(annotator->report)) {
        put_text(out, "  (self and total in ");
        put_terminal_text(out, annotator->report->unit);
        put_u8(out, ')');
    }
    put_u8(out, '\n');
}

static bool put_file(struct annotator *annotator, const struct source_file *source,
                     struct error *error)
{
    struct report *report = annotator->report;
    buffer_reset(&annotator->file);
    int problem = source->path ? source_read(source, &annotator->file) : 0;
    put_heading(annotator, source, problem);
    buffer_reset(&annotator->text);
    if (!text_decode_all(buffer_bytes(&annotator->file), &annotator->text, error))
        return false;

    struct bytes rest = buffer_bytes(&annotator->text), text;
    const struct covered_line *line = source->lines, *end = line + source->line_count;
    for (uint32_t number = 1; take_line(&rest, true, &text); number++) {
        struct covered_line bare = {.file = source->file, .number = number};
        put_row(annotator, line < end && line->number == number ? line++ : &bare, &text);
        if (!report_flush(report, error))
            return false;
    }
    if (line < end && source->path && !problem)
        put_text(&report->out, "The file ends here, so it is not the text that was compiled.\n");
    for (; line < end; line++)
        put_row(annotator, line, NULL);
    return report_flush(report, error);
}

/* What files are ranked by: weight, else hits, else runs. */
struct ranked {
    const struct source_file *source;
    int64_t weight, hits, runs;
};

static int compare_ranks(const void *left, const void *right)
{
    const struct ranked *a = left, *b = right;
    return COMPARE(b->weight, a->weight) ?: COMPARE(b->hits, a->hits) ?: COMPARE(b->runs, a->runs) ?: COMPARE(a->source, b->source);
}

static struct ranked *rank_files(const source_list *sources)
{
    struct ranked *files = array_create(sources->count, sizeof(*files));
    for (size_t i = 0; files && i < sources->count; i++) {
        files[i].source = &sources->items[i];
        for (size_t j = 0; j < sources->items[i].line_count; j++) {
            const struct covered_line *line = &sources->items[i].lines[j];
            files[i].weight += line->self.weight;
            files[i].hits += line->self.hits;
            files[i].runs = add_counts(files[i].runs, line->runs);
        }
    }
    if (files)
        qsort(files, sources->count, sizeof(*files), compare_ranks);
    return files;
}

static void put_cost(struct report *report, struct line_cost cost)
{
    struct buffer *out = &report->out;
    put_format(out, ": %lld %s", (long long)cost.hits, report->has_ranges ? "hits" : "samples");
    if (report->unit) {
        put_format(out, ", %lld ", (long long)cost.weight);
        put_terminal_text(out, report->unit);
    }
    put_u8(out, '\n');
}

static bool put_files(struct annotator *annotator, const source_list *sources,
                      struct line_cost rest, struct error *error)
{
    struct report *report = annotator->report;
    struct ranked *files = rank_files(sources);
    if (!files)
        return fail_nomem(error);
    put_terminal_text(&report->out, report->event);
    put_cost(report, (struct line_cost){report->profile.hits, report->profile.weight});
    bool ok = true;
    size_t count = report->limit ? MIN(report->limit, sources->count) : sources->count;
    for (size_t i = 0; ok && i < count; i++)
        ok = put_file(annotator, files[i].source, error);
    free(files);
    if (count < sources->count)
        put_format(&report->out, "\n== and %zu more file%s\n", sources->count - count,
                   plural(sources->count - count));
    if (rest.hits || rest.weight) {
        put_text(&report->out, "\n== code without lines");
        put_text(&report->out, report->exe.size ? ", or of other builds" : "");
        put_cost(report, rest);
    }
    return ok;
}

bool write_annotate(struct report *report, struct error *error)
{
    struct annotator annotator = {.report = report};
    struct coverage coverage = {0};
    source_list sources = {0};
    struct line_cost rest;
    bool ok = (!report->has_ranges || coverage_count(&coverage, report, report->event, error)) &&
              coverage_add_costs(&coverage, report, &rest, error);
    coverage_sort(&coverage);
    choose_columns(&annotator, &coverage);
    ok = ok && source_list_find(&coverage, report, &sources, error) &&
         put_files(&annotator, &sources, rest, error);
    free(annotator.text.data);
    free(annotator.file.data);
    source_list_clear(&sources);
    coverage_clear(&coverage);
    return ok;
}
