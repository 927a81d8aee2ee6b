#include "ingest/traces/kernel.h"

#include <inttypes.h>
#include <stdio.h>

const char *kernel_symbol_in(const char *path)
{
    return strncmp(path, KERNEL_NAME, strlen(KERNEL_NAME)) ? NULL : path + strlen(KERNEL_NAME);
}

bool is_kernel_module(const char *path)
{
    if (path[0] == '[')
        return !kernel_symbol_in(path);
    const char *name = strrchr(path, '/'), *suffix = strstr(name ? name : path, ".ko");
    return suffix && (!suffix[3] || suffix[3] == '.');
}

bool kernel_mapping_parse(const char *path, const struct file_mapping *range,
                          struct kernel_place *ret)
{
    const char *symbol = kernel_symbol_in(path);
    /* perf has the symbol's address in place of the offset. */
    bool is_in_offset =
        symbol && range->offset && range->offset >= range->start && range->offset < range->end;
    *ret = (struct kernel_place){is_in_offset ? range->offset : range->start, symbol};
    return symbol || (range->start >> 63 && strncmp(path, "[vsyscall", strlen("[vsyscall")) != 0 &&
                      is_kernel_module(path));
}

void kernel_clues(struct kernel_place place, struct module_clues *clues)
{
    clues->kind = place.symbol ? MODULE_KERNEL : MODULE_OF_KERNEL;
    clues->path = place.symbol ? KERNEL_NAME : clues->path;
}

/* KASLR moves the whole image, and the mapping says where one symbol went. */
static bool anchor_kernel(struct trace *trace, const struct build_id *id, const char *symbol,
                          struct kernel_anchor *anchor, struct error *error)
{
    const struct trace_builds *builds = trace_archive(trace);
    if (!builds->from_name(builds->context, id, symbol, &anchor->is_found, &anchor->address, error))
        return false;
    if (!anchor->is_found)
        trace_warn(trace, "the kernel's build has no symbol '%s', so its code stays unknown",
                   symbol);
    return true;
}

/* A mapping that names no symbol starts at _text or at _stext, which on x86 are one. */
static bool anchor_at_start(struct trace *trace, const struct build_id *id, uint64_t start,
                            struct kernel_anchor *anchor, struct error *error)
{
    enum { KASLR_STEP = 64 << 10 };
    const struct trace_builds *builds = trace_archive(trace);
    bool has_other;
    uint64_t other;
    if (!builds->from_name(builds->context, id, "_text", &has_other, &other, error) ||
        !builds->from_name(builds->context, id, "_stext", &anchor->is_found, &anchor->address,
                           error))
        return false;
    anchor->is_found &= has_other && other == anchor->address && !((start - other) % KASLR_STEP);
    if (!anchor->is_found)
        trace_warn(trace, "it does not say at which symbol the kernel's mapping starts, so that "
                          "code stays unknown");
    return true;
}

/* A module's mapping starts with .text. Where its other sections went depends on the kernel's
 * version and configuration, so find where .text ends: the first offset that has no address. */
static bool anchor_module(struct trace *trace, const struct build_id *id,
                          struct kernel_anchor *anchor, struct error *error)
{
    const struct trace_builds *builds = trace_archive(trace);
    if (!builds->from_name(builds->context, id, ".text", &anchor->is_found, &anchor->address,
                           error))
        return false;
    uint64_t low = 0, high = UINT32_MAX;
    while (anchor->is_found && low < high) {
        uint64_t middle = low + (high - low) / 2, address;
        char name[32];
        bool inside;
        snprintf(name, sizeof(name), ".text+0x%" PRIx64, middle);
        if (!builds->from_name(builds->context, id, name, &inside, &address, error))
            return false;
        low = inside ? middle + 1 : low;
        high = inside ? high : middle;
    }
    anchor->text_size = low;
    return true;
}

static bool seek_anchor(struct trace *trace, struct kernel_place place, uint32_t module,
                        struct kernel_anchor *anchor, struct error *error)
{
    *anchor = (struct kernel_anchor){.is_sought = true};
    if (!place.address) {
        if (place.symbol)
            trace_warn(trace,
                       "it does not say where the kernel was loaded, which kernel.kptr_restrict "
                       "can hide, so the kernel's code stays unknown");
        return true;
    }
    const struct build_id *id;
    if (!trace_module_build(trace, module, &id, error))
        return false;
    if (!id)
        return true;
    if (!place.symbol)
        return anchor_module(trace, id, anchor, error);
    return *place.symbol ? anchor_kernel(trace, id, place.symbol, anchor, error)
                         : anchor_at_start(trace, id, place.address, anchor, error);
}

bool kernel_position(struct trace *trace, struct kernel_place place, struct kernel_anchor *anchor,
                     struct trace_position *position, struct error *error)
{
    if (!anchor->is_sought && !seek_anchor(trace, place, position->module, anchor, error))
        return false;
    uint64_t distance = position->value - place.address;
    if (anchor->is_found && (place.symbol || distance < anchor->text_size)) {
        position->kind = POSITION_ADDRESS;
        position->value = anchor->address + distance;
        return true;
    }
    const struct trace_builds *builds = trace_archive(trace);
    if (!place.address || position->name || !builds->name_kernel_code)
        return true;
    return builds->name_kernel_code(builds->context, trace_module_clues(trace, position->module),
                                    place.symbol, distance, &position->name, error);
}
