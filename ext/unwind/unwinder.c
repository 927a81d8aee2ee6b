#include "ext/unwind/unwinder.h"

#include "ext/engine/lookup.h"
#include "ext/unwind/rule_lookup.h"
#include "ext/unwind/steps.h"
#include "schema/names/trampolines.h"

enum {
    MAX_SIGNAL_FRAMES = 256, /* that lead to a lower stack */
    X86_STUB_PUSH = 6,       /* the offset at which a lazy stub touches the stack */
};

struct walk {
    struct unwind_target *target;
    struct symlite_registers *registers, *spare; /* the frame's, and room for its caller's */
    struct walked_frame frame;
    struct found_rule found;
    struct answer answer; /* only of a frame without a rule */
    bool was_level;       /* the last step left sp as it was */
    size_t signal_count;
    uint64_t signal_sps[MAX_SIGNAL_FRAMES];
    bool ended;
    struct walk_end end;
};

static bool stop(struct walk *walk, enum symlite_end reason, uint64_t address)
{
    walk->ended = true;
    walk->end = (struct walk_end){reason, address};
    return true;
}

static uint64_t address_of(const struct symlite_registers *registers)
{
    if (!(registers->flags & SYMLITE_PC_RETURNS))
        return registers->pc;
    return registers->pc - (registers->arch == SYMLITE_AARCH64 ? 4 : 1);
}

static bool has_name(const struct walk *walk, const char *text, bool as_suffix)
{
    const struct text *known = answer_name(&walk->answer);
    const char *name = known ? known->data : "";
    const char *found = strstr(name, text);
    return found && (as_suffix || found == name) && !found[strlen(text)];
}

static bool locate_frame(struct walk *walk, uint64_t address, struct error *error)
{
    struct code_location *location = &walk->frame.location;
    walk->frame.address = address;
    answer_clear(&walk->answer);
    if (!walk->target->locate(walk->target->context, address, false, location, error))
        return false;
    found_rule_clear(&walk->found);
    walk->found.rule = location->rule;
    walk->found.machine = (uint16_t)walk->registers->arch;
    if (!location->rule && location->rules.engine &&
        !rule_find(location->rules.engine, location->rules.key, location->address, &walk->found,
                   error))
        return false;
    return walk->found.rule || !location->names.engine ||
           lookup(location->names.engine, location->names.key, location->address, &walk->answer,
                  error);
}

/* Its code may be unreadable, as in a core whose binary is gone. */
static bool has_trampoline_name(const struct walk *walk)
{
    return is_trampoline_name(text_bytes(answer_name(&walk->answer)));
}

/* Whether a return address that no call may precede is the start of a trampoline without rules. */
static bool returns_to_trampoline(struct walk *walk, bool *ret, struct error *error)
{
    const struct walked_frame *frame = &walk->frame;
    uint64_t address = frame->address;
    *ret = false;
    if (address == frame->pc || !frame->location.names.engine ||
        (walk->found.rule &&
         frame->location.address + (frame->pc - address) != walk->found.function_end))
        return true;
    if (!locate_frame(walk, frame->pc, error))
        return false;
    *ret = !walk->found.rule && !walk->answer.function_offset && has_trampoline_name(walk);
    return *ret || locate_frame(walk, address, error);
}

/* A handler returns to the very start of the trampoline, with no call before it. */
static bool describe_frame(struct walk *walk, struct error *error)
{
    const struct symlite_registers *registers = walk->registers;
    struct walked_frame *frame = &walk->frame;
    frame->pc = registers->pc;
    frame->flags = 0;
    if (!register_get(registers, sp_number(registers), &frame->sp))
        frame->sp = 0;
    if (!locate_frame(walk, address_of(registers), error))
        return false;
    const struct unwind_rule *rule = walk->found.rule;
    if (rule && rule->flags & RULE_SIGNAL_FRAME && registers->arch == SYMLITE_X86_64) {
        frame->flags = SYMLITE_SIGNAL_FRAME;
        frame->location.address += frame->pc - frame->address;
        frame->address = frame->pc;
        return true;
    }
    /* Where AArch64's trampoline has a rule, that leaves out most registers. */
    bool is_trampoline =
        rule ? rule->flags & RULE_SIGNAL_FRAME
             : is_signal_return(registers, &walk->target->memory) || has_trampoline_name(walk);
    if (!is_trampoline && !returns_to_trampoline(walk, &is_trampoline, error))
        return false;
    rule = walk->found.rule;
    if (is_trampoline) {
        frame->flags = SYMLITE_SIGNAL_FRAME;
        bool ok = locate_frame(walk, frame->pc, error);
        found_rule_clear(&walk->found);
        return ok;
    }
    if (rule ? rule_is_outermost(rule) : has_name(walk, "_start", false))
        frame->flags = SYMLITE_OUTERMOST;
    return true;
}

/* Unless the mask is known, the width of addresses is the first that leads to code. */
static bool strip_authentication(struct walk *walk, struct symlite_registers *next,
                                 struct error *error)
{
    static const unsigned widths[] = {48, 52, 47, 42, 39};
    uint64_t signed_pc = next->pc;
    for (size_t i = 0; i <= COUNT_OF(widths); i++) {
        uint64_t mask = next->pointer_mask ?: UINT64_MAX << widths[i % COUNT_OF(widths)];
        struct code_location location;
        next->pc = signed_pc >> 55 & 1 ? signed_pc | mask : signed_pc & ~mask;
        if (next->pointer_mask || next->pc == signed_pc)
            break;
        if (!walk->target->locate(walk->target->context, next->pc, true, &location, error))
            return false;
        if (location.kind >= CODE_ANONYMOUS)
            break;
    }
    return true;
}

