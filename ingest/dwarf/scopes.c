/* One walk over a unit's DIEs, which keeps the functions and what was inlined into them. */
#include "ingest/dwarf/origins.h"

static bool is_c_family(uint64_t language)
{
    static const uint16_t languages[] = {DW_LANG_C89,
                                         DW_LANG_C,
                                         DW_LANG_C99,
                                         DW_LANG_C11,
                                         DW_LANG_C_plus_plus,
                                         DW_LANG_C_plus_plus_03,
                                         DW_LANG_C_plus_plus_11,
                                         DW_LANG_C_plus_plus_14};
    for (size_t i = 0; i < COUNT_OF(languages); i++)
        if (languages[i] == language)
            return true;
    return false;
}

/* In C and C++, a class holds its methods' code only if it is local to a function. */
static bool may_hold_code(int tag, bool skip_classes)
{
    switch (tag) {
    case DW_TAG_structure_type:
    case DW_TAG_class_type:
    case DW_TAG_union_type:
        return !skip_classes;
    case DW_TAG_enumeration_type:
    case DW_TAG_array_type:
    case DW_TAG_subroutine_type:
    case DW_TAG_call_site:
    case DW_TAG_GNU_call_site:
    case DW_TAG_GNU_template_parameter_pack:
    case DW_TAG_GNU_formal_parameter_pack:
        return false;
    default:
        return true;
    }
}

static bool read_ranges(struct worker *worker, struct attributes *attributes)
{
    enum fault fault =
        ranges_read(&worker->unit.addresses, attributes, (uint32_t)worker->scopes.count,
                    &worker->unit.budget, &worker->open_ranges);
    return !fault || worker_fail(worker, fault, "a list of ranges");
}

static bool open_function(struct worker *worker, struct die die, struct level *level)
{
    struct attributes attributes;
    spans *ranges = &worker->open_ranges;
    size_t first = ranges->count, kept = first;
    if (!worker_attributes(worker, die, "the DIE of a function", &attributes))
        return false;
    if (!read_ranges(worker, &attributes))
        return false;
    for (size_t i = first; i < ranges->count; i++) {
        const struct span *code = spans_find(&worker->model->code, ranges->items[i].start);
        if (code && ranges->items[i].end <= code->end)
            ranges->items[kept++] = ranges->items[i];
    }
    ranges->count = kept;
    if (kept == first)
        return true;

    uint32_t scope = (uint32_t)worker->scopes.count;
    level->scope = scope;
    level->is_root = true;
    return (vec_push(&worker->scopes, (struct scope){die, scope, .depth = 1}) &&
            vec_push(&worker->open_roots,
                     (struct root){scope, (uint32_t)first, (uint32_t)(kept - first), 0})) ||
           fail_nomem(&worker->error);
}

/* Functions nest, so each one's ranges are gathered on a stack and moved off it together. */
static bool close_level(struct worker *worker, struct level level)
{
    if (!level.is_root)
        return true;
    struct root root = worker->open_roots.items[--worker->open_roots.count];
    const struct span *ranges = worker->open_ranges.items + root.first_range;
    root.count = (uint32_t)worker->open_ranges.count - root.first_range;
    worker->open_ranges.count = root.first_range;
    root.first_range = (uint32_t)worker->ranges.count;
    if (!vec_reserve(&worker->ranges, worker->ranges.count + root.count) ||
        !vec_push(&worker->roots, root))
        return fail_nomem(&worker->error);
    memcpy(worker->ranges.items + root.first_range, ranges, root.count * sizeof(*ranges));
    worker->ranges.count += root.count;
    return true;
}

