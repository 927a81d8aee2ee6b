/* The .dwo files that one binary's skeletons lead to. One from link-time optimization holds many
 * units, so each file is listed once, and stays loaded until all its units have been read. */
#pragma once

#include <pthread.h>

#include "ingest/dwarf/handle.h"
#include "ingest/dwarf/sections.h"
#include "schema/base/intern.h"

struct split_file;

/* Zero it and set `lock`. Threads share it. */
struct split_files {
    pthread_mutex_t lock;
    struct intern paths;
    VEC(struct split_file *) files; /* by the number of the path, less 1 */
};

/* The use of one unit of a file. */
struct split_loan {
    struct split_file *file;
    const struct debug_bytes *bytes;
    struct unit_headers units; /* all that the file has */
    const struct unit_header *header;
};

/* Whether `header` is of a split unit with code, and its id. */
bool split_unit_id(struct handle *handle, const struct unit_header *header, uint64_t *ret);

/* FAULT_NOT_FOUND if the file has no such unit. After success, `file` must outlast the set or be
 * given to split_loan_adopt(). */
bool split_files_borrow(struct split_files *set, const struct elf_file *file, uint64_t id,
                        struct split_loan *ret, struct error *error);

/* Close the file that the loan was asked with, at once or when it is no longer read from. */
void split_loan_adopt(const struct split_loan *loan, struct elf_file *file);

/* Accepts a zeroed loan, and leaves one. */
void split_loan_return(struct split_loan *loan);

void split_files_clear(struct split_files *set);
