#include "ext/unwind/expression.h"

enum { MAX_DEPTH = 64, MAX_STEPS = 4096 };

/* DWARF's numbers. dwarf.h belongs to libdw, which a machine that only queries need not have. */
// clang-format off
enum op {
    OP_DEREF = 0x06, OP_CONST1U = 0x08, OP_CONST8S = 0x0f, OP_CONSTU, OP_CONSTS, OP_DUP, OP_DROP,
    OP_OVER, OP_PICK, OP_SWAP, OP_ROT, OP_ABS = 0x19, OP_AND, OP_DIV, OP_MINUS, OP_MOD, OP_MUL,
    OP_NEG, OP_NOT, OP_OR, OP_PLUS, OP_PLUS_UCONST, OP_SHL, OP_SHR, OP_SHRA, OP_XOR, OP_BRA, OP_EQ,
    OP_GE, OP_GT, OP_LE, OP_LT, OP_NE, OP_SKIP, OP_LIT0, OP_REG0 = 0x50, OP_BREG0 = 0x70,
    OP_REGX = 0x90, OP_BREGX = 0x92, OP_DEREF_SIZE = 0x94, OP_NOP = 0x96,
};
// clang-format on

struct machine {
    struct bytes program;
    struct reader reader; /* failing it ends the run */
    const struct symlite_registers *registers;
    struct memory *memory;
    size_t depth;
    uint64_t stack[MAX_DEPTH];
};

static void require(struct machine *machine, bool condition)
{
    if (!condition)
        reader_fail(&machine->reader);
}

static void push(struct machine *machine, uint64_t value)
{
    require(machine, machine->depth < MAX_DEPTH);
    if (machine->depth < MAX_DEPTH)
        machine->stack[machine->depth++] = value;
}

static uint64_t peek(struct machine *machine, size_t from_top)
{
    require(machine, from_top < machine->depth);
    return from_top < machine->depth ? machine->stack[machine->depth - 1 - from_top] : 0;
}

static uint64_t pop(struct machine *machine)
{
    uint64_t value = peek(machine, 0);
    machine->depth -= machine->depth > 0;
    return value;
}

static uint64_t extend_sign(uint64_t value, size_t size)
{
    uint64_t sign = UINT64_C(1) << (8 * size - 1) % 64;
    return (value ^ sign) - sign;
}

static uint64_t combine(struct machine *machine, enum op op, uint64_t a, uint64_t b)
{
    int64_t x = (int64_t)a, y = (int64_t)b;
    switch (op) {
    case OP_AND:
        return a & b;
    case OP_OR:
        return a | b;
    case OP_XOR:
        return a ^ b;
    case OP_PLUS:
        return a + b;
    case OP_MINUS:
        return a - b;
    case OP_MUL:
        return a * b;
    case OP_DIV:
    case OP_MOD:
        require(machine, b);
        return !b ? 0 : op == OP_MOD ? a % b : y == -1 ? 0 - a : (uint64_t)(x / y);
    case OP_SHL:
    case OP_SHR:
        return b > 63 ? 0 : op == OP_SHL ? a << b : a >> b;
    case OP_SHRA:
        return (uint64_t)(x >> (b > 63 ? 63 : b));
    case OP_EQ:
    case OP_NE:
        return (a == b) == (op == OP_EQ);
    case OP_LT:
    case OP_GE:
        return (x < y) == (op == OP_LT);
    case OP_GT:
    case OP_LE:
        return (x > y) == (op == OP_GT);
    default:
        require(machine, false);
        return 0;
    }
}

static void push_register(struct machine *machine, uint64_t number, bool has_offset)
{
    uint64_t value = 0;
    require(machine, register_get(machine->registers, number, &value));
    push(machine, value + (has_offset ? read_signed_varint(&machine->reader) : 0));
}

static void dereference(struct machine *machine, size_t size)
{
    uint64_t address = pop(machine), value = 0;
    require(machine, !machine->reader.failed && size && size <= sizeof(value) &&
                         memory_read(machine->memory, address, size, &value));
    push(machine, value);
}

static void branch(struct machine *machine, bool taken)
{
    uint64_t distance = extend_sign(read_uint(&machine->reader, 2), 2);
    uint64_t here = (uint64_t)(machine->reader.at - machine->program.data);
    if (taken && !machine->reader.failed)
        machine->reader = reader_at(machine->program, here + distance, false);
}

/* The top of the stack goes `count` - 1 places down. */
static void rotate(struct machine *machine, size_t count)
{
    peek(machine, count - 1);
    if (machine->reader.failed)
        return;
    uint64_t *first = machine->stack + machine->depth - count, top = first[count - 1];
    memmove(first + 1, first, (count - 1) * sizeof(*first));
    *first = top;
}

static void run_op(struct machine *machine, enum op op)
{
    struct reader *reader = &machine->reader;
    uint64_t top;
    switch (op) {
    case OP_NOP:
        break;
    case OP_DEREF:
    case OP_DEREF_SIZE:
        dereference(machine, op == OP_DEREF ? sizeof(uint64_t) : read_u8(reader));
        break;
    case OP_CONSTU:
    case OP_CONSTS:
        push(machine, op == OP_CONSTU ? read_varint(reader) : read_signed_varint(reader));
        break;
    case OP_DUP:
    case OP_OVER:
    case OP_PICK:
        push(machine, peek(machine, op == OP_PICK ? read_u8(reader) : op == OP_OVER));
        break;
    case OP_DROP:
        pop(machine);
        break;
    case OP_SWAP:
    case OP_ROT:
        rotate(machine, op == OP_SWAP ? 2 : 3);
        break;
    case OP_ABS:
    case OP_NEG:
    case OP_NOT:
        top = pop(machine);
        push(machine, op == OP_NOT ? ~top : op == OP_NEG || top >> 63 ? 0 - top : top);
        break;
    case OP_PLUS_UCONST:
        top = pop(machine);
        push(machine, top + read_varint(reader));
        break;
    case OP_SKIP:
    case OP_BRA:
        branch(machine, op == OP_SKIP || pop(machine));
        break;
    case OP_REGX:
    case OP_BREGX:
        push_register(machine, read_varint(reader), op == OP_BREGX);
        break;
    default:
        top = pop(machine);
        push(machine, combine(machine, op, pop(machine), top));
    }
}

bool expression_run(struct bytes program, const struct symlite_registers *registers,
                    struct memory *memory, const uint64_t *first, uint64_t *ret)
{
    struct machine machine = {program, reader_at(program, 0, false), registers, .memory = memory};
    if (first)
        push(&machine, *first);
    for (int steps = 0; reader_left(&machine.reader); require(&machine, ++steps < MAX_STEPS)) {
        unsigned op = read_u8(&machine.reader);
        if (op >= OP_CONST1U && op <= OP_CONST8S) {
            size_t size = (size_t)1 << (op - OP_CONST1U) / 2;
            uint64_t value = read_uint(&machine.reader, size);
            push(&machine, op & 1 ? extend_sign(value, size) : value);
        } else if (op >= OP_LIT0 && op < OP_REG0) {
            push(&machine, op - OP_LIT0);
        } else if (op >= OP_REG0 && op < OP_REGX) {
            push_register(&machine, (op - OP_REG0) % 32, op >= OP_BREG0);
        } else {
            run_op(&machine, (enum op)op);
        }
    }
    *ret = pop(&machine);
    return !machine.reader.failed;
}
