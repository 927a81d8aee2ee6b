/* Callgrind's text format: each function's own cost by line, and the cost of each call it makes.
 *
 * Readers take the inclusive cost of a function that is called to be that of the calls to it. So a
 * recursive call carries no cost, and a function that is called, but is also outermost in some
 * stack, gets a made-up caller there. */
#include <ctype.h>
#include <inttypes.h>

#include "schema/base/sort.h"
#include "tools/output/text.h"
#include "tools/report/report.h"
#include "tools/report/tree.h"

#define NO_FUNCTION UINT32_MAX

struct cost {
    uint32_t function, line;
    uint32_t callee; /* NO_FUNCTION for the function's own cost */
    int64_t calls, hits, weight;
};

/* Readers know a function by its file and name, so those that share both are counted as one. */
struct function_state {
    uint32_t same_as;
    uint32_t file;   /* the same number for the same file */
    uint32_t active; /* how often it is on the stack */
    bool is_called, is_named, file_is_named;
};

struct writer {
    struct report *report;
    const struct profile *profile;
    call_tree tree;
    struct function_state *states; /* one more than there are functions: the made-up caller */
    bool *named_modules;
    uint32_t root;
    VEC(struct cost) costs;
};

static const struct profile_function *function_at(const struct writer *writer, uint32_t number)
{
    static const struct profile_function root = {.name = "[root]"};
    return number == writer->root ? &root : &writer->profile->functions.items[number];
}

static int compare_functions(const void *a, const void *b, void *writer)
{
    const struct profile_function *x = function_at(writer, *(const uint32_t *)a);
    const struct profile_function *y = function_at(writer, *(const uint32_t *)b);
    int order = strcmp(x->file ? x->file : "", y->file ? y->file : "");
    order = order ? order : strcmp(x->name, y->name);
    return order ? order : COMPARE(*(const uint32_t *)a, *(const uint32_t *)b);
}

static bool group_functions(struct writer *writer)
{
    uint32_t *order = array_create((size_t)writer->root + 1, sizeof(*order));
    if (!order)
        return false;
    for (uint32_t i = 0; i <= writer->root; i++)
        order[i] = i;
    qsort_r(order, (size_t)writer->root + 1, sizeof(*order), compare_functions, writer);
    for (uint32_t i = 0; i <= writer->root; i++) {
        struct function_state *state = &writer->states[order[i]];
        state->same_as = state->file = order[i];
        if (!i || function_at(writer, order[i - 1])->file != function_at(writer, order[i])->file)
            continue;
        state->file = writer->states[order[i - 1]].file;
        if (function_at(writer, order[i - 1])->name == function_at(writer, order[i])->name)
            state->same_as = writer->states[order[i - 1]].same_as;
    }
    free(order);
    return true;
}

static const struct profile_frame *frame_of(const struct writer *writer, uint32_t node)
{
    return &writer->profile->frames.items[writer->tree.items[node].frame];
}

static struct function_state *state_of(const struct writer *writer, uint32_t node)
{
    return &writer->states[writer->states[frame_of(writer, node)->function].same_as];
}

/* A line of another file than the function's is left unknown: to name that file would make readers
 * show two functions. */
static struct cost cost_at(const struct writer *writer, uint32_t node)
{
    if (!node)
        return (struct cost){.function = writer->root, .callee = NO_FUNCTION};
    const struct profile_frame *frame = frame_of(writer, node);
    bool same_file = frame->file == function_at(writer, frame->function)->file;
    return (struct cost){frame->function, same_file ? frame->line : 0, NO_FUNCTION, 0, 0, 0};
}

static bool enter_node(struct writer *writer, uint32_t number)
{
    const struct tree_node *node = &writer->tree.items[number];
    struct function_state *state = state_of(writer, number);
    struct cost own = cost_at(writer, number), call = cost_at(writer, node->parent);
    own.hits = node->self_hits;
    own.weight = node->self_weight;
    call.callee = own.function;
    call.calls = node->total_hits;
    if (!state->active++) {
        call.hits = node->total_hits;
        call.weight = node->total_weight;
    }
    /* Even a cost of 0: callgrind_annotate shows the calls only of lines near one that has any. */
    return vec_push(&writer->costs, own) &&
           ((!node->parent && !state->is_called) || vec_push(&writer->costs, call));
}

static bool gather_costs(struct writer *writer)
{
    const struct tree_node *nodes = writer->tree.items;
    for (uint32_t i = 1; i < writer->tree.count; i++)
        if (nodes[i].parent)
            state_of(writer, i)->is_called = true;
    for (struct tree_walk walk = {0}; tree_step(&writer->tree, &walk);) {
        if (walk.leaving)
            state_of(writer, walk.node)->active--;
        else if (!enter_node(writer, walk.node))
            return false;
    }
    return true;
}

