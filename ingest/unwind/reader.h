/* From a binary's .eh_frame, .debug_frame and .gopclntab to unwind blocks. */
#pragma once

#include "ingest/elf/file.h"
#include "ingest/job.h"
#include "ingest/spans.h"
#include "ingest/unwind/entries.h"

struct keyed_block {
    uint64_t key;
    struct buffer bytes;
};
typedef VEC(struct keyed_block) keyed_blocks;

/* CONTENTS_EH_FRAME and CONTENTS_DEBUG_FRAME, as far as they can be read. `image` has the loaded
 * bytes and may be NULL; `debug` may be the same file. */
int64_t unwind_survey(const struct elf_file *image, const struct elf_file *debug);

/* Append the functions of .eh_frame, as far as it can be read; only their bounds are valid. False
 * when memory runs out. */
bool unwind_list_functions(const struct elf_file *image, function_entries *ret);

/* Append the blocks, which the caller frees. Only functions inside `code` are kept. What is damaged
 * is left out with a warning, so this fails only when memory runs out. */
bool unwind_read(struct job *job, const struct elf_file *image, const struct elf_file *debug,
                 const spans *code, keyed_blocks *ret, struct error *error);
