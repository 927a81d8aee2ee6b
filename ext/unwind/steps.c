#include "ext/unwind/steps.h"

#include "ext/unwind/expression.h"

enum {
    WORD = 8,
    /* More is taken for a register that merely holds some address. */
    FRAME_MAX_SIZE = 64 << 20,
    /* From the stack pointer to the saved registers, when a handler has returned. */
    X86_SIGNAL_REGISTERS = 40,
    ARM_SIGNAL_REGISTERS = 128 + 176 + 8,
    ARM_SIGNAL_VECTORS = 128 + 176 + 288,
    ARM_VECTORS_MAGIC = 0x46508001,
};

static bool is_exact(const struct symlite_registers *registers)
{
    return !(registers->flags & SYMLITE_PC_RETURNS);
}

static struct bytes expression_of(const struct place *place)
{
    return (struct bytes){place->expression, place->expression_size};
}

static bool find_cfa(const struct symlite_registers *from, const struct unwind_rule *rule,
                     struct memory *memory, uint64_t *ret)
{
    const struct place *cfa = &rule->cfa;
    if (cfa->kind == PLACE_IS_EXPRESSION)
        return expression_run(expression_of(cfa), from, memory, NULL, ret);
    if (cfa->kind != PLACE_IS_OFFSET)
        return false;
    if (register_get(from, cfa->number, ret)) {
        *ret += (uint64_t)cfa->offset;
        return true;
    }
    /* After a step by frame pointer, x29 points to where this function saved its caller's. */
    const struct place *fp = rule_place(rule, ARM_FP), *lr = rule_place(rule, ARM_LR);
    if (from->arch != SYMLITE_AARCH64 || cfa->number != ARM_SP || !fp || !lr ||
        fp->kind != PLACE_AT_OFFSET || lr->kind != PLACE_AT_OFFSET ||
        (uint64_t)lr->offset - (uint64_t)fp->offset != WORD || !register_get(from, ARM_FP, ret))
        return false;
    *ret -= (uint64_t)fp->offset;
    return true;
}

static bool recover(const struct symlite_registers *from, const struct place *place, uint64_t cfa,
                    struct memory *memory, uint64_t *ret)
{
    switch (place->kind) {
    case PLACE_SAME:
        return register_get(from, place->number, ret);
    case PLACE_IN_REGISTER:
        return register_get(from, (uint64_t)place->offset, ret);
    case PLACE_IS_OFFSET:
        *ret = cfa + (uint64_t)place->offset;
        return true;
    case PLACE_AT_OFFSET:
        cfa += (uint64_t)place->offset;
        /* An epilogue pops registers without saying so, and a sampled stack starts at sp. */
        return memory_read(memory, cfa, WORD, ret) ||
               (from->arch == SYMLITE_X86_64 && is_exact(from) && place->number != X86_PC &&
                cfa < from->values[X86_SP] && register_get(from, place->number, ret));
    case PLACE_AT_EXPRESSION:
    case PLACE_IS_EXPRESSION:
        return expression_run(expression_of(place), from, memory, &cfa, ret) &&
               (place->kind == PLACE_IS_EXPRESSION || memory_read(memory, *ret, WORD, ret));
    default:
        return false;
    }
}

bool step_by_rule(const struct symlite_registers *from, const struct unwind_rule *rule,
                  struct memory *memory, struct symlite_registers *ret)
{
    uint64_t cfa, value;
    if (!find_cfa(from, rule, memory, &cfa))
        return false;
    /* In two parts, since compilers copy anything larger in a way that is slow to start. */
    memcpy(ret, from, offsetof(struct symlite_registers, values[REGISTER_COUNT / 2]));
    if (from->arch == SYMLITE_AARCH64)
        memcpy(&ret->values[REGISTER_COUNT / 2], &from->values[REGISTER_COUNT / 2],
               sizeof(ret->values) / 2);
    ret->known = from->known & (from->arch == SYMLITE_AARCH64 ? UINT32_MAX : UINT16_MAX);
    ret->pointer_mask = from->pointer_mask;
    ret->flags =
        rule->flags & (RULE_SIGNAL_FRAME | RULE_CALLER_INTERRUPTED) ? 0 : SYMLITE_PC_RETURNS;
    register_set(ret, sp_number(from), cfa);
    for (size_t i = 0; i < rule->register_count; i++) {
        const struct place *place = &rule->registers[i];
        if (place->number >= REGISTER_COUNT || place->number == rule->return_register ||
            (place->number == sp_number(from) && place->kind <= PLACE_SAME))
            continue;
        if (recover(from, place, cfa, memory, &value))
            register_set(ret, place->number, value);
        else
            ret->known &= ~(UINT64_C(1) << place->number);
    }
    const struct place *place = rule_place(rule, rule->return_register);
    memory->refused = false;
    /* A function that has made a call no longer has its own return address in the register. */
    if (!place || place->kind == PLACE_SAME)
        return is_exact(from) &&
               (from->arch != SYMLITE_X86_64 || rule->return_register != X86_PC) &&
               register_get(from, rule->return_register, &ret->pc);
    return recover(from, place, cfa, memory, &ret->pc);
}

