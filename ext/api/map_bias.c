/* A load bias from a range, its file offset and the build's segments.
 *
 * One page of a file may be loaded at several addresses, and the page size is not known. So every
 * reading of the range is tried, in each stored layout, and there is a bias only if all that fit
 * agree. */
#include "ext/api/map_bias.h"

#include <elf.h>

#include "ext/api/map_builds.h"
#include "ext/query/layouts.h"

struct bias_query {
    struct symlite_module *module;
    const struct symlite_region *region; /* that holds its start, or NULL */
};

struct votes {
    uint64_t bias;
    bool any, differ;
};

static void vote(struct votes *votes, uint64_t bias)
{
    *votes = (struct votes){bias, true, votes->differ || (votes->any && votes->bias != bias)};
}

static uint64_t page_end(const struct segment *segment, uint64_t page)
{
    return (segment->address + segment->memory_size + page - 1) & -page;
}

/* 1 stands for a range that is given to the byte. */
static bool may_be_page_size(uint64_t page, const struct symlite_module *module,
                             const struct segment *segment)
{
    return page == 1 || (!((module->start | module->file_offset) % page) &&
                         (page == 4096 || (!(module->end % page) && segment->alignment >= page)));
}

/* `fitting` takes the readings as one mapping or as the whole module, and `loose` also those
 * with other rights or too long a range. */
static void try_page_size(const struct bias_query *query, struct segment_table layout,
                          uint64_t page, struct votes *fitting, struct votes *loose)
{
    const struct symlite_module *module = query->module;
    for (size_t i = 0; i < layout.count; i++) {
        const struct segment *segment = &layout.segments[i];
        const struct segment *last = &layout.segments[layout.count - 1];
        if (!may_be_page_size(page, module, segment) ||
            module->file_offset < (segment->offset & -page) ||
            module->file_offset >= segment->offset + segment->file_size)
            continue;
        uint64_t bias = module->start - module->file_offset + segment->offset - segment->address;
        uint64_t end = module->end - bias;
        bool has_its_rights = !query->region || !(query->region->flags & SYMLITE_EXECUTABLE) ==
                                                    !(segment->flags & PF_X);
        bool is_whole = !i && end > last->address && end <= page_end(last, page);
        if (is_whole || (end <= page_end(segment, page) && has_its_rights))
            vote(fitting, bias);
        /* A range that runs on from the middle of a segment is of a file with another layout. */
        bool starts_with_it = module->file_offset == (segment->offset & -page);
        if (end <= page_end(segment, page) || (starts_with_it && (!i || has_its_rights)))
            vote(loose, bias);
    }
}

/* A debug file has the segments' addresses but not their offsets, which leaves the whole module. */
static void try_addresses(const struct symlite_module *module, const struct directory *directory,
                          struct votes *fitting)
{
    const struct segment *first = directory->segments, *last = first + directory->segment_count - 1;
    uint64_t size = module->end - module->start, end = first->address + size;
    if (module->file_offset || first->address % 4096 || end <= last->address ||
        end > page_end(last, MAX(last->alignment, 4096)))
        return;
    for (const struct segment *segment = first + 1; segment <= last; segment++)
        if (size <= page_end(segment, 4096) - (segment->address & -UINT64_C(4096)))
            return;
    vote(fitting, module->start - first->address);
}

/* Such a range may be one mapping or the whole module, which patchelf may have given a page in
 * front. */
static bool runs_as_linked(const struct symlite_module *module, const struct build *build)
{
    enum load_kind load_kind = build_load_kind(build);
    if (load_kind == LOADED_ANYWHERE)
        return false;
    bool true_offsets;
    const struct directory *directory = build_layout(build, &true_offsets);
    for (size_t i = 0; i < directory->segment_count; i++) {
        const struct segment *segment = &directory->segments[i];
        if (module->start < page_end(segment, 4096) && module->end > segment->address)
            return true;
    }
    return false;
}

static struct votes find_votes(const struct bias_query *query, const struct build *build)
{
    static const uint64_t page_sizes[] = {1, 4 << 10, 16 << 10, 64 << 10};
    struct votes fitting = {0}, loose = {0};
    bool true_offsets;
    const struct directory *directory = build_layout(build, &true_offsets);
    if (!directory || !directory->segment_count)
        return fitting;
    if (runs_as_linked(query->module, build))
        return (struct votes){.bias = 0, .any = true};
    struct segment_table layout;
    for (size_t number = 0; build_layout_at(build, number, &layout); number++)
        for (size_t i = 0; i < COUNT_OF(page_sizes); i++)
            try_page_size(query, layout, page_sizes[i], &fitting, &loose);
    if (!true_offsets)
        try_addresses(query->module, directory, &fitting);
    return fitting.any ? fitting : loose;
}

static bool read_bias(struct engine *engine, struct build *build, void *context,
                      struct error *error)
{
    (void)engine, (void)error;
    const struct bias_query *query = context;
    struct votes votes = find_votes(query, build);
    if (votes.any && !votes.differ) {
        query->module->load_bias = votes.bias;
        query->module->flags &= ~SYMLITE_NO_BIAS;
    }
    return true;
}

bool map_find_bias(struct symlite_map *map, struct map_module *module,
                   const struct symlite_region *region, struct error *error)
{
    if (!map_choose_handles(map, module, error))
        return false;
    struct known_build known = map_rules_of(map, module->build);
    struct bias_query query = {&module->shown, region};
    return !known.engine || engine_read(known.engine, known.key, read_bias, &query, error);
}
