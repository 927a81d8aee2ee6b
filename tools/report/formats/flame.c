/* The flame graph: flame.html, with flame.js and the profile written into it. flame.js says how
 * the profile is laid out. */
#include <assert.h>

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

/* JSON for a string or NULL, spelled as a terminal would show it. It has no '<', with which a name
 * could end the script element or start a comment in it. */
static void put_string(struct buffer *out, const char *text)
{
    struct buffer shown = {0}, json = {0};
    put_terminal_text(&shown, text ?: "");
    put_u8(&shown, 0);
    put_json_string(&json, text && !shown.failed ? (const char *)shown.data : NULL);
    for (size_t i = 0; i < json.size; i++) {
        if (json.data[i] == '<')
            put_text(out, "\\u003c");
        else
            put_u8(out, json.data[i]);
    }
    out->failed |= shown.failed || json.failed;
    free(shown.data);
    free(json.data);
}

static void put_field(struct buffer *out, const char *name, const char *text)
{
    put_format(out, "\"%s\":", name);
    put_string(out, text);
    put_u8(out, ',');
}

static void put_numbers(struct buffer *out, const uint64_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        put_u8(out, ',');
        put_decimal(out, numbers[i]);
    }
}

static void put_modules(struct buffer *out, const struct profile *profile)
{
    put_text(out, "\"modules\":[");
    for (size_t i = 0; i < profile->modules.count; i++) {
        put_text(out, i ? ",[" : "[");
        put_string(out, profile->modules.items[i].name);
        put_format(out, ",%d]", profile->modules.items[i].is_missing);
    }
    put_text(out, "],");
}

static bool put_functions(struct report *report, struct error *error)
{
    struct buffer *out = &report->out;
    put_text(out, "\n\"functions\":[");
    for (size_t i = 0; i < report->profile.functions.count; i++) {
        const struct profile_function *function = &report->profile.functions.items[i];
        put_text(out, i ? ",\n[" : "[");
        put_string(out, function->name);
        put_u8(out, ',');
        put_string(out, function->file);
        const uint64_t numbers[] = {function->decl_line, function->module, function->is_unknown};
        put_numbers(out, numbers, COUNT_OF(numbers));
        put_u8(out, ']');
        if (!report_flush(report, error))
            return false;
    }
    put_text(out, "],");
    return true;
}

static bool put_nodes(struct report *report, const call_tree *tree, struct error *error)
{
    struct buffer *out = &report->out;
    const struct profile *profile = &report->profile;
    put_format(out, "\n\"nodes\":[0,0,0,0,0,%u,0", tree->items[0].first_child);
    for (size_t i = 1; i < tree->count; i++) {
        const struct tree_node *node = &tree->items[i];
        const struct profile_frame *frame = &profile->frames.items[node->frame];
        const uint64_t numbers[] = {node->parent,
                                    frame->function,
                                    frame->inlined,
                                    (uint64_t)node->self_hits,
                                    (uint64_t)node->self_weight,
                                    node->first_child,
                                    node->next_sibling};
        put_numbers(out, numbers, COUNT_OF(numbers));
        if (!report_flush(report, error))
            return false;
    }
    put_u8(out, ']');
    return true;
}

/* A file is given only where it is not the function's own. */
static bool put_lines(struct report *report, const call_tree *tree, struct error *error)
{
    struct buffer *out = &report->out;
    const struct profile *profile = &report->profile;
    put_text(out, ",\n\"lines\":[0,0");
    for (size_t i = 1; i < tree->count; i++) {
        const struct profile_frame *frame = &profile->frames.items[tree->items[i].frame];
        put_u8(out, ',');
        if (frame->file == profile->functions.items[frame->function].file)
            put_u8(out, '0');
        else
            put_string(out, frame->file);
        put_numbers(out, &(uint64_t){frame->line}, 1);
        if (!report_flush(report, error))
            return false;
    }
    put_u8(out, ']');
    return true;
}

static bool put_profile(struct report *report, const call_tree *tree, struct error *error)
{
    struct buffer *out = &report->out;
    put_u8(out, '{');
    put_field(out, "title", report->title);
    put_field(out, "event", report->event);
    put_field(out, "unit", report->unit);
    put_field(out, "hit", report->has_ranges ? "hit" : "sample");
    put_modules(out, &report->profile);
    bool ok = put_functions(report, error) && put_nodes(report, tree, error) &&
              (!report->by_line || put_lines(report, tree, error));
    put_u8(out, '}');
    return ok;
}

/* Write the page from `at` up to `marker`, and give what follows that. */
static const char *put_page_until(struct buffer *out, const char *at, const char *marker)
{
    const char *found = strstr(at, marker);
    assert(found);
    put_bytes(out, at, (size_t)(found - at));
    return found + strlen(marker);
}

bool write_flame(struct report *report, struct error *error)
{
    call_tree tree = {0};
    bool ok =
        tree_build(&report->profile, report->by_line ? TREE_BY_LINE : TREE_BY_FUNCTION, &tree) ||
        fail_nomem(error);
    if (ok) {
        const char *rest = put_page_until(&report->out, flame_page, "/* PROFILE */");
        ok = put_profile(report, &tree, error);
        rest = put_page_until(&report->out, rest, "/* SCRIPT */");
        put_text(&report->out, flame_script);
        put_text(&report->out, rest);
    }
    free(tree.items);
    return ok;
}
