/* Hits and weight per function or line, in itself and with all that it calls. */
#include "schema/base/intern.h"
#include "schema/traces/trace_tables.h"
#include "tools/output/json.h"
#include "tools/output/text.h"
#include "tools/report/report.h"
#include "tools/report/tree.h"

struct row {
    const struct profile_function *function;
    const char *file;
    uint32_t line;
    uint32_t open; /* how often it is on the walk's stack: recursion counts once */
    int64_t self_hits, total_hits, self_weight, total_weight;
};

typedef VEC(struct row) rows;

static bool add_up(const struct report *report, const call_tree *tree, rows *ret)
{
    struct intern keys = {0};
    bool ok = true;
    for (struct tree_walk walk = {0}; tree_step(tree, &walk);) {
        const struct tree_node *node = &tree->items[walk.node];
        const struct profile_frame *frame = &report->profile.frames.items[node->frame];
        const struct profile_function *function = &report->profile.functions.items[frame->function];
        struct row fresh = {function, report->by_line ? frame->file : function->file,
                            .line = report->by_line ? frame->line : function->decl_line};
        const uint64_t key[] = {(uint64_t)frame->function << 32 | fresh.line,
                                (uintptr_t)fresh.file};
        bool is_new;
        uint32_t number = intern_words(&keys, key, COUNT_OF(key), NULL, &is_new);
        if (!(ok = number && (!is_new || vec_push(ret, fresh)) && ret->items))
            break;
        struct row *row = &ret->items[number - 1];
        if (walk.leaving) {
            row->open--;
            continue;
        }
        row->self_hits += node->self_hits;
        row->self_weight += node->self_weight;
        if (!row->open++) {
            row->total_hits += node->total_hits;
            row->total_weight += node->total_weight;
        }
    }
    intern_clear(&keys);
    return ok;
}

static int compare_rows(const void *left, const void *right)
{
    const struct row *a = left, *b = right;
    return COMPARE(b->self_weight, a->self_weight)     ?: COMPARE(b->self_hits, a->self_hits)
           ?: COMPARE(b->total_weight, a->total_weight) ?: COMPARE(b->total_hits, a->total_hits)
           ?: strcmp(a->function->name, b->function->name) ?: strcmp(a->file ?: "", b->file ?: "")
           ?: COMPARE(a->line, b->line) ?: COMPARE(a->function, b->function);
}

static bool is_timed(const struct report *report)
{
    return report->unit && !strcmp(report->unit, UNIT_TIME);
}

static void put_weight(struct report *report, int width, int64_t weight)
{
    static const char *const units[] = {"ns", "us", "ms", "s"};
    double amount = (double)weight;
    size_t unit = 0;
    for (; is_timed(report) && amount >= 999.995 && unit + 1 < COUNT_OF(units); unit++)
        amount /= 1000;
    if (is_timed(report))
        put_format(&report->out, "%*.*f %-*s", MAX(width - 3, 0), unit ? 2 : 0, amount,
                   width ? 2 : 0, units[unit]);
    else
        put_format(&report->out, "%*lld", width, (long long)weight);
}

static void put_costs(struct report *report, int64_t hits, int64_t weight)
{
    const struct profile *profile = &report->profile;
    double share = profile->weight ? (double)weight / (double)profile->weight
                                   : (double)hits / (double)MAX(profile->hits, 1);
    put_format(&report->out, "%6.2f%% %9lld ", 100 * share, (long long)hits);
    if (report->unit)
        put_weight(report, 12, weight);
    put_u8(&report->out, ' ');
}

static void put_text_row(struct report *report, const struct row *row)
{
    struct buffer *out = &report->out;
    put_costs(report, row->self_hits, row->self_weight);
    put_costs(report, row->total_hits, row->total_weight);
    put_u8(out, ' ');
    put_terminal_text(out, row->function->name);
    if (row->file && report->by_line) {
        put_text(out, "  ");
        put_terminal_text(out, row->file);
        put_format(out, ":%u", row->line);
    }
    if (row->function->module && !row->function->is_unknown) {
        put_text(out, "  (");
        put_terminal_text(out, report->profile.modules.items[row->function->module].name);
        put_u8(out, ')');
    }
    put_u8(out, '\n');
}

static void put_heading(struct report *report)
{
    struct buffer *out = &report->out;
    put_text(out, "# ");
    put_terminal_text(out, report->event);
    put_format(out, ": %lld %s", (long long)report->profile.hits,
               report->has_ranges ? "executed ranges" : "samples");
    if (report->unit) {
        put_text(out, ", ");
        put_weight(report, 0, report->profile.weight);
        put_u8(out, ' ');
        put_terminal_text(out, is_timed(report) ? "in all" : report->unit);
    }
    int width = report->unit ? 12 : 0;
    const char *weight = !report->unit ? "" : is_timed(report) ? "time" : "weight";
    put_format(out, "\n#%6s %9s %*s %7s %9s %*s  %s\n", "self", "hits", width, weight, "total",
               "hits", width, weight, report->by_line ? "function and line" : "function");
}

static void put_json_weight(const struct report *report, struct json *json, const char *key,
                            int64_t weight)
{
    if (report->unit)
        json_signed(json, key, weight);
    else
        json_null(json, key);
}

static void put_json_row(const struct report *report, struct json *json, const struct row *row)
{
    const struct profile_module *module = &report->profile.modules.items[row->function->module];
    json_open_row(json);
    json_string(json, "function", row->function->is_unknown ? "[unknown]" : row->function->name);
    json_string(json, "module", row->function->module ? module->path : NULL);
    json_string(json, "build_id", module->build_id);
    json_string(json, "file", row->file);
    json_optional(json, "line", row->line, row->line);
    json_signed(json, "self_hits", row->self_hits);
    json_signed(json, "total_hits", row->total_hits);
    put_json_weight(report, json, "self_weight", row->self_weight);
    put_json_weight(report, json, "total_weight", row->total_weight);
    json_string(json, "unit", report->unit);
    json_close_object(json);
}

static size_t shown_count(const struct report *report, const rows *table)
{
    return report->limit ? MIN(report->limit, table->count) : table->count;
}

static bool put_json_table(struct report *report, const rows *table, struct error *error)
{
    struct json json;
    json_begin_rows(&json, &report->out);
    bool ok = true;
    for (size_t i = 0; ok && i < shown_count(report, table); i++) {
        put_json_row(report, &json, &table->items[i]);
        ok = report_flush(report, error);
    }
    json_end_rows(&json);
    return ok;
}

static bool put_text_table(struct report *report, const rows *table, struct error *error)
{
    put_heading(report);
    size_t count = shown_count(report, table);
    for (size_t i = 0; i < count; i++) {
        put_text_row(report, &table->items[i]);
        if (!report_flush(report, error))
            return false;
    }
    if (count < table->count)
        put_format(&report->out, "# and %zu more\n", table->count - count);
    return true;
}

/* False when memory runs out. */
static bool make_table(const struct report *report, rows *ret)
{
    call_tree tree = {0};
    bool ok =
        tree_build(&report->profile, report->by_line ? TREE_BY_LINE : TREE_BY_FUNCTION, &tree);
    if (ok)
        ok = add_up(report, &tree, ret);
    free(tree.items);
    vec_sort(ret, compare_rows);
    return ok;
}

bool write_top(struct report *report, struct error *error)
{
    rows table = {0};
    bool ok;
    if (!make_table(report, &table))
        ok = fail_nomem(error);
    else if (report->json)
        ok = put_json_table(report, &table, error);
    else
        ok = put_text_table(report, &table, error);
    free(table.items);
    return ok;
}
