#include "ingest/combine/directory_match.h"

#include <elf.h>
#include <stdio.h>

/* patchelf moves and resizes the loader's tables, but no tool touches these. */
static bool is_telling(const struct section *section)
{
    static const char *const names[] = {".rodata", ".eh_frame", ".data", ".bss"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (!strcmp(section->name, names[i]))
            return true;
    return section->flags & SHF_EXECINSTR && *section->name;
}

typedef VEC(struct section) section_list;

static int compare_sections(const void *left, const void *right)
{
    const struct section *a = left, *b = right;
    return strcmp(a->name, b->name) ?: COMPARE(a->size, b->size) ?: COMPARE(a->address, b->address);
}

static bool list_telling(const struct directory *directory, section_list *ret)
{
    for (size_t i = 0; i < directory->section_count; i++)
        if (is_telling(&directory->sections[i]) && !vec_push(ret, directory->sections[i]))
            return false;
    vec_sort(ret, compare_sections);
    return true;
}

/* A section that only one of them has may have been removed from the other. */
static void compare_namesakes(const section_list *a, const section_list *b, bool is_relocatable,
                              struct outline_verdict *ret)
{
    for (size_t i = 0, k = 0; i < a->count && k < b->count;) {
        const struct section *left = &a->items[i], *right = &b->items[k];
        int order = strcmp(left->name, right->name);
        i += order <= 0;
        k += order >= 0;
        if (order)
            continue;
        bool has_moved = left->address != right->address;
        if (left->size != right->size || (has_moved && !is_relocatable)) {
            snprintf(ret->difference, sizeof(ret->difference), "their %.100s sections differ in %s",
                     left->name, left->size != right->size ? "size" : "address");
            return;
        }
        ret->addresses_differ |= has_moved;
    }
}

static bool compare_sections_of(struct outline a, struct outline b, struct outline_verdict *ret)
{
    section_list of_a = {0}, of_b = {0};
    bool ok = list_telling(a.directory, &of_a) && list_telling(b.directory, &of_b);
    if (ok)
        compare_namesakes(&of_a, &of_b, a.contents & CONTENTS_RELOCATABLE, ret);
    free(of_a.items);
    free(of_b.items);
    return ok;
}

/* Where its last executable segment ends, and on what boundary; 0 if it has none. */
static uint64_t code_end(const struct directory *directory, uint64_t *ret_alignment)
{
    uint64_t end = 0;
    for (size_t i = 0; i < directory->segment_count; i++) {
        const struct segment *segment = &directory->segments[i];
        if (!(segment->flags & PF_X))
            continue;
        end = MAX(end, segment->address + segment->memory_size);
        *ret_alignment = MAX(*ret_alignment, segment->alignment);
    }
    return end;
}

/* All that a file without section headers tells of its code's extent. A linker may pad the segment,
 * and strip take the padding away. */
static bool code_segments_differ(struct outline headerless, struct outline other)
{
    if (!(headerless.contents & CONTENTS_IMAGE) || headerless.contents & CONTENTS_SECTIONS)
        return false;
    uint64_t alignment = 1;
    uint64_t end = code_end(headerless.directory, &alignment);
    for (size_t i = 0; end && i < other.directory->section_count; i++) {
        const struct section *section = &other.directory->sections[i];
        if (section->flags & SHF_EXECINSTR && *section->name &&
            section->address + section->size > end)
            return true;
    }
    uint64_t other_end = code_end(other.directory, &alignment);
    if (!end || !other_end || !(other.contents & CONTENTS_IMAGE))
        return false;
    return (end - 1) / alignment != (other_end - 1) / alignment;
}

static bool code_differs(const struct fingerprint *a, const struct fingerprint *b)
{
    if (a->code && b->code)
        return a->code != b->code;
    return a->functions && b->functions && a->functions != b->functions;
}

bool outlines_compare(struct outline a, struct outline b, struct outline_verdict *ret)
{
    *ret = (struct outline_verdict){0};
    if (!compare_sections_of(a, b, ret))
        return false;
    const char *difference = NULL;
    if ((a.contents ^ b.contents) & CONTENTS_RELOCATABLE)
        difference = "only one is relocatable";
    else if (code_segments_differ(a, b) || code_segments_differ(b, a))
        difference = "their code segments differ in size";
    else if (code_differs(&a.directory->fingerprint, &b.directory->fingerprint))
        difference = "their code differs";
    if (difference && !*ret->difference)
        snprintf(ret->difference, sizeof(ret->difference), "%s", difference);
    return true;
}
