/* A line for each stack: its functions from the outermost in, and its count. */
#include "tools/output/text.h"
#include "tools/report/report.h"
#include "tools/report/tree.h"

/* The format has no way to quote its separator. */
static void put_name(struct buffer *out, const char *name)
{
    size_t start = out->size;
    put_terminal_text(out, name);
    for (uint8_t *at; out->data && (at = memchr(out->data + start, ';', out->size - start));) {
        *at = ':';
        start = (size_t)(at - out->data);
    }
}

bool write_folded(struct report *report, struct error *error)
{
    const struct profile *profile = &report->profile;
    call_tree tree;
    struct buffer line = {0};
    bool ok = tree_build(profile, TREE_BY_NAME, &tree);
    size_t *sizes = ok ? array_create(tree.count, sizeof(*sizes)) : NULL; /* of `line`, by node */
    ok = sizes || fail_nomem(error);
    for (struct tree_walk walk = {0}; ok && tree_step(&tree, &walk);) {
        const struct tree_node *node = &tree.items[walk.node];
        if (walk.leaving || !node->total_hits)
            continue;
        line.size = sizes[node->parent];
        if (node->parent)
            put_u8(&line, ';');
        put_name(&line, profile->functions.items[profile->frames.items[node->frame].function].name);
        sizes[walk.node] = line.size;
        if (!node->self_hits)
            continue;
        put_bytes(&report->out, line.data, line.size);
        put_u8(&report->out, ' ');
        put_decimal(&report->out, (uint64_t)node->self_hits);
        put_u8(&report->out, '\n');
        ok = (!line.failed || fail_nomem(error)) && report_flush(report, error);
    }
    free(sizes);
    free(line.data);
    free(tree.items);
    return ok;
}
