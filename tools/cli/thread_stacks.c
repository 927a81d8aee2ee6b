#include "tools/cli/thread_stacks.h"

#include "ext/query/status.h"
#include "schema/base/intern.h"
#include "tools/cli/cli.h"

bool thread_stacks_take(struct symlite_process *process, pid_t tid, thread_stacks *ret,
                        struct error *error)
{
    struct symlite_thread *threads;
    size_t count;
    if (!succeeded(symlite_process_threads(process, &threads, &count), error))
        return false;
    for (size_t i = 0; i < count; i++) {
        if (tid && threads[i].tid != tid)
            continue;
        struct thread_stack stack = {.thread = threads[i]};
        enum symlite_status status =
            symlite_backtrace(process, threads[i].tid, 0, &stack.backtrace);
        stack.has_exited = status == SYMLITE_GONE;
        need_memory((!status || (stack.problem = strdup(symlite_error_message()))) &&
                    vec_push(ret, stack));
    }
    free(threads);
    return true;
}

void thread_stacks_group(thread_stacks *stacks)
{
    struct intern keys = {0};
    VEC(uint64_t) words = {0};
    VEC(size_t) latest = {0}; /* by key */
    for (size_t i = 0; i < stacks->count; i++) {
        struct thread_stack *stack = &stacks->items[i];
        if (!stack->backtrace || stack->thread.signal)
            continue;
        words.count = 0;
        need_memory(vec_push(&words, stack->backtrace->end));
        for (size_t k = 0; k < stack->backtrace->frame_count; k++)
            need_memory(vec_push(&words, stack->backtrace->frames[k].pc));
        bool is_new;
        uint32_t number = intern_words(&keys, words.items, words.count, NULL, &is_new);
        need_memory(number && (!is_new || vec_push(&latest, i)) && latest.items);
        stack->is_repeat = !is_new;
        stacks->items[latest.items[number - 1]].next_equal = is_new ? 0 : i;
        latest.items[number - 1] = i;
    }
    intern_clear(&keys);
    free(words.items);
    free(latest.items);
}

void thread_stacks_clear(thread_stacks *stacks)
{
    for (size_t i = 0; i < stacks->count; i++) {
        symlite_backtrace_free(stacks->items[i].backtrace);
        free(stacks->items[i].problem);
    }
    free(stacks->items);
}
