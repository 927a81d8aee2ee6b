#include "tools/cli/core_import.h"

#include "ingest/traces/trace.h"
#include "tools/cli/processes.h"
#include "tools/cli/thread_stacks.h"

static bool add_module(struct trace *trace, const struct symlite_module *module, uint32_t *ret,
                       struct error *error)
{
    struct module_clues clues = {.path = module->path};
    build_id_set(&clues.id, (struct bytes){module->build_id, module->build_id_size});
    return trace_module(trace, &clues, ret, error);
}

static bool add_mappings(struct trace *trace, struct symlite_process *process, struct error *error)
{
    const struct symlite_module *module;
    for (size_t i = 0; (module = symlite_map_module(symlite_process_map(process), i)); i++) {
        struct trace_mapping row = {0, symlite_process_id(process), module->start, module->end,
                                    module->file_offset};
        if (!add_module(trace, module, &row.module, error) || !trace_mapping(trace, &row, error))
            return false;
    }
    return true;
}

static bool add_stack(struct trace *trace, const struct symlite_backtrace *backtrace, uint32_t *ret,
                      struct error *error)
{
    uint32_t location;
    if (backtrace->end == SYMLITE_END_FAILED)
        return fail(error, FAULT_IO, "%s", backtrace->end_message);
    if (backtrace->end == SYMLITE_END_MISSING_BUILD &&
        !(trace_cut_location(trace, &location, error) &&
          trace_stack(trace, 0, location, ret, error)))
        return false;
    for (size_t i = backtrace->frame_count; i--;) {
        const struct symlite_stack_frame *frame = &backtrace->frames[i];
        bool has_address = frame->module && !(frame->module->flags & SYMLITE_NO_BIAS);
        struct trace_position position = {.kind = has_address ? POSITION_ADDRESS : POSITION_RAW,
                                          has_address ? frame->address : frame->pc,
                                          frame->function};
        if ((frame->module && !add_module(trace, frame->module, &position.module, error)) ||
            !trace_location(trace, position, &location, error) ||
            !trace_stack(trace, *ret, location, ret, error))
            return false;
    }
    return true;
}

static bool add_crash(struct trace *trace, struct symlite_process *process, int signal,
                      struct trace_sample sample, struct error *error)
{
    uint64_t address;
    if (!trace_event(trace, "crash", NULL, &sample.event, error) ||
        !trace_sample(trace, &sample, error) ||
        !trace_label(trace, &(struct trace_label){"signal", .number = signal}, error))
        return false;
    return !symlite_process_fault_address(process, &address) ||
           trace_label(trace, &(struct trace_label){"fault_address", .number = (int64_t)address},
                       error);
}

static bool add_thread(struct trace *trace, struct symlite_process *process,
                       const struct thread_stack *stack, struct error *error)
{
    const struct symlite_thread *thread = &stack->thread;
    struct trace_sample sample = {.timestamp = TRACE_NONE, .cpu = TRACE_NONE, .hits = 1};
    if (!stack->backtrace)
        return fail(error, FAULT_IO, "%s", stack->problem);
    if (!trace_thread(trace, symlite_process_id(process), thread->tid, thread->name, &sample.thread,
                      error) ||
        !add_stack(trace, stack->backtrace, &sample.stack, error))
        return false;
    if (thread->signal && !add_crash(trace, process, thread->signal, sample, error))
        return false;
    return trace_event(trace, "threads", NULL, &sample.event, error) &&
           trace_sample(trace, &sample, error);
}

static bool read_core(void *context, struct trace *trace, struct error *error)
{
    struct symlite_process *process = context;
    thread_stacks stacks = {0};
    bool ok = add_mappings(trace, process, error) && thread_stacks_take(process, 0, &stacks, error);
    for (size_t i = 0; ok && i < stacks.count; i++)
        ok = add_thread(trace, process, &stacks.items[i], error);
    thread_stacks_clear(&stacks);
    if (symlite_process_missing_bytes(process))
        trace_cut_short(trace, (uint64_t)trace_recorder(trace)->size);
    return ok;
}

bool core_import(sqlite3 *db, const char *path, struct finder *finder,
                 const struct import_options *options, struct import_result *ret,
                 struct error *error)
{
    struct symlite_process *process;
    if (!process_open_with(finder, path, 0, 0, true, &process, error))
        return false;
    bool ok = trace_import_with(db, path, &(struct trace_reader){"core", read_core, process},
                                options, ret, error);
    symlite_process_close(process);
    return ok;
}
