/* The flame graph: flame.html, with flame.js and the profile written into it. flame.js says how
 * the profile is laid out. */
#include <assert.h>

#include "tools/output/json.h"
#include "tools/output/text.h"
#include "tools/report/report.h"
#include "tools/report/tree.h"

/* A file's text as a string. The assembler reads it, so flame.mk states the dependency. */
#define EMBED(name, path)                                                                          \
    __asm__(".pushsection .rodata." #name ", \"a\"\n.globl " #name "\n.hidden " #name "\n" #name   \
            ":\n.incbin \"" path "\"\n.byte 0\n.popsection");                                      \
    extern const char(name)[]

EMBED(flame_page, "tools/report/formats/flame.html");
EMBED(flame_script, "tools/report/formats/flame.js");

/* A string or NULL, spelled as a terminal would show it. */
static void put_shown(struct json *json, const char *key, const char *text)
{
    struct buffer shown = {0};
    if (text) {
        put_terminal_text(&shown, text);
        put_u8(&shown, 0);
    }
    json->out->failed |= shown.failed;
    json_string(json, key, shown.failed ? NULL : (const char *)shown.data);
    free(shown.data);
}

static void put_numbers(struct json *json, const uint64_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        json_unsigned(json, NULL, numbers[i]);
}

static void put_modules(struct json *json, const struct profile *profile)
{
    json_open_array(json, "modules");
    for (size_t i = 0; i < profile->modules.count; i++) {
        json_open_array(json, NULL);
        put_shown(json, NULL, profile->modules.items[i].name);
        json_unsigned(json, NULL, profile->modules.items[i].is_missing);
        json_close_array(json);
    }
    json_close_array(json);
}

static bool put_functions(struct report *report, struct json *json, struct error *error)
{
    json_open_array(json, "functions");
    for (size_t i = 0; i < report->profile.functions.count; i++) {
        const struct profile_function *function = &report->profile.functions.items[i];
        json_open_array(json, NULL);
        put_shown(json, NULL, function->name);
        put_shown(json, NULL, function->file);
        const uint64_t numbers[] = {function->decl_line, function->module, function->is_unknown};
        put_numbers(json, numbers, COUNT_OF(numbers));
        char *shortened = report_short_name(report, function);
        report->out.failed |= !shortened;
        put_shown(json, NULL,
                  shortened && strcmp(shortened, function->name) != 0 ? shortened : NULL);
        free(shortened);
        json_unsigned(json, NULL, function->slice != SLICE_NONE);
        json_close_array(json);
        if (!report_flush(report, error))
            return false;
    }
    json_close_array(json);
    return true;
}

static bool put_nodes(struct report *report, struct json *json, const call_tree *tree,
                      struct error *error)
{
    const struct profile *profile = &report->profile;
    json_open_array(json, "nodes");
    const uint64_t root[] = {0, 0, 0, 0, 0, tree->items[0].first_child, 0, 0};
    size_t fields = COUNT_OF(root) - !profile->has_base;
    put_numbers(json, root, fields);
    for (size_t i = 1; i < tree->count; i++) {
        const struct tree_node *node = &tree->items[i];
        const struct profile_frame *frame = &profile->frames.items[node->frame];
        const uint64_t numbers[] = {node->parent,
                                    frame->function,
                                    frame_is_inlined(frame),
                                    (uint64_t)node->self_hits,
                                    (uint64_t)node->self_weight,
                                    node->first_child,
                                    node->next_sibling,
                                    (uint64_t)node->self_base};
        put_numbers(json, numbers, fields);
        if (!report_flush(report, error))
            return false;
    }
    json_close_array(json);
    return true;
}

/* A file is given only where it is not the function's own. */
static bool put_lines(struct report *report, struct json *json, const call_tree *tree,
                      struct error *error)
{
    const struct profile *profile = &report->profile;
    json_open_array(json, "lines");
    const uint64_t root[] = {0, 0};
    put_numbers(json, root, COUNT_OF(root));
    for (size_t i = 1; i < tree->count; i++) {
        const struct profile_frame *frame = &profile->frames.items[tree->items[i].frame];
        if (frame->file == profile->functions.items[frame->function].file)
            json_unsigned(json, NULL, 0);
        else
            put_shown(json, NULL, frame->file);
        json_unsigned(json, NULL, frame->line);
        if (!report_flush(report, error))
            return false;
    }
    json_close_array(json);
    return true;
}

static bool put_profile(struct report *report, struct json *json, const call_tree *tree,
                        struct error *error)
{
    json_open_object(json, NULL);
    put_shown(json, "title", report->title);
    put_shown(json, "event", report->event);
    put_shown(json, "unit", report->unit);
    json_string(json, "hit", report->has_ranges ? "hit" : "sample");
    put_shown(json, "base", report->base_title);
    json_bool(json, "comparesWeights", report->profile.compares_weights);
    put_modules(json, &report->profile);
    if (!put_functions(report, json, error))
        return false;
    if (!put_nodes(report, json, tree, error))
        return false;
    if (report->by_line && !put_lines(report, json, tree, error))
        return false;
    json_close_object(json);
    return true;
}

/* Write the page from `at` up to `marker`, and give what follows that. */
static const char *put_page_until(struct buffer *out, const char *at, const char *marker)
{
    const char *found = strstr(at, marker);
    assert(found);
    put_bytes(out, at, (size_t)(found - at));
    return found + strlen(marker);
}

static bool put_page(struct report *report, const call_tree *tree, struct error *error)
{
    const char *rest = put_page_until(&report->out, flame_page, "/* PROFILE */");
    struct json json;
    json_begin(&json, &report->out, JSON_IN_SCRIPT);
    bool ok = put_profile(report, &json, tree, error);
    json_end(&json);
    if (!ok)
        return false;
    rest = put_page_until(&report->out, rest, "/* SCRIPT */");
    put_text(&report->out, flame_script);
    put_text(&report->out, rest);
    return true;
}

bool write_flame(struct report *report, struct error *error)
{
    call_tree tree = {0};
    bool ok;
    if (tree_build(&report->profile, report->by_line ? TREE_BY_LINE : TREE_BY_FUNCTION, &tree))
        ok = put_page(report, &tree, error);
    else
        ok = fail_nomem(error);
    free(tree.items);
    return ok;
}
