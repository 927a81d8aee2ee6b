/* symlite_unwind(), and what can be done with its frames. */
#include <stdio.h>

#include "ext/api/map.h"

struct backtrace {
    struct symlite_backtrace shown;
    struct symlite_map *map;
    VEC(struct symlite_stack_frame) frames;
    size_t skip;
    struct walked_frame last; /* skipped or not */
    struct error ending;      /* its message is shown */
};

static bool locate(void *context, uint64_t address, bool kind_only, struct code_location *ret,
                   struct error *error)
{
    return map_locate(((struct backtrace *)context)->map, address, kind_only, ret, error);
}

static bool add_frame(void *context, const struct walked_frame *walked, struct error *error)
{
    struct backtrace *backtrace = context;
    size_t count = backtrace->frames.count;
    if (count) {
        struct symlite_stack_frame *callee = &backtrace->frames.items[count - 1];
        if (callee->sp && walked->sp > callee->sp && !(callee->flags & SYMLITE_SIGNAL_FRAME))
            callee->stack_size = walked->sp - callee->sp;
    }
    backtrace->last = *walked;
    if (backtrace->skip) {
        backtrace->skip--;
        return true;
    }
    struct symlite_function function;
    if (!map_function_at(backtrace->map, &walked->location, &function, error))
        return false;
    struct symlite_stack_frame frame = {.pc = walked->pc,
                                        .sp = walked->sp,
                                        .module = walked->location.module,
                                        .address = walked->location.address,
                                        .function = function.name,
                                        .linkage_name = function.linkage_name,
                                        .function_offset = function.offset,
                                        .number = (uint32_t)count,
                                        .method = walked->method,
                                        .flags = walked->flags};
    return vec_push(&backtrace->frames, frame) || fail_nomem(error);
}

static void explain(struct backtrace *backtrace, struct walk_end end)
{
    struct error *out = &backtrace->ending;
    const struct map_module *module = backtrace->last.location.module;
    const char *path = module ? module->shown.path : "no module";
    unsigned long long address = end.address;
    if (end.reason == SYMLITE_END_BOTTOM)
        error_set(out, FAULT_NONE, "the stack is complete");
    else if (end.reason == SYMLITE_END_LIMIT)
        error_set(out, FAULT_NONE, "the limit of %zu frames is reached", backtrace->frames.count);
    else if (end.reason == SYMLITE_END_MISSING_BUILD && module && module->build->problem)
        error_set(out, FAULT_NONE, "%s", module->build->problem);
    else if (end.reason == SYMLITE_END_MISSING_BUILD || end.reason == SYMLITE_END_NO_RULE)
        error_set(out, FAULT_NONE,
                  "no unwind rule at 0x%llx in %s, and no frame pointer to follow%s",
                  (unsigned long long)backtrace->last.location.address, path,
                  module && module->build->in_archives && !module->build->rules_in_archives &&
                          !module->build->own
                      ? "; if the archive has only its debug file, ingest the binary too"
                      : "");
    else if (end.reason == SYMLITE_END_UNREADABLE && address)
        error_set(out, FAULT_NONE, "the memory at 0x%llx cannot be read", address);
    else if (end.reason == SYMLITE_END_UNREADABLE)
        error_set(out, FAULT_NONE, "the rule needs a register or memory that is not known");
    else
        error_set(out, FAULT_NONE, "the stack is corrupt: it leads to 0x%llx", address);
}

