/* Go's own table of functions, .gopclntab, which its runtime needs and strip leaves in. Go 1.16 and
 * later. */
#pragma once

#include "ingest/elf/file.h"

/* Named after the release that introduced each. */
enum go_version { GO_1_16, GO_1_18, GO_1_20 };

struct go_table {
    const struct elf_file *file;
    enum go_version version;
    uint64_t address;
    uint8_t quantum; /* the unit of steps in code */
    uint64_t function_count;
    struct bytes names, units, files, values, functions;
    uint64_t names_address;
    uint64_t text;      /* what entries count from */
    uint64_t func_data; /* and inline trees; see go_table_locate() */
    bool has_func_data;
};

enum go_flags { GO_TOP_FRAME = 1, GO_WRITES_SP = 2 };

struct go_function {
    uint64_t entry, size; /* the size reaches to the next function */
    const char *name;
    uint32_t stack_values, file_values, line_values,
        inline_values; /* offsets for go_values_start(); 0 if none */
    uint32_t unit, start_line;
    uint64_t inline_tree; /* from the table's func_data */
    bool has_inline_tree;
    uint8_t flags; /* 0 before Go 1.17 */
};

struct go_call {
    const char *name;
    uint32_t parent_offset; /* of an instruction whose position is that of the call */
    uint32_t start_line;    /* 0 before Go 1.20 */
};

/* Steps through a table that gives a value to each stretch of a function. */
struct go_values {
    struct reader reader;
    uint8_t quantum;
    uint64_t end; /* `value` holds up to this offset in the function */
    int32_t value;
};

/* FAULT_NOT_FOUND if the file has no table, and FAULT_VERSION if it is from before Go 1.16. */
enum fault go_table_find(const struct elf_file *file, struct go_table *ret);

/* Set `text` and `func_data`, which the runtime's record of the module holds. FAULT_CORRUPT if not
 * even the first can be had. */
enum fault go_table_locate(struct go_table *table);

/* These give false or NULL where the table is damaged. */
bool go_function_read(const struct go_table *table, uint64_t index, struct go_function *ret);
bool go_call_read(const struct go_table *table, struct bytes tree, int32_t index,
                  struct go_call *ret);
const char *go_file_name(const struct go_table *table, const struct go_function *function,
                         int32_t number);

struct go_values go_values_start(const struct go_table *table, uint32_t offset);

/* Go on to the next stretch. After the last, false, and the value is -1 for good. */
bool go_values_next(struct go_values *values);