static bool open_inlined_call(struct worker *worker, struct die die, struct level *level)
{
    struct attributes attributes;
    if (!worker_attributes(worker, die, "the DIE of an inlined call", &attributes))
        return false;
    struct scope scope = {
        .parent = level->scope,
        .depth = worker->scopes.items[level->scope].depth + 1,
        .call_site = {attribute_get(&attributes, AT_CALL_FILE)
                          ? (uint32_t)attribute_number(&attributes, AT_CALL_FILE)
                          : UINT32_MAX,
                      (uint32_t)attribute_number(&attributes, AT_CALL_LINE),
                      (uint32_t)attribute_number(&attributes, AT_CALL_COLUMN),
                      (uint32_t)attribute_number(&attributes, AT_DISCRIMINATOR), NO_CALLEE},
    };
    if (scope.depth > INLINE_MAX_DEPTH)
        return fail(&worker->error, FAULT_INVALID, "its inlined calls nest above the limit of %d",
                    INLINE_MAX_DEPTH);
    if (!attribute_follow(&attributes, AT_ORIGIN, &scope.die))
        scope.die = die;
    if (!read_ranges(worker, &attributes))
        return false;
    level->scope = (uint32_t)worker->scopes.count;
    return vec_push(&worker->scopes, scope) || fail_nomem(&worker->error);
}

static bool enter(struct worker *worker, const struct entry *entry, bool c_family)
{
    /* A copy, since reading other DIEs may move it. */
    const struct abbreviation *abbreviation =
        &(struct abbreviation){.tag = entry->abbreviation->tag,
                               .has_children = entry->abbreviation->has_children,
                               .has_code = entry->abbreviation->has_code};
    struct level level = worker->levels.items[worker->levels.count - 1];
    level.is_root = false;
    if (abbreviation->tag == DW_TAG_subprogram) {
        level = (struct level){NO_SCOPE, .in_function = true};
        if (abbreviation->has_code &&
            !open_function(worker, die_reader_die(&worker->die_reader, entry), &level))
            return false;
    } else if (abbreviation->tag == DW_TAG_inlined_subroutine && level.scope != NO_SCOPE) {
        if (!open_inlined_call(worker, die_reader_die(&worker->die_reader, entry), &level))
            return false;
    } else if (entry->location && !variable_read(worker, entry)) {
        return false;
    }
    if (!abbreviation->has_children)
        return close_level(worker, level);
    if (!may_hold_code(abbreviation->tag, c_family && !level.in_function) &&
        die_reader_jump(&worker->die_reader, entry))
        return true;
    if (worker->levels.count == DIE_MAX_DEPTH)
        return fail(&worker->error, FAULT_INVALID, "its DIEs nest above the limit of %d",
                    DIE_MAX_DEPTH);
    return vec_push(&worker->levels, level) || fail_nomem(&worker->error);
}

bool scopes_read(struct worker *worker)
{
    const struct unit *unit = &worker->unit;
    worker->levels.count = worker->scopes.count = worker->roots.count = worker->open_roots.count =
        0;
    worker->ranges.count = worker->open_ranges.count = 0;
    if (!vec_push(&worker->levels, (struct level){.scope = NO_SCOPE}))
        return fail_nomem(&worker->error);
    die_reader_start(&worker->die_reader, unit->die.unit);

    bool c_family = is_c_family(unit->language);
    do {
        struct entry entry = {0};
        /* Some producers leave out the ends of the last lists. */
        enum fault fault = reader_left(&worker->die_reader.reader)
                               ? die_reader_next(&worker->die_reader, &entry)
                               : FAULT_NONE;
        if (fault)
            return worker_fail(worker, fault, "a DIE");
        if (entry.abbreviation ? !enter(worker, &entry, c_family)
                               : !close_level(worker, worker->levels.items[--worker->levels.count]))
            return false;
    } while (worker->levels.count > 1);

    /* What follows the unit's last child is padding, unless damage ended the list early. */
    while (reader_left(&worker->die_reader.reader))
        if (read_u8(&worker->die_reader.reader))
            return worker_fail(worker, FAULT_CORRUPT, "its tree of DIEs");
    return true;
}
