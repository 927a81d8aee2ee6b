#include "tools/export/target.h"

#include <elf.h>

#include "ingest/elf/identity.h"

/* For a layer without its header: the flags that tools need and Linux's usual ABI has. */
static bool guess_header(const char *arch, struct elf_header *ret)
{
    if (!elf_architecture_named(arch, ret))
        return false;
    if (ret->machine == EM_ARM)
        ret->flags = EF_ARM_EABI_VER5;
    else if (ret->machine == EM_PPC64)
        ret->flags = ret->byte_order == ELFDATA2LSB ? 2 : 1;
    return true;
}

static uint16_t type_of(const struct build_outline *outline)
{
    uint64_t recorded = outline->fingerprint.elf_type;
    if (record_total(&outline->record).contents & CONTENTS_RELOCATABLE)
        return ET_REL;
    if (recorded == ET_EXEC || recorded == ET_DYN)
        return (uint16_t)recorded;
    return outline->segments.count && !outline->segments.items[0].address ? ET_DYN : ET_EXEC;
}

bool target_of(const struct build_outline *outline, struct target *ret, struct error *error)
{
    struct elf_header header = outline->header;
    if (!header.elf_class && !guess_header(outline->record.arch, &header))
        return fail(error, FAULT_INVALID,
                    "the archive lacks its word size and byte order (its architecture is '%s'); "
                    "ingest it again with --force",
                    outline->record.arch);
    *ret = (struct target){header, type_of(outline), header.elf_class == ELFCLASS64 ? 8 : 4,
                           header.byte_order == ELFDATA2MSB};
    return true;
}