/* The stack must grow back, or a walk could go on for ever. A signal may switch stacks. */
static bool makes_progress(struct walk *walk, const struct symlite_registers *next)
{
    uint64_t sp = walk->registers->values[sp_number(next)], next_sp = next->values[sp_number(next)];
    bool was_level = walk->was_level;
    walk->was_level = false;
    if (!(walk->frame.flags & SYMLITE_SIGNAL_FRAME))
        return next_sp > sp || (walk->was_level = next_sp == sp && !was_level);
    for (size_t i = 0; i < walk->signal_count; i++)
        if (walk->signal_sps[i] == next_sp)
            return false;
    if (next_sp > sp || walk->signal_count == MAX_SIGNAL_FRAMES)
        return next_sp > sp;
    walk->signal_sps[walk->signal_count++] = next_sp;
    return true;
}

/* Move to `next` if it is credible; else the walk ends. A guess must lead to certain code. */
static bool take_step(struct walk *walk, struct symlite_registers *next, enum symlite_method method,
                      struct error *error)
{
    bool is_guess = method == SYMLITE_BY_FRAME_POINTER || method == SYMLITE_BY_CALL;
    bool returns = next->flags & SYMLITE_PC_RETURNS;
    if (returns && next->arch == SYMLITE_AARCH64 && !strip_authentication(walk, next, error))
        return false;
    if (returns && !next->pc && !is_guess)
        return stop(walk, SYMLITE_END_BOTTOM, 0);
    struct code_location location;
    location.kind = CODE_UNSURE;
    const struct unwind_target *target = walk->target;
    /* A trampoline may be the first thing in its mapping. */
    if (returns && !(target->locate(target->context, address_of(next), true, &location, error) &&
                     (location.kind != CODE_NONE ||
                      target->locate(target->context, next->pc, true, &location, error))))
        return false;
    if (location.kind < (is_guess ? CODE_ANONYMOUS : CODE_UNSURE))
        return stop(walk, SYMLITE_END_CORRUPT, next->pc);
    if (!makes_progress(walk, next))
        return stop(walk, SYMLITE_END_CORRUPT, next->values[sp_number(next)]);
    walk->ended = false;
    walk->spare = walk->registers;
    walk->registers = next;
    walk->frame.method = method;
    return true;
}

/* After a call through a bad pointer, at a function's first instruction, and in the stubs that
 * linkers leave without rules. */
static bool was_just_called(const struct walk *walk)
{
    if (walk->registers->flags & SYMLITE_PC_RETURNS)
        return false;
    if (walk->frame.location.kind == CODE_NONE || !walk->frame.pc)
        return true;
    uint64_t offset = walk->answer.function_offset;
    if (has_name(walk, "@plt", true))
        return walk->registers->arch == SYMLITE_AARCH64 || offset <= X86_STUB_PUSH;
    return walk->answer.row && !offset && !has_name(walk, ".cold", true);
}

static bool step_without_rule(struct walk *walk, struct error *error)
{
    struct memory *memory = &walk->target->memory;
    struct symlite_registers *next = walk->spare;
    const struct code_location *location = &walk->frame.location;
    bool is_missing = location->kind == CODE_MODULE && !walk->found.build_known;
    walk->ended = true;
    if (was_just_called(walk) && step_by_call(walk->registers, memory, next) &&
        !take_step(walk, next, SYMLITE_BY_CALL, error))
        return false;
    if (walk->ended && step_by_frame_pointer(walk->registers, memory, next) &&
        !take_step(walk, next, SYMLITE_BY_FRAME_POINTER, error))
        return false;
    return !walk->ended ||
           stop(walk, is_missing ? SYMLITE_END_MISSING_BUILD : SYMLITE_END_NO_RULE, 0);
}

static bool step(struct walk *walk, struct error *error)
{
    struct memory *memory = &walk->target->memory;
    const struct unwind_rule *rule = walk->found.rule;
    struct symlite_registers *next = walk->spare;
    memory->refused = false;
    if (walk->frame.flags & SYMLITE_OUTERMOST)
        return stop(walk, SYMLITE_END_BOTTOM, 0);
    if (rule && walk->found.machine != walk->registers->arch)
        return stop(walk, SYMLITE_END_NO_RULE, 0);
    if (!rule && !(walk->frame.flags & SYMLITE_SIGNAL_FRAME))
        return step_without_rule(walk, error);
    if (rule ? step_by_rule(walk->registers, rule, memory, next)
             : step_by_signal_context(walk->registers, memory, next))
        return take_step(walk, next, rule ? SYMLITE_BY_RULE : SYMLITE_BY_SIGNAL_CONTEXT, error);
    return stop(walk, SYMLITE_END_UNREADABLE, memory->refused ? memory->address : 0);
}

bool unwind(const struct symlite_registers *registers, struct unwind_target *target,
            struct walk_end *ret, struct error *error)
{
    struct symlite_registers first = *registers, second;
    struct walk walk = {target, &first, .spare = &second};
    bool ok = registers->arch != SYMLITE_AARCH64 || !(registers->flags & SYMLITE_PC_RETURNS) ||
              strip_authentication(&walk, walk.registers, error);
    for (size_t count = 1; ok && !walk.ended; count++) {
        ok = describe_frame(&walk, error) && target->visit(target->context, &walk.frame, error) &&
             step(&walk, error);
        if (!walk.ended && count >= target->limit)
            stop(&walk, SYMLITE_END_LIMIT, 0);
    }
    *ret = walk.end;
    found_rule_clear(&walk.found);
    answer_clear(&walk.answer);
    return ok;
}