static inline bool comes_before(const struct cost *a, const struct cost *b)
{
    if (a->function != b->function)
        return a->function < b->function;
    return a->line != b->line ? a->line < b->line : a->callee > b->callee;
}

DEFINE_SORT(sort_costs, struct cost, comes_before)

/* Every name has a number before it, so that one which begins with "(1)" is not taken for one. */
static void put_name(struct buffer *out, const char *key, uint32_t number, const char *name,
                     bool *is_named)
{
    put_text(out, key);
    put_text(out, "=(");
    put_decimal(out, (uint64_t)number + 1);
    put_u8(out, ')');
    if (!*is_named) {
        name = name && *name ? name : "???";
        put_text(out, *name == ' ' ? " \\x20" : " ");
        put_terminal_text(out, name + (*name == ' '));
    }
    *is_named = true;
    put_u8(out, '\n');
}

/* Name a function, or with `caller` the one that it calls. */
static void put_function(struct writer *writer, uint32_t number, uint32_t caller)
{
    struct buffer *out = &writer->report->out;
    const struct profile_function *function = function_at(writer, number);
    struct function_state *state = &writer->states[number];
    bool is_call = caller != NO_FUNCTION;
    if (!is_call || function_at(writer, caller)->module != function->module)
        put_name(out, is_call ? "cob" : "ob", function->module,
                 writer->profile->modules.items[function->module].path,
                 &writer->named_modules[function->module]);
    if (!is_call || writer->states[caller].file != state->file)
        put_name(out, is_call ? "cfi" : "fl", state->file, function->file,
                 &writer->states[state->file].file_is_named);
    put_name(out, is_call ? "cfn" : "fn", number, function->name, &state->is_named);
}

static void put_numbers(struct report *report, int64_t hits, int64_t weight)
{
    put_u8(&report->out, ' ');
    put_decimal(&report->out, (uint64_t)hits);
    if (report->unit) {
        put_u8(&report->out, ' ');
        put_decimal(&report->out, (uint64_t)weight);
    }
    put_u8(&report->out, '\n');
}

static void put_header(struct report *report)
{
    struct buffer *out = &report->out;
    put_text(out, "# callgrind format\nversion: 1\ncreator: symlite\ncmd: ");
    put_terminal_text(out, report->title);
    put_text(out, "\ndesc: Event: ");
    put_terminal_text(out, report->event ? report->event : "none");
    put_format(out, "\npositions: line\nevents: %s", report->has_ranges ? "Hits" : "Samples");
    if (report->unit) {
        put_text(out, isalpha((uint8_t)*report->unit) ? " " : " weight");
        for (const char *at = report->unit; *at; at++)
            if (isalnum((uint8_t)*at))
                put_u8(out, (uint8_t)*at);
    }
    put_text(out, "\nsummary:");
    put_numbers(report, report->profile.hits, report->profile.weight);
}

static bool put_costs(struct writer *writer, struct error *error)
{
    struct report *report = writer->report;
    const struct cost *costs = writer->costs.items;
    for (size_t i = 0; i < writer->costs.count;) {
        struct cost sum = costs[i];
        if (!i || costs[i - 1].function != sum.function) {
            put_u8(&report->out, '\n');
            put_function(writer, sum.function, NO_FUNCTION);
        }
        for (i++; i < writer->costs.count && !comes_before(&sum, &costs[i]); i++) {
            sum.calls += MIN(costs[i].calls, INT64_MAX - sum.calls);
            sum.hits += costs[i].hits;
            sum.weight += costs[i].weight;
        }
        if (sum.callee != NO_FUNCTION) {
            put_function(writer, sum.callee, sum.function);
            /* After "calls=0", the cost would be read as the caller's own. */
            put_format(&report->out, "calls=%" PRId64 " %" PRIu32 "\n", MAX(sum.calls, 1),
                       function_at(writer, sum.callee)->decl_line);
        }
        put_decimal(&report->out, sum.line);
        put_numbers(report, sum.hits, sum.weight);
        if (!report_flush(report, error))
            return false;
    }
    return true;
}

bool write_callgrind(struct report *report, struct error *error)
{
    const struct profile *profile = &report->profile;
    struct writer writer = {
        .report = report,
        .profile = profile,
        .root = (uint32_t)profile->functions.count,
        .states = array_create(profile->functions.count + 1, sizeof(*writer.states)),
        .named_modules = array_create(profile->modules.count, sizeof(bool)),
    };
    bool ok = (writer.states && writer.named_modules && group_functions(&writer) &&
               tree_build(profile, TREE_BY_LINE, &writer.tree) && gather_costs(&writer)) ||
              fail_nomem(error);
    if (ok) {
        sort_costs(writer.costs.items, writer.costs.count);
        put_header(report);
        ok = put_costs(&writer, error);
    }
    free(writer.costs.items);
    free(writer.tree.items);
    free(writer.named_modules);
    free(writer.states);
    return ok;
}
