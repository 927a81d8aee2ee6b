/* The debug file as libelf writes it: the build's headers, and the sections that are added. */
#pragma once

#include <gelf.h>

#include "tools/export/target.h"

#define EXPORT_MARK ".symlite_export"

/* A section that the build loads, and its number in the debug file. */
struct loaded_section {
    uint64_t address, end;
    size_t number;
    bool is_code;
};

struct elf_output {
    Elf *elf;
    const struct target *target;
    const struct build_outline *outline;
    VEC(struct loaded_section) loaded; /* by address, without thread-local ones */
    struct buffer names, notes[2];
    Elf_Scn *id_note;
    bool failed;
};

/* All but the last two of these only note a failure. */
void elf_output_open(struct elf_output *output, int descriptor, const struct target *target,
                     const struct build_outline *outline);

/* NULL after a failure. */
Elf_Scn *elf_output_section(struct elf_output *output, const char *name, GElf_Shdr header);

/* The bytes must last until the file is written. */
Elf_Data *elf_output_append(struct elf_output *output, Elf_Scn *section, struct bytes bytes,
                            Elf_Type type);

bool elf_output_write(struct elf_output *output, struct error *error);
void elf_output_close(struct elf_output *output);
