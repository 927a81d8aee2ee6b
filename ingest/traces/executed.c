#include "ingest/traces/executed.h"

#include <elf.h>
#include <inttypes.h>

static void keep_code(struct executed *executed)
{
    segment_list *code = &executed->code;
    size_t kept = 0;
    executed->start = UINT64_MAX;
    for (size_t i = 0; i < code->count; i++) {
        struct segment segment = code->items[i];
        executed->starts_at_zero |= !segment.address && !segment.offset;
        if (!(segment.flags & PF_X) || segment.address + segment.memory_size <= segment.address)
            continue;
        executed->start = MIN(executed->start, segment.address);
        executed->end = MAX(executed->end, segment.address + segment.memory_size);
        code->items[kept++] = segment;
    }
    code->count = kept;
}

bool executed_begin(struct trace *trace, const char *event, const char *unit, struct executed *ret,
                    struct error *error)
{
    *ret = (struct executed){.trace = trace};
    const struct build_id *build = NULL;
    if (!trace_exe_module(trace, &ret->module, error) ||
        (ret->module && !trace_module_build(trace, ret->module, &build, error)))
        return false;
    if (!build)
        return fail(error, FAULT_INVALID,
                    "an execution trace does not say which program ran; name it with --exe BUILD");

    const struct trace_builds *archive = trace_archive(trace);
    bool true_offsets;
    if (!archive->segments(archive->context, build, &ret->code, &true_offsets, error))
        return false;
    keep_code(ret);
    if (!ret->code.count)
        return fail(error, FAULT_INVALID,
                    "the build that --exe names has no executable segment; name a linked program");
    return trace_event(trace, event, unit, &ret->event, error);
}

void executed_clear(struct executed *executed)
{
    free(executed->code.items);
}

static bool is_possible(uint64_t start, uint64_t end)
{
    return start < end && end - start <= (uint64_t)1 << 31 && !((start ^ end) >> 63);
}

bool executed_is_inside(const struct executed *executed, uint64_t start, uint64_t end)
{
    start -= executed->bias;
    end -= executed->bias;
    for (size_t i = 0; i < executed->code.count; i++) {
        const struct segment *segment = &executed->code.items[i];
        if (start < segment->address + segment->memory_size && end > segment->address)
            return is_possible(start, end);
    }
    return false;
}

bool executed_add(struct executed *executed, uint64_t start, uint64_t end, int64_t hits,
                  int64_t weight, struct error *error)
{
    struct trace_range range = {executed->event, 0, start, end, hits, weight};
    if (!is_possible(start, end)) {
        executed->impossible += (uint64_t)hits;
        range.start = is_possible(start, start + 1) ? start : start - 1;
        range.end = range.start + 1;
    } else if (executed_is_inside(executed, start, end)) {
        /* One that sticks out stays whole, or its hits would count twice. */
        range.module = executed->module;
        range.start -= executed->bias;
        range.end -= executed->bias;
        executed->any_inside = true;
    } else {
        executed->any_outside = true;
    }
    return trace_range(executed->trace, &range, error);
}

void executed_finish(const struct executed *executed)
{
    if (executed->impossible)
        trace_warn(executed->trace,
                   "ranges that are empty, backwards or over 2 GiB count as unknown code: %" PRIu64
                   " of them",
                   executed->impossible);
    if (executed->any_outside && !executed->any_inside)
        trace_warn(executed->trace,
                   "nothing ran at 0x%" PRIx64 "-0x%" PRIx64 ", where the build that --exe names "
                   "has its code: it is not the traced program, or was loaded elsewhere",
                   executed->start + executed->bias, executed->end + executed->bias);
}
