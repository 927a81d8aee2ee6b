/* The unwind block's codec, and the machine that runs DWARF expressions. */
#include "tests/unit/unit.h"

#include <dwarf.h>

#include "ext/unwind/expression.h"
#include "schema/blocks/unwind_block.h"

enum { ROUNDS = 40, RULES = 12, FUNCTIONS = 30, ROWS = 8, ADDRESS = 0x1000 };

static struct place random_place(unsigned number)
{
    static const uint8_t text[] = "any bytes will do for an expression";
    struct place place = {.number = number, .kind = random_below(PLACE_KINDS)};
    if (place.kind >= PLACE_AT_EXPRESSION) {
        place.expression = text + random_below(10);
        place.expression_size = random_below(20);
    } else if (place.kind >= PLACE_AT_OFFSET) {
        place.offset = (int64_t)(random_number(64) ^ -(uint64_t)random_below(2));
    }
    return place;
}

static void assert_place(const struct place *got, const struct place *want)
{
    assert_true(got->number == want->number && got->kind == want->kind);
    assert_true(got->offset == want->offset && got->expression_size == want->expression_size);
    assert_memory_equal(got->expression, want->expression, want->expression_size);
}

static void assert_rule(const struct unwind_rule *got, const struct unwind_rule *want)
{
    assert_true(got->flags == want->flags && got->return_register == want->return_register);
    assert_int_equal(got->register_count, want->register_count);
    assert_place(&got->cfa, &want->cfa);
    for (size_t i = 0; i < want->register_count; i++)
        assert_place(&got->registers[i], &want->registers[i]);
}

static void round_trip(struct unwind_writer *writer, const struct unwind_rule *rules)
{
    struct unwind_function functions[FUNCTIONS];
    struct unwind_row rows[FUNCTIONS * ROWS];
    size_t row_count = 0, size;
    uint64_t offset = 0;
    for (uint32_t i = 0; i < FUNCTIONS; i++) {
        struct written_row written[ROWS];
        struct buffer bytes = {0}, *out = &bytes;
        uint64_t gap = i ? random_number(40) : 0, count = 1 + random_below(ROWS);
        functions[i].start = offset += gap;
        for (size_t k = 0; k < count; offset += written[k++].length) {
            rows[row_count] = (struct unwind_row){offset, random_below(RULES), i};
            put_rule(out, &rules[rows[row_count++].rule]);
            written[k] = (struct written_row){1 + random_number(36), bytes.size};
        }
        functions[i].end = offset;
        unwind_writer_function(writer, gap, written, count, bytes.data);
        free(bytes.data);
    }
    struct buffer stored;
    struct unpacker unpacker = {0};
    void *decoded;
    assert_false(unwind_writer_finish(writer, &stored));
    assert_false(unpacker_open(&unpacker, buffer_bytes(&stored)));
    assert_false(unwind_block_decode(unpacker.columns, &decoded, &size));
    unpacker_clear(&unpacker);
    const struct unwind_block *block = decoded;
    assert_true(block->machine == writer->machine && block->row_count == row_count);
    assert_int_equal(block->function_count, FUNCTIONS);
    assert_memory_equal(block->functions, functions, sizeof(functions));
    for (size_t i = 0; i < row_count; i++) {
        assert_int_equal(block->rows[i].offset, rows[i].offset);
        assert_int_equal(block->rows[i].function, rows[i].function);
        assert_rule(&block->rules[block->rows[i].rule], &rules[rows[i].rule]);
    }
    free(decoded);
    free(stored.data);
}

TEST(a_block_gives_back_its_rules)
{
    struct packer packer = {0};
    struct unwind_writer writer = {&packer, .machine = SYMLITE_AARCH64};
    for (int round = 0; round < ROUNDS; round++) {
        struct place places[RULES][RULE_MAX_REGISTERS];
        struct unwind_rule rules[RULES];
        for (size_t i = 0; i < RULES; i++) {
            rules[i] = (struct unwind_rule){random_place(7), places[i],
                                            random_below(RULE_MAX_REGISTERS + 1), random_number(16),
                                            random_below(4)};
            for (unsigned k = 0; k < RULE_MAX_REGISTERS; k++)
                places[i][k] = random_place(k * 5);
        }
        round_trip(&writer, rules);
    }
    packer_clear(&packer);
}

static int read_word(void *context, uint64_t address, void *buffer, size_t size)
{
    (void)context;
    memcpy(buffer, "\x11\x22\x33\x44\x55\x66\x77\x88", size);
    return address != ADDRESS;
}

/* With 100 on the stack, ADDRESS in rsp, and 0x2b in rip. */
static bool evaluate(const uint8_t *code, size_t size, uint64_t *ret)
{
    struct symlite_registers registers = {SYMLITE_X86_64, .pc = 0x2b};
    register_set(&registers, X86_SP, ADDRESS);
    return expression_run((struct bytes){code, size}, &registers,
                          &(struct memory){.read = read_word}, &(uint64_t){100}, ret);
}

#define RUNS(...) evaluate((uint8_t[]){__VA_ARGS__}, sizeof((uint8_t[]){__VA_ARGS__}), &value)
#define GIVES(expected, ...) assert_true(RUNS(__VA_ARGS__) && value == (uint64_t)(expected))
#define MINUS_7 DW_OP_const1s, 0xf9

