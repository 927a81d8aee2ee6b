/* The costliest rows, as a table or as JSON. */
#include <unistr.h>

#include "tools/output/json.h"
#include "tools/output/text.h"
#include "tools/report/top_rows.h"

enum { MAX_SLICE_WIDTH = 40 };

struct columns {
    int slices[SLICE_KINDS]; /* their widths */
};

static void put_costs(struct report *report, int64_t hits, int64_t weight)
{
    put_format(&report->out, "%6.2f%% %9lld ",
               100 * share_of_profile(&report->profile, hits, weight), (long long)hits);
    if (report->unit)
        report_put_weight(report, 12, weight);
    put_u8(&report->out, ' ');
}

static void put_change(struct report *report, double change, int64_t hits, int64_t weight,
                       int64_t base)
{
    put_format(&report->out, "%+7.2f%% %6.2f%% %6.2f%%  ", 100 * change,
               100 * share_of_profile(&report->profile, hits, weight),
               100 * share_of_base(&report->profile, base));
}

/* In characters. */
static size_t width_from(const struct buffer *out, size_t start)
{
    return out->size > start ? u8_mbsnlen(out->data + start, out->size - start) : 0;
}

/* Pad it, if another column follows. */
static void put_slice(struct report *report, const struct columns *columns, size_t number,
                      const char *text)
{
    size_t start = report->out.size;
    put_terminal_text(&report->out, text);
    if (report->slices[number + 1] || !report->by_slices_alone)
        put_format(&report->out, "%*s",
                   MAX(columns->slices[number] - (int)width_from(&report->out, start), 0) + 2, "");
}

static void put_function(struct report *report, const struct top_row *row)
{
    struct buffer *out = &report->out;
    char *name = report_short_name(report, row->function);
    out->failed |= !name;
    put_terminal_text(out, name ?: "");
    free(name);
    if (row->file && report->by_line) {
        put_text(out, "  ");
        put_terminal_text(out, row->file);
        put_format(out, ":%u", row->line);
    }
    if (row->function->module && !row->function->is_unknown && !report->by_module) {
        put_text(out, "  (");
        put_terminal_text(out, report->profile.modules.items[row->function->module].name);
        put_u8(out, ')');
    }
}

static void put_text_row(struct report *report, const struct columns *columns,
                         const struct top_row *row)
{
    if (report->profile.has_base) {
        put_change(report, row->self_change, row->self_hits, row->self_weight, row->self_base);
        put_change(report, row->total_change, row->total_hits, row->total_weight, row->total_base);
    } else {
        put_costs(report, row->self_hits, row->self_weight);
        put_costs(report, row->total_hits, row->total_weight);
        put_u8(&report->out, ' ');
    }
    for (size_t i = 0; row->slices[i]; i++)
        put_slice(report, columns, i, row->slices[i]->name);
    if (row->function)
        put_function(report, row);
    put_u8(&report->out, '\n');
}

static void put_totals(struct report *report, int64_t hits, int64_t weight, bool has_weight)
{
    put_format(&report->out, ": %lld %s", (long long)hits,
               report->has_ranges ? "executed ranges" : "samples");
    if (has_weight) {
        put_text(&report->out, ", ");
        report_put_weight(report, 0, weight);
        put_u8(&report->out, ' ');
        put_terminal_text(&report->out, report_is_timed(report) ? "in all" : report->unit);
    }
    put_u8(&report->out, '\n');
}

static void put_heading(struct report *report, const struct columns *columns)
{
    const struct profile *profile = &report->profile;
    struct buffer *out = &report->out;
    put_text(out, "# ");
    put_terminal_text(out, report->event);
    put_totals(report, profile->hits, profile->weight, report->unit);
    int width = report->unit ? 12 : 0;
    const char *weight = !report->unit ? "" : report_is_timed(report) ? "time" : "weight";
    if (profile->has_base) {
        put_text(out, "# base, ");
        put_terminal_text(out, report->base_title);
        put_totals(report, report->base_hits, profile->base_cost, profile->compares_weights);
        put_format(out, "#%7s %7s %7s  %8s %7s %7s  ", "change", "self", "base", "change", "total",
                   "base");
    } else {
        put_format(out, "#%6s %9s %*s %7s %9s %*s  ", "self", "hits", width, weight, "total",
                   "hits", width, weight);
    }
    for (size_t i = 0; report->slices[i]; i++)
        put_slice(report, columns, i, slice_name(report->slices[i]));
    if (!report->by_slices_alone)
        put_text(out, report->by_module ? "module"
                      : report->by_line ? "function and line"
                                        : "function");
    put_u8(out, '\n');
}