enum symlite_status symlite_unwind(struct symlite_map *map,
                                   const struct symlite_registers *registers, symlite_reader *read,
                                   void *context, size_t skip, size_t limit,
                                   struct symlite_backtrace **ret)
{
    if (!map || !registers || !read)
        return symlite_fail(SYMLITE_INVALID, "the map, the registers or the reader is NULL");
    if ((registers->arch != SYMLITE_X86_64 && registers->arch != SYMLITE_AARCH64) ||
        registers->flags & ~SYMLITE_PC_RETURNS || !(registers->known >> sp_number(registers) & 1))
        return symlite_fail(
            SYMLITE_INVALID,
            "the registers need x86-64 or AArch64, a stack pointer and no unknown flag");
    struct backtrace *backtrace = calloc(1, sizeof(*backtrace));
    if (!backtrace)
        return symlite_fail(SYMLITE_NOMEM, "out of memory");
    atomic_fetch_add(&map->references, 1);
    backtrace->map = map;
    backtrace->skip = skip;
    struct unwind_target target = {backtrace,
                                   locate,
                                   add_frame,
                                   {read, .context = context},
                                   MIN(skip, SYMLITE_MAX_FRAMES) +
                                       MIN(limit - 1, SYMLITE_MAX_FRAMES - 1) + 1};
    struct walk_end end;
    pthread_mutex_lock(&map->lock);
    if (map_catch_up(map, &backtrace->ending) &&
        unwind(registers, &target, &end, &backtrace->ending))
        explain(backtrace, end);
    else
        end.reason = SYMLITE_END_FAILED;
    pthread_mutex_unlock(&map->lock);
    backtrace->shown = (struct symlite_backtrace){backtrace->frames.items, backtrace->frames.count,
                                                  end.reason, backtrace->ending.message};
    if (backtrace->ending.fault == FAULT_NOMEM) {
        symlite_backtrace_free(&backtrace->shown);
        return symlite_fail(SYMLITE_NOMEM, "out of memory");
    }
    *ret = &backtrace->shown;
    return SYMLITE_OK;
}

void symlite_backtrace_free(struct symlite_backtrace *shown)
{
    struct backtrace *backtrace = (struct backtrace *)shown;
    if (!backtrace)
        return;
    symlite_map_destroy(backtrace->map);
    free(backtrace->frames.items);
    free(backtrace);
}

/* With the lock. */
static enum symlite_status expand(struct symlite_map *map, const struct symlite_stack_frame *frame,
                                  uint32_t flags, struct symlite_result **ret)
{
    const struct map_module *module = (const struct map_module *)frame->module;
    const struct build_key *key = NULL;
    struct symlite *handle = NULL;
    if (module && !(module->shown.flags & SYMLITE_NO_BIAS)) {
        /* A build that was never needed, as of a frame outside code, is not loaded now. */
        struct error error;
        if (module->build->generation &&
            (!map_catch_up(map, &error) || !map_choose_handles(map, module, &error)))
            return api_fail(&error);
        handle = map_names_of(map, module->build, &key);
    }
    /* The empty id is that of no build. */
    struct symlite_request request = {handle ? key->id.data : (const void *)"",
                                      handle ? key->id.size : 0, frame->address};
    enum symlite_status status = symlite_symbolize(handle ?: map->handle, &request, 1, flags, ret);
    if (!status && !handle)
        (*ret)->error_count = 0;
    return status;
}

enum symlite_status symlite_backtrace_expand(const struct symlite_backtrace *shown, size_t number,
                                             uint32_t flags, struct symlite_result **ret)
{
    if (number >= shown->frame_count)
        return symlite_fail(SYMLITE_INVALID, "the backtrace has no frame of that number");
    struct symlite_map *map = ((const struct backtrace *)shown)->map;
    pthread_mutex_lock(&map->lock);
    enum symlite_status status = expand(map, &shown->frames[number], flags, ret);
    pthread_mutex_unlock(&map->lock);
    return status;
}

size_t symlite_frame_format(const struct symlite_stack_frame *frame, char *buffer, size_t size)
{
    const struct symlite_module *module = frame->module;
    char id[BUILD_ID_HEX_SIZE] = "", offset[32] = "";
    if (module)
        hex_format((struct bytes){module->build_id, MIN(module->build_id_size, BUILD_ID_MAX_SIZE)},
                   id);
    if (frame->function)
        snprintf(offset, sizeof(offset), frame->function_offset ? "+%llu)" : ")",
                 (unsigned long long)frame->function_offset);
    return (size_t)snprintf(buffer, size, "#%02u pc %016llx  %s%s%s%s%s%s%s", frame->number,
                            (unsigned long long)frame->address, module ? module->path : "<unknown>",
                            frame->function ? " (" : "", frame->function ?: "", offset,
                            *id ? " (BuildId: " : "", id, *id ? ")" : "");
}

const char *symlite_method_name(enum symlite_method method)
{
    static const char *const names[] = {"registers", "rule", "frame-pointer", "call",
                                        "signal-context"};
    return (size_t)method < COUNT_OF(names) ? names[method] : "unknown";
}

const char *symlite_end_name(enum symlite_end end)
{
    static const char *const names[] = {"bottom",     "limit",   "missing-build", "no-rule",
                                        "unreadable", "corrupt", "failed"};
    return (size_t)end < COUNT_OF(names) ? names[end] : "unknown";
}
