/* The kernel's code in a call chain: where it is, and whether a call led there. */
#include <fnmatch.h>
#include <stdio.h>

#include "ingest/traces/perf/perf.h"

bool perf_kernel_position(struct trace *trace, const struct perf_mapping *mapping,
                          struct trace_position *position, struct error *error)
{
    struct kernel_place place = {mapping->start, NULL};
    if (mapping->file->kind == FILE_KERNEL)
        place = (struct kernel_place){mapping->symbol ? mapping->offset : 0, mapping->symbol ?: ""};
    return kernel_position(trace, place, &mapping->file->anchor, position, error);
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
