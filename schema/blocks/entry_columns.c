#include "schema/blocks/entry_columns.h"

#include "schema/base/vec.h"

enum {
    COUNTS,
    NAME,
    NAME_REST,
    DECL_FILE,
    DECL_LINE,
    SHAPE,
    SYMBOLS,
    HEAD,
    COLUMN,
    FILE_CHANGE,
    DISCRIMINATOR,
    CALLEE,
    GUESSED_CALLEE,
    COLUMNS
};
enum { PATH = 1, CALLEE_GUESSES = 4096 };
enum { IS_CALL = 1, HAS_DISCRIMINATOR = 2, NEW_FILE = 4, HEAD_FLAG_BITS = 3, MANY_SYMBOLS = 3 };

/* Slots hold a callee plus one. */
static uint32_t *guess_slot(uint32_t *guesses, const struct site *site)
{
    return &guesses[((site->file * 31 + site->line) * 31 + site->column) % CALLEE_GUESSES];
}

/* Sorted strings are front-coded in two columns: a varint that counts the bytes shared with the
 * string before, and the remaining bytes with a NUL. Give the memory that `count` of them need. */
static bool front_coded_measure(const struct reader columns[2], size_t count, size_t *ret)
{
    struct reader prefixes = columns[0], suffixes = columns[1];
    size_t length = 0;
    *ret = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t shared = read_varint(&prefixes);
        if (shared > length)
            return false;
        length = shared + strlen(read_string(&suffixes));
        if (length > TEXT_MAX_SIZE)
            return false;
        *ret += length + 1;
    }
    return !prefixes.failed && !suffixes.failed;
}

/* Expand the next of the measured strings to `ret`, and give its length. */
static uint32_t read_front_coded(struct reader columns[2], const char *previous, char *ret)
{
    size_t shared = read_varint(&columns[0]);
    memcpy(ret, previous, shared);
    return (uint32_t)(stpcpy(ret + shared, read_string(&columns[1])) - ret);
}

static void decode_sites(struct reader *columns, const struct function *function, uint32_t self,
                         uint32_t *guesses, struct site *ret)
{
    uint32_t file = function->decl_file, line = function->decl_line, callee = self;
    for (uint32_t i = 0; i < function->site_count; i++) {
        uint64_t head = read_varint(&columns[HEAD]);
        line += unzigzag(head >> HEAD_FLAG_BITS);
        if (head & NEW_FILE)
            file += unzigzag(read_varint(&columns[FILE_CHANGE]));
        struct site site = {file, line, (uint32_t)read_varint(&columns[COLUMN]), 0, NO_CALLEE};
        if (head & HAS_DISCRIMINATOR)
            site.discriminator = (uint32_t)read_varint(&columns[DISCRIMINATOR]);
        if (head & IS_CALL) {
            uint32_t *guess = guess_slot(guesses, &site);
            callee = (*guess ? *guess - 1 : callee) +
                     unzigzag(read_varint(&columns[*guess ? GUESSED_CALLEE : CALLEE]));
            site.callee = callee;
            *guess = callee + 1;
        }
        ret[i] = site;
    }
}

/* The arrays follow the entries in this order; each pointer's end is the next one's start. */
static bool decode_functions(struct reader *columns, uint32_t number, struct function_block *block,
                             uint64_t sites_left, uint64_t references_left)
{
    struct site *sites = (struct site *)(block->functions + block->count);
    uint32_t *references = (uint32_t *)(sites + sites_left);
    char *text = (char *)(references + references_left);
    uint32_t guesses[CALLEE_GUESSES] = {0};
    struct function function = {.name = ""};
    for (uint32_t i = 0; i < block->count; i++) {
        uint64_t shape = read_varint(&columns[SHAPE]), symbols = shape & MANY_SYMBOLS;
        if (symbols == MANY_SYMBOLS)
            symbols += (uint32_t)read_varint(&columns[SYMBOLS]);
        if (shape >> 2 > sites_left || symbols > references_left)
            return false;
        function.name_size = read_front_coded(&columns[NAME], function.name, text);
        function.name = text;
        function.decl_file += unzigzag(read_varint(&columns[DECL_FILE]));
        function.decl_line += unzigzag(read_varint(&columns[DECL_LINE]));
        function.sites = sites;
        function.site_count = (uint32_t)(shape >> 2);
        function.symbol_blocks = references;
        function.symbol_block_count = (uint32_t)symbols;
        for (uint64_t k = 0; k < symbols; k++)
            *references++ = (uint32_t)read_varint(&columns[SYMBOLS]);
        decode_sites(columns, &function, number * MAX_SLOTS + i, guesses, sites);
        block->functions[i] = function;
        function_block_number(block, i, number * MAX_SLOTS + i);
        text += function.name_size + 1;
        sites += function.site_count;
        sites_left -= function.site_count;
        references_left -= symbols;
    }
    return columns_consumed(columns, COLUMNS);
}

enum fault function_columns_decode(struct reader *columns, uint32_t number, void **ret,
                                   size_t *ret_size)
{
    uint64_t count = read_varint(&columns[COUNTS]), sites = read_varint(&columns[COUNTS]);
    uint64_t references = read_varint(&columns[COUNTS]);
    size_t text_size;
    if (!count || count > MAX_SLOTS || sites > reader_left(&columns[HEAD]) ||
        references > reader_left(&columns[SYMBOLS]) ||
        !front_coded_measure(&columns[NAME], count, &text_size))
        return FAULT_CORRUPT;

    size_t extra = sites * sizeof(struct site) + references * sizeof(uint32_t) + text_size;
    struct function_block *block = function_block_create(count, extra, ret_size);
    if (!block)
        return FAULT_NOMEM;
    if (!decode_functions(columns, number, block, sites, references)) {
        free(block);
        return FAULT_CORRUPT;
    }
    *ret = block;
    return FAULT_NONE;
}

enum fault file_columns_decode(struct reader *columns, uint32_t number, void **ret,
                               size_t *ret_size)
{
    uint64_t count = read_varint(&columns[COUNTS]);
    size_t text_size;
    if (count > MAX_SLOTS || !front_coded_measure(&columns[PATH], count, &text_size))
        return FAULT_CORRUPT;
    struct function_block *block = function_block_create(count, text_size, ret_size);
    if (!block)
        return FAULT_NOMEM;
    char *text = (char *)(block->functions + count);
    const char *previous = "";
    for (uint32_t i = 0; i < count; i++) {
        uint32_t size = read_front_coded(&columns[PATH], previous, text);
        block->functions[i] = (struct function){text, .name_size = size};
        function_block_number(block, i, number * MAX_SLOTS + i);
        previous = text;
        text += size + 1;
    }
    *ret = block;
    return FAULT_NONE;
}
