#include "schema/blocks/function_block.h"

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
enum { IS_CALL = 1, HAS_DISCRIMINATOR = 2, NEW_FILE = 4, HEAD_FLAG_BITS = 3, MANY_SYMBOLS = 3 };

/* Slots hold a callee plus one. */
static uint32_t *guess_slot(uint32_t *guesses, const struct site *site)
{
    return &guesses[((site->file * 31 + site->line) * 31 + site->column) % CALLEE_GUESSES];
}

static void encode_sites(struct buffer *columns, const struct function *function, uint32_t self,
                         uint32_t *guesses)
{
    uint32_t file = function->decl_file, line = function->decl_line, callee = self;
    for (uint32_t i = 0; i < function->site_count; i++) {
        const struct site *site = &function->sites[i];
        unsigned flags = (site->callee != NO_CALLEE ? IS_CALL : 0U) |
                         (site->discriminator ? HAS_DISCRIMINATOR : 0U) |
                         (site->file != file ? NEW_FILE : 0U);
        put_varint(&columns[HEAD], (uint64_t)zigzag(site->line - line) << HEAD_FLAG_BITS | flags);
        put_varint(&columns[COLUMN], site->column);
        if (flags & NEW_FILE)
            put_varint(&columns[FILE_CHANGE], zigzag(site->file - file));
        if (flags & HAS_DISCRIMINATOR)
            put_varint(&columns[DISCRIMINATOR], site->discriminator);
        if (flags & IS_CALL) {
            uint32_t *guess = guess_slot(guesses, site);
            put_varint(&columns[*guess ? GUESSED_CALLEE : CALLEE],
                       zigzag(site->callee - (*guess ? *guess - 1 : callee)));
            callee = site->callee;
            *guess = callee + 1;
        }
        file = site->file;
        line = site->line;
    }
}

enum fault function_block_encode(struct packer *packer, uint32_t number,
                                 const struct function *functions, size_t count, struct buffer *ret)
{
    struct buffer *columns = packer->columns;
    uint32_t guesses[CALLEE_GUESSES] = {0};
    uint64_t sites = 0, references = 0;
    const struct function *previous = &(struct function){.name = ""};
    for (uint32_t i = 0; i < count; previous = &functions[i++]) {
        const struct function *function = &functions[i];
        uint32_t symbols = function->symbol_block_count;
        put_front_coded(&columns[NAME], function_name(previous), function_name(function));
        put_varint(&columns[DECL_FILE], zigzag(function->decl_file - previous->decl_file));
        put_varint(&columns[DECL_LINE], zigzag(function->decl_line - previous->decl_line));
        put_varint(&columns[SHAPE],
                   (uint64_t)function->site_count << 2 | MIN(symbols, MANY_SYMBOLS));
        if (symbols >= MANY_SYMBOLS)
            put_varint(&columns[SYMBOLS], symbols - MANY_SYMBOLS);
        for (uint32_t k = 0; k < symbols; k++)
            put_varint(&columns[SYMBOLS], function->symbol_blocks[k]);
        encode_sites(columns, function, number * FUNCTIONS_PER_BLOCK + i, guesses);
        sites += function->site_count;
        references += symbols;
    }
    put_varint(&columns[COUNTS], count);
    put_varint(&columns[COUNTS], sites);
    put_varint(&columns[COUNTS], references);
    return packer_finish(packer, COLUMNS, ret);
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
        decode_sites(columns, &function, number * FUNCTIONS_PER_BLOCK + i, guesses, sites);
        block->functions[i] = function;
        text += function.name_size + 1;
        sites += function.site_count;
        sites_left -= function.site_count;
        references_left -= symbols;
    }
    return columns_consumed(columns, COLUMNS);
}

enum fault function_block_decode(struct reader *columns, uint32_t number, void **ret,
                                 size_t *ret_size)
{
    uint64_t count = read_varint(&columns[COUNTS]), sites = read_varint(&columns[COUNTS]);
    uint64_t references = read_varint(&columns[COUNTS]);
    size_t text_size;
    if (!count || count > FUNCTIONS_PER_BLOCK || sites > reader_left(&columns[HEAD]) ||
        references > reader_left(&columns[SYMBOLS]) ||
        !front_coded_measure(&columns[NAME], count, &text_size))
        return FAULT_CORRUPT;

    size_t size = sizeof(struct function_block) + count * sizeof(struct function) +
                  sites * sizeof(struct site) + references * sizeof(uint32_t) + text_size;
    struct function_block *block = malloc(size);
    if (!block)
        return FAULT_NOMEM;
    block->count = count;
    if (!decode_functions(columns, number, block, sites, references)) {
        free(block);
        return FAULT_CORRUPT;
    }
    *ret = block;
    *ret_size = size;
    return FAULT_NONE;
}
