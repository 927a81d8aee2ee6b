#include "ext/query/layouts.h"

#include <elf.h>

enum { SMALLEST_PAGE = 4 << 10, LARGEST_PAGE = 64 << 10 };

const struct directory *build_layout(const struct build *build, bool *ret_true_offsets)
{
    /* The binary's own headers beat a debug file's copy of them. */
    const struct directory *directory = NULL;
    for (size_t i = 0; i < build->layer_count; i++) {
        int64_t contents = build->layers[i]->record.contents;
        if (contents & CONTENTS_SEGMENTS && (!directory || contents & CONTENTS_IMAGE))
            directory = build->layers[i]->directory;
    }
    *ret_true_offsets = directory;
    return directory || !build->layer_count ? directory : build->layers[0]->directory;
}

static struct segment_table own_layout(const struct directory *directory)
{
    return (struct segment_table){directory->segments, directory->segment_count};
}

bool build_layout_at(const struct build *build, size_t number, struct segment_table *ret)
{
    const int64_t of_binary = CONTENTS_SEGMENTS | CONTENTS_IMAGE;
    size_t left = number;
    for (size_t i = 0; i < build->layer_count; i++) {
        const struct layer *layer = build->layers[i];
        if ((layer->record.contents & of_binary) == of_binary && !left--) {
            *ret = own_layout(layer->directory);
            return true;
        }
        if (left < layer->directory->layout_count) {
            *ret = layer->directory->layouts[left];
            return true;
        }
        left -= layer->directory->layout_count;
    }
    if (number)
        return false;
    bool true_offsets;
    const struct directory *of_debug_file = build_layout(build, &true_offsets);
    if (true_offsets)
        *ret = own_layout(of_debug_file);
    return true_offsets;
}

/* A debug file has the segments' addresses even where it lacks their offsets. */
static struct segment_table addressed_layout(const struct build *build)
{
    bool true_offsets;
    const struct directory *directory = build_layout(build, &true_offsets);
    return directory ? own_layout(directory) : (struct segment_table){0};
}

enum load_kind build_load_kind(const struct build *build)
{
    struct segment_table layout = addressed_layout(build);
    if (!layout.count)
        return LOADED_ANYWHERE;
    for (size_t i = 0; i < build->layer_count; i++) {
        uint64_t type = build->layers[i]->directory->fingerprint.elf_type;
        if (type)
            return type == ET_EXEC ? LOADED_AS_LINKED : LOADED_ANYWHERE;
    }
    return layout.segments[0].address < SMALLEST_PAGE ? LOADED_ANYWHERE : LOADED_MAYBE_AS_LINKED;
}

static bool layout_loads_address(struct segment_table layout, uint64_t address)
{
    for (size_t i = 0; i < layout.count; i++)
        if (address - layout.segments[i].address < layout.segments[i].memory_size)
            return true;
    return false;
}

bool build_loads_address(const struct build *build, uint64_t address)
{
    struct segment_table layout = addressed_layout(build);
    for (size_t i = 0; !layout_loads_address(layout, address); i++)
        if (!build_layout_at(build, i, &layout))
            return false;
    return true;
}

static uint64_t page_start(const struct segment *segment, uint64_t page)
{
    return segment->address & -page;
}

static uint64_t page_end(const struct segment *segment, uint64_t page)
{
    return (segment->address + segment->memory_size + page - 1) & -page;
}

/* The machine's page size is not known, but a larger one leaves its mark on the numbers. */
static bool may_be_page_size(uint64_t page, const struct file_mapping *mapping,
                             const struct segment *segment)
{
    if (page == SMALLEST_PAGE)
        return true;
    return segment->alignment >= page &&
           !((mapping->start | mapping->end | mapping->offset) % page);
}

/* Loaders first map a whole module with its first segment's rights, and some profilers join
 * neighbouring mappings. */
static bool ends_at_later_segment(struct segment_table layout, size_t first, uint64_t end,
                                  uint64_t page)
{
    for (size_t i = first + 1; i < layout.count; i++) {
        const struct segment *segment = &layout.segments[i];
        uint64_t bytes_end = (segment->address + segment->file_size + page - 1) & -page;
        if (end == page_start(segment, page) || end == bytes_end || end == page_end(segment, page))
            return true;
    }
    return false;
}

/* `start` is the ELF address that the mapping's start is taken to have. */
static enum mapping_fit fit_with_page(const struct file_mapping *mapping, uint64_t start,
                                      struct segment_table layout, size_t index, uint64_t page)
{
    const struct segment *segment = &layout.segments[index];
    uint64_t first = page_start(segment, page), limit = page_end(segment, page);
    if (start < first || start >= limit)
        return FIT_NONE;
    uint64_t size = mapping->end - mapping->start;
    bool is_code = segment->flags & PF_X;
    if (size <= limit - start)
        return is_code || !mapping->is_code ? FIT_GOOD : FIT_NONE;
    if (start > segment->address || (!is_code && (index || mapping->offset)))
        return FIT_NONE;
    return ends_at_later_segment(layout, index, start + size, page) ? FIT_GOOD : FIT_TOO_LONG;
}

static enum mapping_fit fit_at(const struct file_mapping *mapping, uint64_t start,
                               struct segment_table layout, size_t index)
{
    enum mapping_fit best = FIT_NONE;
    for (uint64_t page = SMALLEST_PAGE; page <= LARGEST_PAGE; page *= 4) {
        if (!may_be_page_size(page, mapping, &layout.segments[index]))
            continue;
        enum mapping_fit fit = fit_with_page(mapping, start, layout, index, page);
        best = MAX(best, fit);
    }
    return best;
}

static uint64_t start_by_offset(const struct file_mapping *mapping, const struct segment *segment)
{
    return segment->address + mapping->offset - segment->offset;
}

enum mapping_fit mapping_fit_by_offset(const struct file_mapping *mapping,
                                       struct segment_table layout, size_t segment)
{
    return fit_at(mapping, start_by_offset(mapping, &layout.segments[segment]), layout, segment);
}

bool mapping_is_within(const struct file_mapping *mapping, const struct segment *segment)
{
    return mapping_fit_by_offset(mapping, (struct segment_table){segment, 1}, 0) == FIT_GOOD;
}

static bool fits_layout_unmoved(const struct file_mapping *mapping, struct segment_table layout)
{
    for (size_t i = 0; i < layout.count; i++)
        if (fit_at(mapping, mapping->start, layout, i) == FIT_GOOD)
            return true;
    return false;
}

bool mapping_fits_unmoved(const struct file_mapping *mapping, const struct build *build)
{
    struct segment_table layout = addressed_layout(build);
    for (size_t i = 0; !fits_layout_unmoved(mapping, layout); i++)
        if (!build_layout_at(build, i, &layout))
            return false;
    return true;
}
