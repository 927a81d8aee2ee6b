/* From an address as DWARF has it to the address in the binary. */
#pragma once

#include <stdint.h>

/* A zeroed one changes nothing. */
struct placement {
    uint64_t shift;    /* by which the binary was moved after its debug file was split off */
    uint64_t mode_bit; /* that marks code as microMIPS or MIPS16, and is no part of its address */
};

static inline uint64_t place_code(struct placement placement, uint64_t address)
{
    return (address & ~placement.mode_bit) + placement.shift;
}
