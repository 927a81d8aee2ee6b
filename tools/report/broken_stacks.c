#include "tools/report/broken_stacks.h"

#include <string.h>

#include "ingest/traces/kernel.h"

/* A stack with no known start is believed from so many frames on, if all are in code. */
enum { BELIEVED_DEPTH = 3 };

struct stack_state {
    uint8_t depth; /* in user space, up to BELIEVED_DEPTH */
    bool has_start, has_stray;
    bool is_in_libc; /* its innermost frame */
};

static bool starts_threads(const char *name)
{
    static const char *const names[] = {"main", "_start", "start_thread", "__libc_start_call_main",
                                        "runtime.goexit"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (!strcmp(name, names[i]))
            return true;
    return false;
}

static bool is_in_kernel(const char *path)
{
    return strncmp(path, "[vdso", strlen("[vdso")) != 0 &&
           (kernel_symbol_in(path) || is_kernel_module(path));
}

bool count_broken_stacks(struct profile *profile)
{
    struct stack_state *states = array_create(profile->stacks.count, sizeof(*states));
    for (size_t i = 0; states && i < profile->stacks.count; i++) {
        const struct profile_stack *stack = &profile->stacks.items[i];
        const struct profile_location *location = &profile->locations.items[stack->location];
        const struct profile_module *module = &profile->modules.items[location->module];
        const struct profile_function *function =
            function_of_frame(profile, outermost_frame(profile, location->frame));
        struct stack_state *state = &states[i];
        if (stack->caller != NO_CALLER)
            *state = states[stack->caller];
        if (!function->slice && !is_in_kernel(module->path)) {
            /* The C library calls main and each thread's function, and may have no names. */
            bool is_in_libc = !strncmp(module->name, "libc.so", strlen("libc.so"));
            state->has_start |=
                starts_threads(function->name) || (state->is_in_libc && !is_in_libc);
            state->has_stray |= !location->module;
            state->is_in_libc = is_in_libc;
            state->depth = (uint8_t)MIN(state->depth + 1, BELIEVED_DEPTH);
        }
        profile->user_hits += state->depth ? stack->hits : 0;
        if (state->depth && !state->has_start &&
            (state->has_stray || state->depth < BELIEVED_DEPTH))
            profile->broken_hits += stack->hits;
    }
    bool ok = states;
    free(states);
    return ok;
}