bool step_by_frame_pointer(const struct symlite_registers *from, struct memory *memory,
                           struct symlite_registers *ret)
{
    uint64_t fp, callers_fp, sp = from->values[sp_number(from)];
    *ret = (struct symlite_registers){from->arch, SYMLITE_PC_RETURNS,
                                      .pointer_mask = from->pointer_mask};
    if (!register_get(from, fp_number(from), &fp) || fp % WORD || fp < sp ||
        fp - sp > FRAME_MAX_SIZE || !memory_read(memory, fp, WORD, &callers_fp) ||
        !memory_read(memory, fp + WORD, WORD, &ret->pc))
        return false;
    register_set(ret, fp_number(from), callers_fp);
    ret->values[sp_number(from)] = fp + WORD + WORD;
    if (from->arch == SYMLITE_X86_64)
        ret->known |= 1U << X86_SP;
    return true;
}

bool step_by_call(const struct symlite_registers *from, struct memory *memory,
                  struct symlite_registers *ret)
{
    *ret = *from;
    ret->flags = SYMLITE_PC_RETURNS;
    if (from->arch == SYMLITE_AARCH64)
        return register_get(from, ARM_LR, &ret->pc);
    uint64_t sp;
    ret->values[X86_SP] += WORD;
    return register_get(from, X86_SP, &sp) && memory_read(memory, sp, WORD, &ret->pc);
}

/* Linux enters a handler with x29 at a copy of the interrupted x29 and x30, above the context. */
static bool is_at_arm_context(const struct symlite_registers *from, struct memory *memory)
{
    uint64_t sp, fp, magic, saved, copy;
    if (is_exact(from) || !register_get(from, ARM_FP, &fp) || !register_get(from, ARM_SP, &sp) ||
        fp < sp + ARM_SIGNAL_VECTORS || !memory_read(memory, sp + ARM_SIGNAL_VECTORS, 4, &magic) ||
        magic != ARM_VECTORS_MAGIC)
        return false;
    for (uint64_t i = 0; i < 2; i++)
        if (!memory_read(memory, sp + ARM_SIGNAL_REGISTERS + (ARM_FP + i) * WORD, WORD, &saved) ||
            !memory_read(memory, fp + i * WORD, WORD, &copy) || saved != copy)
            return false;
    return true;
}

bool is_signal_return(const struct symlite_registers *from, struct memory *memory)
{
    /* "mov $15, %rax; syscall" but for its last byte, and "mov x8, #139; svc #0". */
    uint64_t code, wanted = from->arch == SYMLITE_X86_64 ? UINT64_C(0x0f0000000fc0c748)
                                                         : UINT64_C(0xd4000001d2801168);
    if (memory_read(memory, from->pc, WORD, &code))
        return code == wanted;
    return from->arch == SYMLITE_AARCH64 && is_at_arm_context(from, memory);
}

bool step_by_signal_context(const struct symlite_registers *from, struct memory *memory,
                            struct symlite_registers *ret)
{
    static const uint8_t x86_order[] = {8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7};
    bool is_x86 = from->arch == SYMLITE_X86_64;
    uint64_t at, value;
    *ret = (struct symlite_registers){from->arch, .pointer_mask = from->pointer_mask};
    if (!register_get(from, sp_number(from), &at))
        return false;
    at += is_x86 ? X86_SIGNAL_REGISTERS : ARM_SIGNAL_REGISTERS;
    for (unsigned i = 0; i < (is_x86 ? sizeof(x86_order) : REGISTER_COUNT); i++, at += WORD) {
        if (!memory_read(memory, at, WORD, &value))
            return false;
        register_set(ret, is_x86 ? x86_order[i] : i, value);
    }
    return memory_read(memory, at, WORD, &ret->pc);
}
