/* An lcov tracefile, as genhtml reads it: a record for each source file. */
#include "tools/output/text.h"
#include "tools/report/source_files.h"

struct function_run {
    const struct covered_function *items;
    size_t count;
};

/* A comma would end the name, and a file's names must differ. */
static void put_name(struct buffer *out, struct function_run functions, size_t index)
{
    const struct covered_function *function = &functions.items[index];
    size_t start = out->size;
    put_terminal_text(out, function->name);
    for (size_t i = start; i < out->size; i++)
        if (out->data[i] == ',')
            out->data[i] = ';';
    if ((index && function[-1].name == function->name) ||
        (index + 1 < functions.count && function[1].name == function->name))
        put_format(out, ":%u", function->line);
    put_u8(out, '\n');
}

static void put_functions(struct buffer *out, struct function_run functions)
{
    size_t entered = 0;
    for (size_t i = 0; i < functions.count; i++) {
        put_format(out, "FN:%u,", functions.items[i].line);
        put_name(out, functions, i);
    }
    for (size_t i = 0; i < functions.count; i++) {
        put_format(out, "FNDA:%lld,", (long long)functions.items[i].entries);
        put_name(out, functions, i);
        entered += functions.items[i].entries > 0;
    }
    put_format(out, "FNF:%zu\nFNH:%zu\n", functions.count, entered);
}

static void put_record(struct buffer *out, const struct source_file *source,
                       struct function_run functions)
{
    put_text(out, "TN:\nSF:");
    put_terminal_text(out, source->path ?: source->file);
    put_u8(out, '\n');
    put_functions(out, functions);
    size_t run = 0;
    for (size_t i = 0; i < source->line_count; i++) {
        put_format(out, "DA:%u,%lld\n", source->lines[i].number, (long long)source->lines[i].runs);
        run += source->lines[i].runs > 0;
    }
    put_format(out, "LF:%zu\nLH:%zu\nend_of_record\n", source->line_count, run);
}

/* Both lists are in the order of their files, and each function's file has lines. */
static bool put_records(struct report *report, const struct coverage *coverage,
                        const source_list *sources, struct error *error)
{
    size_t next = 0;
    for (size_t i = 0; i < sources->count; i++) {
        struct function_run functions = {0};
        for (; next < coverage->functions.count &&
               coverage->functions.items[next].file == sources->items[i].file;
             next++)
            if (!functions.count++)
                functions.items = &coverage->functions.items[next];
        put_record(&report->out, &sources->items[i], functions);
        if (!report_flush(report, error))
            return false;
    }
    return true;
}

static bool explain_emptiness(const struct report *report, struct error *error)
{
    if (!report->has_ranges)
        return fail(error, FAULT_INVALID,
                    "samples are not coverage: they miss most of what runs. lcov needs a QEMU log "
                    "or an etrace file; --format annotate shows samples per line");
    return fail(error, FAULT_NOT_FOUND, "no coverage: %s",
                report->exe.size
                    ? "the build that --exe names did not run, or the archive has no lines for it"
                    : "the archive has no lines for any build that ran");
}

bool write_lcov(struct report *report, struct error *error)
{
    struct coverage coverage = {0};
    source_list sources = {0};
    bool ok = coverage_count(&coverage, report, NULL, error) &&
              (coverage.lines.count || explain_emptiness(report, error));
    coverage_sort(&coverage);
    ok = ok && source_list_find(&coverage, report, &sources, error) &&
         put_records(report, &coverage, &sources, error);
    source_list_clear(&sources);
    coverage_clear(&coverage);
    return ok;
}
