#include "ingest/go/frames.h"

#include <stdio.h>

enum { WORD = 8, X86_FP = 6, X86_SP = 7, X86_PC = 16, ARM_FP = 29, ARM_LR, ARM_SP, ARM_PC };

/* About the bytes of a rule. */
enum { ROW_COST = 16 };

bool go_frames_list(const struct go_table *table, function_entries *ret)
{
    for (uint64_t i = 0; i < table->function_count; i++) {
        struct go_function function;
        if (go_function_read(table, i, &function) && function.stack_values && function.size &&
            function.size <= UINT64_MAX - function.entry &&
            !vec_push(ret, (struct function_entry){function.entry, function.entry + function.size,
                                                   .common_offset = i}))
            return false;
    }
    return true;
}

/* `names` has each between spaces. */
static bool is_of_runtime(const struct go_function *function, const char *names)
{
    static const char package[] = "runtime.";
    char word[32];
    if (strncmp(function->name, package, strlen(package)) != 0)
        return false;
    int size = snprintf(word, sizeof(word), " %s ", function->name + strlen(package));
    return size < (int)sizeof(word) && strstr(names, word);
}

struct frame_kind {
    bool is_outermost;
    bool is_injected; /* a signal handler has made it look as if its caller had called it */
};

static struct place saved_at(uint16_t number, int64_t offset)
{
    return (struct place){offset, .number = number, .kind = PLACE_AT_OFFSET};
}

static struct unwind_rule x86_rule(int64_t size, struct place places[3])
{
    places[0] = saved_at(X86_FP, (int64_t)-2 * WORD);
    places[1] = saved_at(X86_PC, -WORD);
    return (struct unwind_rule){{size + WORD, .number = X86_SP, .kind = PLACE_IS_OFFSET},
                                size ? places : places + 1,
                                size ? 2 : 1,
                                .return_register = X86_PC};
}

/* The link register is at the frame's lowest address, and the frame pointer just below. To inject a
 * call, the runtime pushes the link register, and puts the pc there. */
static struct unwind_rule arm_rule(int64_t size, bool is_injected, struct place places[3])
{
    int64_t pushed = is_injected ? 2 * WORD : 0;
    struct unwind_rule rule = {{size + pushed, .number = ARM_SP, .kind = PLACE_IS_OFFSET},
                               places,
                               .return_register = is_injected ? ARM_PC : ARM_LR};
    if (size)
        places[rule.register_count++] = saved_at(ARM_FP, -size - pushed - WORD);
    if (is_injected)
        places[rule.register_count++] = saved_at(ARM_LR, -pushed);
    if (size)
        places[rule.register_count++] = saved_at(rule.return_register, -size - pushed);
    else if (is_injected)
        places[rule.register_count++] =
            (struct place){ARM_LR, .number = ARM_PC, .kind = PLACE_IN_REGISTER};
    return rule;
}

static bool add_row(struct frame_machine *machine, struct frame_kind kind, int64_t size,
                    uint64_t length)
{
    struct place places[3];
    struct unwind_rule rule = machine->machine == EM_X86_64
                                  ? x86_rule(size, places)
                                  : arm_rule(size, kind.is_injected, places);
    rule.flags = kind.is_injected ? RULE_CALLER_INTERRUPTED : 0;
    if (kind.is_outermost) {
        places[0] = (struct place){.number = rule.return_register, .kind = PLACE_UNDEFINED};
        rule.registers = places;
        rule.register_count = 1;
    }
    put_rule(&machine->rules, &rule);
    return !machine->rules.failed &&
           vec_push(&machine->rows, (struct written_row){length, machine->rules.size});
}

enum fault go_frames_run(const struct go_table *table, const struct function_entry *entry,
                         struct frame_machine *machine)
{
    struct go_function function;
    machine->rows.count = 0;
    buffer_reset(&machine->rules);
    if (!go_function_read(table, entry->common_offset, &function))
        return FAULT_CORRUPT;
    /* Go's own traceback ends at its signal handler, but the kernel's context lies above it. */
    struct frame_kind kind = {
        (function.flags & GO_TOP_FRAME || is_of_runtime(&function, " goexit mstart rt0_go ")) &&
            !is_of_runtime(&function, " sigtramp "),
        is_of_runtime(&function, " sigpanic asyncPreempt debugCallV1 debugCallV2 ")};
    if ((function.flags & GO_WRITES_SP && !kind.is_outermost) ||
        is_of_runtime(&function, " sigreturn sigreturn__sigaction "))
        return FAULT_NONE;
    struct go_values sizes = go_values_start(table, function.stack_values);
    for (uint64_t at = 0; at < function.size && go_values_next(&sizes);) {
        uint64_t end = MIN(sizes.end, function.size);
        /* Assembly may pop what its caller pushed, just before it leaves. */
        if (sizes.value < 0)
            break;
        if (machine->budget < ROW_COST)
            return FAULT_CORRUPT;
        machine->budget -= ROW_COST;
        if (end > at && !add_row(machine, kind, sizes.value, end - at))
            return FAULT_NOMEM;
        at = end;
    }
    return FAULT_NONE;
}