static void put_json_weight(const struct report *report, struct json *json, const char *key,
                            int64_t weight)
{
    json_optional(json, key, (uint64_t)weight, report->unit);
}

static void put_json_function(struct report *report, struct json *json, const struct top_row *row)
{
    const struct profile_function *function = row->function;
    const struct profile_module *module = &report->profile.modules.items[function->module];
    if (!report->by_module) {
        char *name = report_short_name(report, function);
        bool is_lump = function->is_unknown && !function->has_bounds;
        report->out.failed |= !name;
        json_string(json, "function", is_lump ? "[unknown]" : function->name);
        json_string(json, "short_name", is_lump ? "[unknown]" : name);
        json_string(json, "linkage_name", function->linkage_name);
        free(name);
    }
    json_string(json, "module", function->module ? module->path : NULL);
    json_string(json, "build_id", module->build_id);
    if (!report->by_module) {
        json_string(json, "file", row->file);
        json_optional(json, "line", row->line, row->line);
    }
}

static void put_json_row(struct report *report, struct json *json, const struct top_row *row)
{
    const struct profile *profile = &report->profile;
    json_open_row(json);
    for (size_t i = 0; row->slices[i]; i++)
        json_string(json, slice_name(row->slices[i]->slice), row->slices[i]->name);
    if (row->function)
        put_json_function(report, json, row);
    json_signed(json, "self_hits", row->self_hits);
    json_signed(json, "total_hits", row->total_hits);
    put_json_weight(report, json, "self_weight", row->self_weight);
    put_json_weight(report, json, "total_weight", row->total_weight);
    json_string(json, "unit", report->unit);
    if (profile->has_base) {
        json_real(json, "self_share", share_of_profile(profile, row->self_hits, row->self_weight));
        json_real(json, "total_share",
                  share_of_profile(profile, row->total_hits, row->total_weight));
        json_real(json, "base_self_share", share_of_base(profile, row->self_base));
        json_real(json, "base_total_share", share_of_base(profile, row->total_base));
        json_real(json, "self_change", row->self_change);
        json_real(json, "total_change", row->total_change);
    }
    json_close_object(json);
}

static bool put_json_table(struct report *report, const struct top_row *rows, size_t count,
                           struct error *error)
{
    struct json json;
    json_begin_rows(&json, &report->out);
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        put_json_row(report, &json, &rows[i]);
        ok = report_flush(report, error);
    }
    json_end_rows(&json);
    return ok;
}

/* On a terminal, as many as fill the screen: a long row takes several lines. */
static bool put_text_table(struct report *report, const top_rows *table, size_t count,
                           struct error *error)
{
    struct columns columns = {0};
    for (size_t k = 0; report->slices[k]; k++) {
        size_t width = strlen(slice_name(report->slices[k]));
        for (size_t i = 0; i < count; i++)
            width =
                MAX(width, table->items[i].slices[k] ? strlen(table->items[i].slices[k]->name) : 0);
        columns.slices[k] = (int)MIN(width, MAX_SLICE_WIDTH);
    }
    put_heading(report, &columns);
    size_t shown = 0;
    for (size_t lines = 0; shown < count; shown++) {
        size_t start = report->out.size;
        put_text_row(report, &columns, &table->items[shown]);
        lines +=
            report->width ? (MAX(width_from(&report->out, start), 2) - 2) / report->width + 1 : 0;
        if (shown && lines > report->limit) {
            report->out.size = start;
            break;
        }
        if (!report_flush(report, error))
            return false;
    }
    if (shown < table->count)
        put_format(&report->out, "# and %zu more%s\n", table->count - shown,
                   report->width ? "; -n 0 shows all" : "");
    return true;
}

bool write_top(struct report *report, struct error *error)
{
    top_rows table = {0};
    bool ok = top_rows_make(report, &table) || fail_nomem(error);
    size_t count = report->limit ? MIN(report->limit, table.count) : table.count;
    if (ok)
        ok = report->json ? put_json_table(report, table.items, count, error)
                          : put_text_table(report, &table, count, error);
    free(table.items);
    return ok;
}
