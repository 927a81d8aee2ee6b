#include "ext/query/sampled_stacks.h"

#include "ext/query/addresses.h"
#include "ext/unwind/rule_lookup.h"
#include "ext/unwind/unwinder.h"
#include "schema/base/hash.h"

enum { KNOWN_ADDRESSES = 4096, KNOWN_REGISTERS = 12 };

/* Samples keep coming back to the same addresses. A rule is copied here unless it is large or has
 * expressions. */
struct known_address {
    uint64_t address, map_version;
    enum code_kind kind;
    uint32_t note;
    bool has_rule;
    bool lacks_build; /* or has only its debug file, and no rule from that */
    struct unwind_rule rule;
    struct place registers[KNOWN_REGISTERS];
};

struct walking {
    struct engine *engine;
    const struct sampled_stack *stack;
    struct known_address *known;
    struct build_key *key; /* of the last location that was looked up */
    bool lacks_build;      /* of a frame so far */
};

/* What lasts from one stack to the next. */
struct unwinder_memory {
    struct build_key key;
    struct known_address known[KNOWN_ADDRESSES];
};

static bool look_up(struct walking *work, uint64_t address, struct code_location *ret,
                    struct error *error)
{
    struct sampled_code code;
    if (!work->stack->locate(work->stack->context, address, &code, error))
        return false;
    *ret = (struct code_location){.kind = code.in_file   ? CODE_MODULE
                                          : code.is_code ? CODE_ANONYMOUS
                                                         : CODE_NONE};
    if (!code.build)
        return true;
    if (!bytes_equal(build_id_bytes(code.build), build_id_bytes(&work->key->id)))
        *work->key = build_key_of(code.build);
    struct mapped_address found;
    if (!address_from_mapping(work->engine, work->key, &code.range, code.file_offset, &found,
                              error))
        return false;
    ret->address = found.address;
    if (found.known)
        ret->rules = ret->names = (struct known_build){work->engine, work->key};
    return true;
}

static bool is_simple(const struct unwind_rule *rule)
{
    for (size_t i = 0; i < rule->register_count; i++)
        if (rule->registers[i].expression)
            return false;
    return rule->register_count <= KNOWN_REGISTERS && !rule->cfa.expression &&
           !(rule->flags & RULE_SIGNAL_FRAME);
}

static bool learn(struct walking *work, uint64_t address, struct known_address *known,
                  struct error *error)
{
    struct code_location location;
    struct found_rule found = {0};
    if (!look_up(work, address, &location, error) ||
        (location.rules.engine &&
         !rule_find(work->engine, work->key, location.address, &found, error)))
        return false;
    *known = (struct known_address){address, work->stack->map_version, .kind = location.kind};
    known->lacks_build = location.kind == CODE_MODULE && !found.rule && !found.has_eh_frame;
    /* The unwinder must see for itself whether a trampoline follows a function's last byte. */
    if (found.rule && found.machine == work->stack->machine && is_simple(found.rule) &&
        location.address + 1 != found.function_end) {
        known->has_rule = true;
        known->rule = *found.rule;
        known->rule.registers = memcpy(known->registers, found.rule->registers,
                                       found.rule->register_count * sizeof(struct place));
    }
    found_rule_clear(&found);
    return true;
}

static struct known_address *slot_of(const struct walking *work, uint64_t address)
{
    return &work->known[hash_mix(work->stack->map_version, address) % KNOWN_ADDRESSES];
}

static bool is_known(const struct walking *work, const struct known_address *known,
                     uint64_t address)
{
    return known->address == address && known->map_version == work->stack->map_version;
}

/* Only a frame's own location is learned, so that a mere probe cannot replace the rule in use. */
static bool locate(void *context, uint64_t address, bool kind_only, struct code_location *ret,
                   struct error *error)
{
    struct walking *work = context;
    struct known_address *known = slot_of(work, address);
    if (!kind_only && !is_known(work, known, address) && !learn(work, address, known, error))
        return false;
    if (!is_known(work, known, address) || !(kind_only || known->has_rule))
        return look_up(work, address, ret, error);
    *ret = (struct code_location){.kind = known->kind, .rule = &known->rule};
    return true;
}

static bool visit(void *context, const struct walked_frame *frame, struct error *error)
{
    struct walking *work = context;
    struct known_address *known = slot_of(work, frame->address);
    work->lacks_build |= is_known(work, known, frame->address) && known->lacks_build;
    uint32_t note = 0;
    return work->stack->add(work->stack->context, frame->address,
                            is_known(work, known, frame->address) ? &known->note : &note, error);
}

bool unwind_sampled_stack(struct engine *engine, const struct sampled_stack *stack,
                          enum stack_end *ret, struct error *error)
{
    struct symlite_registers registers = {(enum symlite_arch)stack->machine, .pc = stack->pc,
                                          .known = stack->known & UINT32_MAX};
    memcpy(registers.values, stack->registers, sizeof(registers.values));
    struct unwinder_memory *memory =
        *stack->memory ?: (*stack->memory = calloc(1, sizeof(*memory)));
    if (!memory)
        return fail_nomem(error);
    struct walking work = {engine, stack, memory->known, .key = &memory->key};
    uint64_t sp = registers.values[sp_number(&registers)];
    struct unwind_target target = {&work,
                                   locate,
                                   visit,
                                   {.copy = stack->bytes, .copy_address = sp},
                                   stack->bytes.size / 4 + 4};
    struct walk_end end;
    if (!unwind(&registers, &target, &end, error))
        return false;
    *ret = STACK_ODD;
    if (end.reason == SYMLITE_END_BOTTOM)
        *ret = STACK_WHOLE;
    else if (work.lacks_build)
        *ret = STACK_LACKS_BUILD;
    else if (end.reason == SYMLITE_END_UNREADABLE && end.address > sp)
        *ret = STACK_TOO_DEEP;
    else if (end.reason == SYMLITE_END_MISSING_BUILD || end.reason == SYMLITE_END_NO_RULE)
        *ret = STACK_LACKS_RULES;
    return true;
}
