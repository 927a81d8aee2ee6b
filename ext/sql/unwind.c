/* sym_unwind(build_id, addr): the rule of an address, spelled as readelf does. */
#include <elf.h>

#include "ext/query/build_names.h"
#include "ext/sql/functions.h"
#include "ext/unwind/rule_lookup.h"
#include "ext/unwind/state.h"

enum {
    START_ADDR,
    END_ADDR,
    CFA,
    RA,
    FP,
    OUTERMOST,
    SIGNAL_FRAME,
    FUNCTION_START,
    FUNCTION_END,
    REGISTERS,
    RA_SIGNED,
    BUILD,
    COLUMNS
};
enum { X86_XMM = 17, ARM_V = 64 };

struct unwind_cursor {
    struct cursor base;
    struct found_rule found;
    struct build_id build;
};

static bool start(struct cursor *base, struct error *error)
{
    struct unwind_cursor *cursor = (struct unwind_cursor *)base;
    if (base->inputs[0].changed)
        cursor->build.size = 0;
    if (base->inputs[0].value.type == SQLITE_NULL || base->inputs[1].value.type == SQLITE_NULL)
        return true;
    const struct build_key *key = cursor_key(base, error);
    uint64_t address;
    if (!key || !value_to_address(&base->inputs[1].value, &address, error) ||
        !rule_find(base->engine, key, address, &cursor->found, error))
        return false;
    base->row_count = cursor->found.build_known;
    return !base->row_count || !(base->columns_used >> BUILD & 1) || cursor->build.size ||
           stored_id_find(base->engine, &key->id, &cursor->build, error);
}

static void spell_register(sqlite3_str *out, uint16_t machine, uint64_t number)
{
    static const char *const x86[] = {"rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp"};
    if (machine == EM_X86_64 && number < COUNT_OF(x86))
        sqlite3_str_appendall(out, x86[number]);
    else if (machine == EM_X86_64 && number == X86_PC)
        sqlite3_str_appendall(out, "rip");
    else if (machine == EM_X86_64 && number - X86_XMM < 16)
        sqlite3_str_appendf(out, "xmm%d", (int)number - X86_XMM);
    else if (machine == EM_AARCH64 && number <= ARM_SP)
        sqlite3_str_appendf(out, number == ARM_SP ? "sp" : "x%d", (int)number);
    else if (machine == EM_AARCH64 && number - ARM_V < 32)
        sqlite3_str_appendf(out, "v%d", (int)number - ARM_V);
    else
        sqlite3_str_appendf(out, "r%llu", (unsigned long long)number);
}

static void spell_place(sqlite3_str *out, uint16_t machine, const struct place *place)
{
    static const char *const forms[PLACE_KINDS] = {"u", "s", "c%+lld", "v%+lld", "", "exp", "vexp"};
    if (place && place->kind == PLACE_IN_REGISTER)
        spell_register(out, machine, (uint64_t)place->offset);
    else if (place)
        sqlite3_str_appendf(out, forms[place->kind], (long long)place->offset);
}

static void spell_cfa(sqlite3_str *out, uint16_t machine, const struct place *cfa)
{
    if (cfa->kind != PLACE_IS_OFFSET) {
        sqlite3_str_appendall(out, cfa->kind == PLACE_IS_EXPRESSION ? "exp" : "u");
        return;
    }
    spell_register(out, machine, cfa->number);
    sqlite3_str_appendf(out, "%+lld", (long long)cfa->offset);
}

static void spell_column(const struct found_rule *found, sqlite3_context *context, int index)
{
    const struct unwind_rule *rule = found->rule;
    uint16_t machine = found->machine;
    sqlite3_str *out = sqlite3_str_new(NULL);
    if (index == CFA)
        spell_cfa(out, machine, &rule->cfa);
    else if (index == RA)
        spell_place(out, machine, rule_place(rule, rule->return_register));
    else if (index == FP)
        spell_place(out, machine, rule_place(rule, machine == EM_X86_64 ? X86_FP : ARM_FP));
    for (size_t i = 0; index == REGISTERS && i < rule->register_count; i++) {
        if (rule->registers[i].number == rule->return_register)
            continue;
        sqlite3_str_appendall(out, sqlite3_str_length(out) ? " " : "");
        spell_register(out, machine, rule->registers[i].number);
        sqlite3_str_appendall(out, "=");
        spell_place(out, machine, &rule->registers[i]);
    }
    if (sqlite3_str_errcode(out))
        sqlite3_result_error_nomem(context);
    else if (sqlite3_str_length(out))
        result_known_text(context, bytes_of_string(sqlite3_str_value(out)));
    sqlite3_free(sqlite3_str_finish(out));
}

static void column(struct cursor *base, sqlite3_context *context, int index)
{
    const struct unwind_cursor *cursor = (struct unwind_cursor *)base;
    const struct found_rule *found = &cursor->found;
    char hex[BUILD_ID_HEX_SIZE];
    uint64_t end = found->addresses.last + 1;
    if (index == BUILD)
        result_known_text(context, bytes_of_string(build_id_format(&cursor->build, hex)));
    else if (index == START_ADDR)
        sqlite3_result_int64(context, (sqlite3_int64)found->addresses.first);
    else if (index == END_ADDR && end)
        sqlite3_result_int64(context, (sqlite3_int64)end);
    else if (index == END_ADDR || !found->rule)
        return;
    else if (index == FUNCTION_START || index == FUNCTION_END)
        sqlite3_result_int64(
            context,
            (sqlite3_int64)(index == FUNCTION_END ? found->function_end : found->function_start));
    else if (index == OUTERMOST)
        sqlite3_result_int(context, rule_is_outermost(found->rule));
    else if (index == SIGNAL_FRAME || index == RA_SIGNED)
        sqlite3_result_int(context,
                           !!(found->rule->flags &
                              (index == RA_SIGNED ? RULE_SIGNED_RETURN
                                                  : RULE_SIGNAL_FRAME | RULE_CALLER_INTERRUPTED)));
    else
        spell_column(found, context, index);
}

static void clear(struct cursor *base)
{
    found_rule_clear(&((struct unwind_cursor *)base)->found);
}

const struct table_type unwind_table = {
    .name = "sym_unwind",
    .usage = "sym_unwind(build_id, addr)",
    .declaration =
        "CREATE TABLE x(start_addr INTEGER, end_addr INTEGER, cfa TEXT, ra TEXT, fp TEXT,"
        " outermost INTEGER, signal_frame INTEGER, function_start INTEGER,"
        " function_end INTEGER, registers TEXT, ra_signed INTEGER, build TEXT,"
        " arg_build_id BLOB HIDDEN, arg_addr BLOB HIDDEN)",
    .column_count = COLUMNS,
    .argument_count = 2,
    .required_count = 2,
    .typical_rows = 1,
    .cursor_size = sizeof(struct unwind_cursor),
    .start = start,
    .column = column,
    .clear = clear,
};