TEST(constants_registers_and_memory)
{
    uint64_t value;
    GIVES(100, DW_OP_nop);
    GIVES(31, DW_OP_lit31);
    GIVES(0xf9, DW_OP_const1u, 0xf9);
    GIVES(-2, DW_OP_const2s, 0xfe, 0xff);
    GIVES(0x80000001, DW_OP_const4u, 1, 0, 0, 0x80);
    GIVES(INT64_MIN, DW_OP_const8s, 0, 0, 0, 0, 0, 0, 0, 0x80);
    GIVES(300, DW_OP_constu, 0xac, 2);
    GIVES(-1, DW_OP_consts, 0x7f);
    GIVES(ADDRESS - 8, DW_OP_breg7, 0x78);
    GIVES(0x2c, DW_OP_bregx, 16, 1);
    GIVES(0x8877665544332211, DW_OP_breg7, 0, DW_OP_deref);
    GIVES(0x2211, DW_OP_reg7, DW_OP_deref_size, 2);
    /* A PLT entry, after its push. */
    GIVES(ADDRESS + 16, DW_OP_breg7, 8, DW_OP_breg16, 0, DW_OP_lit15, DW_OP_and, DW_OP_lit11,
          DW_OP_ge, DW_OP_lit3, DW_OP_shl, DW_OP_plus);
}

TEST(arithmetic)
{
    static const struct {
        uint8_t op;
        int64_t value;
    } with_minus_7_and_2[] = {{DW_OP_plus, -5},
                              {DW_OP_minus, -9},
                              {DW_OP_mul, -14},
                              {DW_OP_div, -3},
                              {DW_OP_mod, 1},
                              {DW_OP_and, 0},
                              {DW_OP_or, -5},
                              {DW_OP_xor, -5},
                              {DW_OP_shl, -28},
                              {DW_OP_shra, -2},
                              {DW_OP_shr, 0x3ffffffffffffffe},
                              {DW_OP_eq, 0},
                              {DW_OP_ne, 1},
                              {DW_OP_lt, 1},
                              {DW_OP_le, 1},
                              {DW_OP_gt, 0},
                              {DW_OP_ge, 0}};
    uint64_t value;
    for (size_t i = 0; i < COUNT_OF(with_minus_7_and_2); i++)
        GIVES(with_minus_7_and_2[i].value, MINUS_7, DW_OP_lit2, with_minus_7_and_2[i].op);
    GIVES(96, DW_OP_lit4, DW_OP_xor);
    GIVES(7, MINUS_7, DW_OP_abs);
    GIVES(-100, DW_OP_neg);
    GIVES(-101, DW_OP_not);
    GIVES(105, DW_OP_plus_uconst, 5);
    GIVES(0, DW_OP_dup, DW_OP_shl);
    GIVES(INT64_MIN, DW_OP_const8s, 0, 0, 0, 0, 0, 0, 0, 0x80, DW_OP_consts, 0x7f, DW_OP_div);
}

TEST(the_stack_and_branches)
{
    uint64_t value;
    GIVES(100, DW_OP_lit1, DW_OP_over);
    GIVES(100, DW_OP_lit1, DW_OP_lit2, DW_OP_pick, 2);
    GIVES(-99, DW_OP_lit1, DW_OP_swap, DW_OP_minus);
    GIVES(99, DW_OP_lit1, DW_OP_lit2, DW_OP_rot, DW_OP_minus);
    GIVES(2, DW_OP_lit1, DW_OP_lit2, DW_OP_rot, DW_OP_drop, DW_OP_drop);
    GIVES(100, DW_OP_skip, 1, 0, DW_OP_lit1);
    GIVES(0, DW_OP_lit1, DW_OP_minus, DW_OP_dup, DW_OP_bra, 0xfa, 0xff);
}

TEST(what_cannot_run_is_refused)
{
    uint64_t value;
    assert_false(RUNS(DW_OP_skip, 0xfd, 0xff));
    assert_false(RUNS(DW_OP_dup, DW_OP_skip, 0xfc, 0xff));
    assert_false(RUNS(DW_OP_skip, 1, 0) || RUNS(DW_OP_skip, 0xf0, 0xff));
    assert_false(RUNS(DW_OP_drop) || RUNS(DW_OP_plus) || RUNS(DW_OP_rot) || RUNS(DW_OP_pick, 1));
    assert_false(RUNS(DW_OP_lit0, DW_OP_div) || RUNS(DW_OP_lit0, DW_OP_mod));
    assert_false(RUNS(DW_OP_deref) || RUNS(DW_OP_reg7, DW_OP_deref_size, 9));
    assert_false(RUNS(DW_OP_breg3, 0) || RUNS(DW_OP_bregx, 64, 0));
    assert_false(RUNS(DW_OP_const2u, 1) || RUNS(DW_OP_dup, DW_OP_call_frame_cfa));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_block_gives_back_its_rules),
        cmocka_unit_test(constants_registers_and_memory),
        cmocka_unit_test(arithmetic),
        cmocka_unit_test(the_stack_and_branches),
        cmocka_unit_test(what_cannot_run_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
