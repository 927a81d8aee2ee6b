/* An importer's sampled stacks, through the unwinder. */
#include "ext/addresses.h"
#include "ext/api/handle.h"
#include "ext/unwind/unwinder.h"
#include "tools/report/archive.h"

struct walking {
    struct engine *engine;
    const struct sampled_stack *stack;
    uint64_t sp;
    struct build_key key; /* of the last place that was asked for in full */
};

static int read_stack(void *context, uint64_t address, void *buffer, size_t size)
{
    const struct walking *work = context;
    struct bytes bytes = work->stack->bytes;
    uint64_t offset = address - work->sp;
    if (offset > bytes.size || size > bytes.size - offset)
        return -1;
    memcpy(buffer, bytes.data + offset, size);
    return 0;
}

static bool locate(void *context, uint64_t address, bool kind_only, struct code_place *ret,
                   struct error *error)
{
    struct walking *work = context;
    struct sampled_code code;
    if (!work->stack->locate(work->stack->context, address, &code, error))
        return false;
    *ret = (struct code_place){.kind = code.in_file ? CODE_MODULE : code.is_code ? CODE_ANONYMOUS : CODE_NONE};
    if (kind_only || !code.build)
        return true;
    if (!bytes_equal(build_id_bytes(code.build), build_id_bytes(&work->key.id)))
        work->key = build_key_of(code.build);
    struct maybe_address found;
    if (!address_from_offset(work->engine, &work->key, code.file_offset, &found, error))
        return false;
    ret->address = found.address;
    if (found.known)
        ret->rules = ret->names = (struct known_build){work->engine, &work->key};
    return true;
}

static bool visit(void *context, const struct walked_frame *frame, struct error *error)
{
    const struct sampled_stack *stack = ((struct walking *)context)->stack;
    return stack->add(stack->context, frame->address, error);
}

bool unwind_sampled_stack(void *handle, const struct sampled_stack *stack, enum stack_end *ret,
                          struct error *error)
{
    struct symlite_registers registers = {(enum symlite_arch)stack->machine, .pc = stack->pc,
                                          .known = stack->known & UINT32_MAX};
    memcpy(registers.values, stack->registers, sizeof(registers.values));
    struct walking work = {((struct symlite *)handle)->engine, stack,
                           .sp = registers.values[sp_number(&registers)]};
    struct unwind_target target = {&work, locate, visit, {read_stack, .context = &work}, stack->bytes.size / 4 + 4};
    struct walk_end end;
    if (!unwind(&registers, &target, &end, error))
        return false;
    *ret = STACK_ODD;
    if (end.reason == SYMLITE_END_BOTTOM)
        *ret = STACK_WHOLE;
    else if (end.reason == SYMLITE_END_UNREADABLE && end.address > work.sp)
        *ret = STACK_TOO_DEEP;
    else if (end.reason == SYMLITE_END_MISSING_BUILD || end.reason == SYMLITE_END_NO_RULE)
        *ret = STACK_LACKS_RULES;
    return true;
}
