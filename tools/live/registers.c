#include "tools/live/registers.h"

#include <ucontext.h>

static void set(struct symlite_registers *registers, unsigned number, uint64_t value)
{
    registers->values[number] = value;
    registers->known |= UINT64_C(1) << number;
}

struct symlite_registers registers_of_caller(const struct caller *caller)
{
    struct symlite_registers registers = {.flags = SYMLITE_PC_RETURNS};
#ifdef HOST_ARCH
    static const uint8_t x86_saved[] = {3, 6, 12, 13, 14, 15};
    registers.arch = HOST_ARCH;
    bool is_x86 = registers.arch == SYMLITE_X86_64;
    registers.pc = caller->pc;
    set(&registers, is_x86 ? 7 : 31, caller->sp);
    for (unsigned i = 0; i < (is_x86 ? sizeof(x86_saved) : 11); i++)
        set(&registers, is_x86 ? x86_saved[i] : 19 + i, caller->saved[i]);
#else
    (void)caller;
#endif
    return registers;
}

struct symlite_registers registers_of_context(const void *ucontext)
{
    struct symlite_registers registers = {0};
    const mcontext_t *context = &((const ucontext_t *)ucontext)->uc_mcontext;
#if defined(HOST_ARCH) && defined(__x86_64__)
    static const uint8_t order[] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                    REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                    REG_R12, REG_R13, REG_R14, REG_R15};
    registers.arch = HOST_ARCH;
    registers.pc = (uint64_t)context->gregs[REG_RIP];
    for (unsigned i = 0; i < sizeof(order); i++)
        set(&registers, i, (uint64_t)context->gregs[order[i]]);
#elif defined(HOST_ARCH)
    registers.arch = HOST_ARCH;
    registers.pc = context->pc;
    for (unsigned i = 0; i < 32; i++)
        set(&registers, i, i < 31 ? context->regs[i] : context->sp);
#else
    (void)context;
#endif
    return registers;
}

bool registers_of_set(enum symlite_arch arch, struct bytes bytes, struct symlite_registers *ret)
{
    enum { X86_WORDS = 27, X86_PC_WORD = 16, ARM_PC_WORD = 32 };
    /* Where each of DWARF's is in a user_regs_struct. */
    static const uint8_t x86_words[] = {10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0};
    bool is_x86 = arch == SYMLITE_X86_64;
    uint64_t words[REGISTER_SET_WORDS] = {0};
    struct reader reader = reader_at(bytes, 0, false);
    for (unsigned i = 0; i < (is_x86 ? X86_WORDS : REGISTER_SET_WORDS); i++)
        words[i] = read_uint(&reader, sizeof(*words));
    *ret = (struct symlite_registers){arch, .pc = words[is_x86 ? X86_PC_WORD : ARM_PC_WORD]};
    for (unsigned i = 0; i < (is_x86 ? sizeof(x86_words) : ARM_PC_WORD); i++)
        set(ret, i, words[is_x86 ? x86_words[i] : i]);
    return !reader.failed;
}
