/* A frame's registers, and the memory of its process. */
#pragma once

#include "ext/include/symlite_unwind.h"
#include "schema/base/bytes.h"

enum { X86_FP = 6, X86_SP = 7, X86_PC = 16, ARM_FP = 29, ARM_LR = 30, ARM_SP = 31 };
enum { REGISTER_COUNT = 32 };

static inline bool register_get(const struct symlite_registers *registers, uint64_t number,
                                uint64_t *ret)
{
    bool is_pc = registers->arch == SYMLITE_X86_64 && number == X86_PC;
    if (!is_pc && (number >= REGISTER_COUNT || !(registers->known >> number & 1)))
        return false;
    *ret = is_pc ? registers->pc : registers->values[number];
    return true;
}

static inline void register_set(struct symlite_registers *registers, unsigned number,
                                uint64_t value)
{
    registers->values[number] = value;
    registers->known |= UINT64_C(1) << number;
}

static inline unsigned sp_number(const struct symlite_registers *registers)
{
    return registers->arch == SYMLITE_X86_64 ? X86_SP : ARM_SP;
}

static inline unsigned fp_number(const struct symlite_registers *registers)
{
    return registers->arch == SYMLITE_X86_64 ? X86_FP : ARM_FP;
}

struct memory {
    symlite_reader *read;
    void *context;
    bool refused; /* the last read */
    uint64_t address;
    struct bytes copy; /* all that there is, if `read` is NULL */
    uint64_t copy_address;
};

/* Up to 8 little-endian bytes. */
static inline bool memory_read(struct memory *memory, uint64_t address, size_t size, uint64_t *ret)
{
    uint64_t word = 0;
    memory->address = address;
    if (!memory->read) {
        struct reader reader = reader_at(memory->copy, address - memory->copy_address, false);
        *ret = read_uint(&reader, size);
        return !(memory->refused = reader.failed);
    }
    memory->refused =
        address > UINT64_MAX - size || memory->read(memory->context, address, &word, size);
    *ret = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? __builtin_bswap64(word) : word;
    return !memory->refused;
}
