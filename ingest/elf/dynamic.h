/* What the dynamic linker writes into a binary's loaded bytes. */
#pragma once

#include "ingest/elf/tables.h"

struct dynamic_slot {
    uint64_t address;
    uint64_t value;  /* the addend, from the relocation or from the slot itself */
    uint64_t symbol; /* in .dynsym, or 0 */
};

typedef VEC(struct dynamic_slot) dynamic_slots;

/* The file's dynamic relocations, by address. With `for_calls`, only those that a stub may jump
 * through, which in a large library are few. False when memory runs out. */
bool dynamic_slots_read(const struct elf_file *file, bool for_calls, dynamic_slots *ret);

static inline const struct dynamic_slot *dynamic_slot_at(const dynamic_slots *slots,
                                                         uint64_t address)
{
    size_t count = vec_count_up_to(slots, address);
    return count && slots->items[count - 1].address == address ? &slots->items[count - 1] : NULL;
}
