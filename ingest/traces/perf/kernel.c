/* The kernel's mappings have no file offsets, so the archive must say where their code lies. */
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>

#include "ingest/traces/perf/perf.h"

/* KASLR moves the whole image, and the mapping says where one symbol went. */
static bool anchor_kernel(struct trace *trace, const struct build_id *id,
                          const struct perf_mapping *mapping, struct error *error)
{
    const struct trace_builds *builds = trace_archive(trace);
    struct perf_file *file = mapping->file;
    if (!builds->from_name(builds->context, id, mapping->symbol, &file->anchored, &file->anchor,
                           error))
        return false;
    if (!file->anchored)
        trace_warn(trace, "the kernel's build has no symbol '%s', so its code stays unknown",
                   mapping->symbol);
    return true;
}

/* A module's mapping starts with .text. Where its other sections went depends on the kernel's
 * version and configuration, so find where .text ends: the first offset that has no address. */
static bool anchor_module(struct trace *trace, const struct build_id *id, struct perf_file *file,
                          struct error *error)
{
    const struct trace_builds *builds = trace_archive(trace);
    if (!builds->from_name(builds->context, id, ".text", &file->anchored, &file->anchor, error))
        return false;
    uint64_t low = 0, high = UINT32_MAX;
    while (file->anchored && low < high) {
        uint64_t middle = low + (high - low) / 2, address;
        char name[32];
        bool inside;
        snprintf(name, sizeof(name), ".text+0x%" PRIx64, middle);
        if (!builds->from_name(builds->context, id, name, &inside, &address, error))
            return false;
        low = inside ? middle + 1 : low;
        high = inside ? high : middle;
    }
    file->text_size = low;
    return true;
}

static bool is_hidden(const struct perf_mapping *mapping)
{
    return mapping->file->kind == FILE_KERNEL && (!mapping->offset || !mapping->symbol);
}

static bool seek_anchor(struct trace *trace, const struct perf_mapping *mapping,
                        struct error *error)
{
    struct perf_file *file = mapping->file;
    file->anchor_sought = true;
    file->anchored = false;
    if (is_hidden(mapping)) {
        trace_warn(trace, "the kernel's address was hidden from perf (kernel.kptr_restrict), so "
                          "its code stays unknown");
        return true;
    }
    const struct build_id *id;
    if (!trace_module_build(trace, file->module, &id, error))
        return false;
    if (!id)
        return true;
    return file->kind == FILE_KERNEL ? anchor_kernel(trace, id, mapping, error)
                                     : anchor_module(trace, id, file, error);
}

bool perf_kernel_position(struct trace *trace, const struct perf_mapping *mapping,
                          struct trace_position *position, struct error *error)
{
    const struct perf_file *file = mapping->file;
    if (!file->anchor_sought && !seek_anchor(trace, mapping, error))
        return false;
    bool is_kernel = file->kind == FILE_KERNEL;
    uint64_t distance = position->value - (is_kernel ? mapping->offset : mapping->start);
    if (file->anchored && (is_kernel || distance < file->text_size)) {
        position->kind = POSITION_ADDRESS;
        position->value = file->anchor + distance;
        return true;
    }
    const struct trace_builds *builds = trace_archive(trace);
    if (is_hidden(mapping) || !builds->name_kernel_code)
        return true;
    return builds->name_kernel_code(builds->context, trace_module_clues(trace, file->module),
                                    mapping->symbol, distance, &position->name, error);
}

static enum kernel_code kind_of_symbol(const char *name)
{
    static const struct {
        const char *pattern;
        enum kernel_code kind;
    } kinds[] = {
        {"__pfx_*", KERNEL_PADDING},
        {"__cfi_*", KERNEL_PADDING},
        {"asm_exc_*", KERNEL_ENTRY},
        {"asm_sysvec_*", KERNEL_ENTRY},
        {"asm_common_interrupt", KERNEL_ENTRY},
        {"el1h_64_sync", KERNEL_ENTRY},
        {"el1h_64_[if][ri]q", KERNEL_ENTRY},
    };
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (!fnmatch(kinds[i].pattern, name, 0))
            return kinds[i].kind;
    return KERNEL_ORDINARY;
}

static bool classify(struct perf *perf, uint64_t address, enum kernel_code *ret,
                     struct error *error)
{
    struct trace *trace = perf->trace;
    const struct trace_builds *builds = trace_archive(trace);
    const struct perf_mapping *mapping = perf_mapping_at(&perf->tasks, NULL, address);
    *ret = KERNEL_ORDINARY;
    if (!mapping || mapping->file->kind == FILE_GENERATED || !builds->symbol_at)
        return true;
    struct trace_position position = {.kind = POSITION_RAW, .value = address};
    const struct build_id *id;
    if (!perf_file_module(mapping->file, trace, &position.module, error) ||
        !perf_kernel_position(trace, mapping, &position, error) ||
        !trace_module_build(trace, position.module, &id, error))
        return false;
    char name[SYMBOL_START_SIZE] = "";
    if (id && position.kind == POSITION_ADDRESS &&
        !builds->symbol_at(builds->context, id, position.value, name, error))
        return false;
    *ret = kind_of_symbol(position.name ?: name);
    return true;
}

bool perf_kernel_code(struct perf *perf, uint64_t address, enum kernel_code *ret,
                      struct error *error)
{
    uint64_t *known = word_map_put(&perf->kernel_code, address);
    if (!known)
        return fail_nomem(error);
    *ret = (enum kernel_code) * known;
    if (!*known && !classify(perf, address, ret, error))
        return false;
    *known = *ret;
    return true;
}
