#include "schema/blocks/packed_entries.h"

/* Which sites of a long entry are wanted, if not one group. */
#define ALL_GROUPS UINT32_MAX
#define NO_GROUP (UINT32_MAX - 1)

struct decoder {
    struct bit_reader bits;
    const struct codebook *book;
    struct entry_reader *reader;
    struct read_entry last; /* zeroed at a piece's start */
    struct recent_callees recent;
    size_t symbol_blocks; /* of the last entry that had any */
    uint32_t symbol_block_count;
    bool is_first, had_symbols;
};

/* The sites of one entry. */
struct site_decoder {
    struct bit_reader bits;
    const struct codebook *book;
    struct recent_callees *recent;
    const struct site *model, *model_end; /* those of the entry before that are still to come */
    uint32_t own, callee;
    unsigned after;
};

static inline uint32_t next(struct site_decoder *decoder, unsigned code)
{
    return (uint32_t)read_number(&decoder->bits, decoder->book, code);
}

static inline uint32_t read_new_callee(struct site_decoder *decoder, uint32_t choice,
                                       uint32_t taken)
{
    if (choice >= NEAR_TAKEN)
        return taken + unzigzag(choice - NEAR_TAKEN);
    uint32_t value = next(decoder, CODE_CALLEE_VALUE + choice - FROM_TAKEN);
    if (choice == FROM_COMMON)
        return value < decoder->book->callee_count ? decoder->book->callees[value] : NO_CALLEE;
    uint32_t origin = choice == FROM_LAST ? decoder->callee : decoder->own;
    return (choice == FROM_TAKEN ? taken : origin) + unzigzag(value);
}

static inline uint32_t read_callee(struct site_decoder *decoder, uint32_t taken)
{
    uint32_t choice = next(decoder, CODE_CALLEE + (unsigned)(taken != NO_CALLEE));
    if (choice < RECENT_CALLEES)
        return decoder->callee = recent_callee(decoder->recent, choice);
    decoder->callee = read_new_callee(decoder, choice, taken);
    if (decoder->callee == NO_CALLEE)
        bits_fail(&decoder->bits);
    note_callee(decoder->recent, decoder->callee);
    return decoder->callee;
}

static inline void take_site(struct site_decoder *decoder, struct site *site)
{
    *site = *decoder->model++;
    if (site->callee != NO_CALLEE)
        site->callee = read_callee(decoder, site->callee);
}

/* `site` is the one before, or at first the declaration. */
static inline void read_site(struct site_decoder *decoder, bool is_first, struct site *site)
{
    bool has_model = decoder->after >= AFTER_OWN_SITE, moves = is_first;
    uint64_t head = read_number(&decoder->bits, decoder->book, CODE_HEAD + decoder->after);
    if (head < HEAD_FILE && head < (size_t)(decoder->model_end - decoder->model)) {
        decoder->model += head;
        decoder->after = AFTER_TAKEN_SITE;
        take_site(decoder, site);
        return;
    }
    if (head == HEAD_FILE) {
        site->file += unzigzag(next(decoder, CODE_NEW_FILE));
        site->line = next(decoder, CODE_NEW_LINE);
        head = read_number(&decoder->bits, decoder->book, CODE_HEAD + decoder->after);
        moves = true;
    }
    if (head < HEAD_LINE)
        bits_fail(&decoder->bits);
    uint32_t lines = (uint32_t)((head - HEAD_LINE) >> 2);
    unsigned is_call = head & IS_CALL, has_discriminator = !!(head & HAS_DISCRIMINATOR);
    site->line += is_first ? unzigzag(lines) : lines;
    moves |= lines != 0;
    if (moves)
        site->column = next(decoder, CODE_COLUMN + is_call + 2U * is_first);
    else
        site->column += next(decoder, CODE_COLUMN_STEP + has_discriminator);
    site->discriminator = has_discriminator ? next(decoder, CODE_DISCRIMINATOR) : 0;
    site->callee = is_call ? read_callee(decoder, NO_CALLEE) : NO_CALLEE;
    decoder->after = moves ? AFTER_NEW_LINE : AFTER_SAME_LINE;
    if (!has_model)
        return;
    decoder->after = AFTER_OWN_SITE;
    while (decoder->model < decoder->model_end && decoder->model->line < site->line)
        decoder->model++;
}

/* `site` is the one before the first. Room for them has been made. */
static inline void read_run(struct decoder *outer, struct site_decoder decoder, struct site site,
                            uint32_t count, bool is_same)
{
    struct site *out = outer->reader->sites.items + outer->reader->sites.count;
    for (uint32_t i = 0; i < count; i++) {
        if (is_same)
            take_site(&decoder, &site);
        else
            read_site(&decoder, !i, &site);
        out[i] = site;
    }
    outer->reader->sites.count += count;
    outer->bits.position = decoder.bits.position;
}

/* Of a short entry, or one group of a long one, which has `recent` callees of its own. */
static enum fault read_sites(struct decoder *outer, const struct function *entry, uint32_t count,
                             uint64_t shape, struct recent_callees *recent)
{
    struct entry_reader *reader = outer->reader;
    if (reader->sites.count > BLOCK_MAX_SITES)
        return FAULT_CORRUPT;
    if (!vec_reserve(&reader->sites, reader->sites.count + count))
        return FAULT_NOMEM;
    uint32_t known = outer->last.function.site_count;
    bool has_model = (shape == SHAPE_SAME || (shape - 1) % DECLARED_KINDS == DECLARED_SAME) &&
                     known <= SITE_GROUP && entry->site_count <= SITE_GROUP;
    const struct site *model = reader->sites.items + outer->last.sites;
    struct site_decoder decoder = {outer->bits,
                                   outer->book,
                                   recent,
                                   model,
                                   model + (has_model ? known : 0),
                                   entry->number,
                                   entry->number,
                                   has_model ? AFTER_OWN_SITE : AFTER_START};
    struct site site = {.file = entry->decl_file, .line = entry->decl_line};
    read_run(outer, decoder, site, count, shape == SHAPE_SAME);
    return FAULT_NONE;
}

static uint64_t number(struct decoder *decoder, unsigned code)
{
    return read_number(&decoder->bits, decoder->book, code);
}

static uint64_t bits_left(const struct decoder *decoder)
{
    return bits_overrun(&decoder->bits) ? 0 : 8 * decoder->bits.size - decoder->bits.position;
}

static enum fault read_symbol_blocks(struct decoder *decoder, struct read_entry *entry)
{
    struct entry_reader *reader = decoder->reader;
    uint64_t kind = number(decoder, CODE_SYMBOLS + (unsigned)decoder->had_symbols);
    decoder->had_symbols = kind != SYMBOLS_NONE;
    if (kind == SYMBOLS_NONE)
        return FAULT_NONE;
    if (kind >= SYMBOLS_LISTED) {
        uint64_t count = kind - SYMBOLS_SAME;
        if (count > bits_left(decoder))
            return FAULT_CORRUPT;
        decoder->symbol_blocks = reader->symbol_blocks.count;
        decoder->symbol_block_count = (uint32_t)count;
        for (; count; count--)
            if (!vec_push(&reader->symbol_blocks, (uint32_t)number(decoder, CODE_SYMBOL_BLOCK)))
                return FAULT_NOMEM;
    }
    entry->symbol_blocks = decoder->symbol_blocks;
    entry->function.symbol_block_count = decoder->symbol_block_count;
    return FAULT_NONE;
}

static enum fault read_group(struct decoder *decoder, const struct function *entry, uint32_t group,
                             uint64_t shape)
{
    struct recent_callees recent = {0};
    uint32_t count = MIN(entry->site_count - group * SITE_GROUP, SITE_GROUP);
    return read_sites(decoder, entry, count, shape, &recent);
}

/* In a long entry's table, a group has its size, or else how far before the table its bits are. */
struct group_bits {
    uint64_t size, distance;
};

static struct group_bits read_group_bits(struct bit_reader *table, const struct codebook *book)
{
    uint64_t size = read_number(table, book, CODE_GROUP_BITS);
    return (struct group_bits){size, size ? 0 : read_number(table, book, CODE_REPEAT_BITS)};
}

static enum fault read_groups(struct decoder *decoder, const struct function *entry, uint64_t shape,
                              uint32_t wanted)
{
    uint32_t count = (entry->site_count - 1) / SITE_GROUP + 1;
    struct bit_reader table = decoder->bits;
    size_t start = table.position, total = 0;
    for (uint32_t i = 0; i < count; i++) {
        struct group_bits where = read_group_bits(&decoder->bits, decoder->book);
        if (where.distance > start || where.size > bits_left(decoder) ||
            (total += where.size) > bits_left(decoder) || bits_overrun(&decoder->bits))
            return FAULT_CORRUPT;
    }
    size_t next = decoder->bits.position, end = next + total;
    for (uint32_t i = 0; wanted != NO_GROUP && i < count && i <= wanted; i++) {
        struct group_bits where = read_group_bits(&table, decoder->book);
        decoder->bits.position = where.size ? next : start - where.distance;
        next += where.size;
        if (i != wanted && wanted != ALL_GROUPS)
            continue;
        enum fault fault = read_group(decoder, entry, i, shape);
        if (fault)
            return fault;
        if (where.size ? decoder->bits.position != next : decoder->bits.position > start)
            return FAULT_CORRUPT;
    }
    decoder->bits.position = end;
    return FAULT_NONE;
}

static enum fault read_function(struct decoder *decoder, struct read_entry *entry, uint32_t group)
{
    struct function *function = &entry->function;
    const struct function *last = &decoder->last.function;
    uint64_t shape = number(decoder, CODE_SHAPE + (unsigned)decoder->is_first);
    uint64_t declared = shape ? (shape - 1) % DECLARED_KINDS : DECLARED_SAME;
    uint64_t sites = shape ? (shape - 1) / DECLARED_KINDS : last->site_count;
    function->decl_file = last->decl_file;
    function->decl_line = last->decl_line;
    if (declared == DECLARED_ELSEWHERE) {
        function->decl_file += unzigzag(number(decoder, CODE_DECL_FILE));
        function->decl_line = (uint32_t)number(decoder, CODE_DECL_LINE);
    } else if (declared == DECLARED_IN_SAME_FILE) {
        function->decl_line += unzigzag(number(decoder, CODE_DECL_LINE + 1));
    }
    enum fault fault = read_symbol_blocks(decoder, entry);
    if (fault || !sites)
        return fault;
    if (sites > (shape ? BLOCK_MAX_SITES : SITE_GROUP))
        return FAULT_CORRUPT;
    function->site_count = (uint32_t)sites;
    if (sites > SITE_GROUP)
        return read_groups(decoder, function, shape, group);
    return read_sites(decoder, function, function->site_count, shape, &decoder->recent);
}

/* Append the entries of a piece, up to position `end`. If a group is named, only the last. */
static enum fault read_piece(struct entry_source source, uint32_t piece, uint64_t end,
                             uint32_t group, struct entry_reader *reader)
{
    const struct packed_block *block = source.block;
    struct decoder decoder = {piece_reader(block, piece), source.book, reader, .is_first = true};
    name_window_start_piece(&reader->names);
    for (uint32_t position = block->pieces[piece].first; position < end; position++) {
        struct read_entry entry = {.name = reader->names.text.size, .sites = reader->sites.count};
        entry.function.number = source.number << PACKED_SLOT_BITS | block->slot_at[position];
        bool is_wanted = group >= NO_GROUP || position + 1 == end;
        enum fault fault = read_packed_name(&decoder.bits, source.book, &reader->names);
        if (!fault && source.has_sites)
            fault = read_function(&decoder, &entry, is_wanted ? group : NO_GROUP);
        if (fault)
            return fault;
        entry.function.name_size = (uint32_t)(reader->names.text.size - entry.name - 1);
        if (is_wanted && !vec_push(&reader->entries, entry))
            return FAULT_NOMEM;
        if (is_wanted && memchr(reader->names.text.data + entry.name, 0, entry.function.name_size))
            return FAULT_CORRUPT;
        decoder.last = entry;
        decoder.is_first = false;
    }
    bool is_all = end - block->pieces[piece].first == piece_extent(block, piece);
    size_t limit = block->pieces[piece + 1].bit;
    bool fits = is_all ? decoder.bits.position == limit : decoder.bits.position <= limit;
    return fits ? FAULT_NONE : FAULT_CORRUPT;
}

static void reset(struct entry_reader *reader)
{
    buffer_reset(&reader->names.text);
    reader->sites.count = reader->symbol_blocks.count = reader->entries.count = 0;
}

static struct function locate(const struct read_entry *entry, const uint8_t *text,
                              const struct site *sites, const uint32_t *symbol_blocks)
{
    struct function function = entry->function;
    function.name = (const char *)text + entry->name;
    function.sites = sites ? sites + entry->sites : NULL;
    function.symbol_blocks =
        function.symbol_block_count ? symbol_blocks + entry->symbol_blocks : NULL;
    return function;
}

struct function entry_reader_at(const struct entry_reader *reader, size_t index)
{
    return locate(&reader->entries.items[index], reader->names.text.data, reader->sites.items,
                  reader->symbol_blocks.items);
}

enum fault packed_entry_read(struct entry_source source, uint32_t slot, uint32_t group,
                             struct entry_reader *reader, struct function *ret)
{
    uint32_t position = source.block->position_of[slot];
    if (position == PACKED_SLOTS)
        return FAULT_CORRUPT;
    reset(reader);
    enum fault fault =
        read_piece(source, packed_block_piece(source.block, position), position + 1, group, reader);
    if (fault)
        return fault;
    *ret = entry_reader_at(reader, 0);
    return FAULT_NONE;
}

enum fault packed_neighbours_read(struct entry_source source, uint32_t slot,
                                  struct entry_reader *reader)
{
    const struct packed_block *block = source.block;
    if (block->position_of[slot] == PACKED_SLOTS)
        return FAULT_CORRUPT;
    reset(reader);
    uint32_t piece = packed_block_piece(block, block->position_of[slot]);
    uint64_t end = block->pieces[piece].first + piece_extent(block, piece);
    return read_piece(source, piece, end, NO_GROUP, reader);
}

static enum fault assemble(const struct entry_reader *reader, void **ret, size_t *ret_size)
{
    size_t count = reader->entries.count, text_size = reader->names.text.size;
    size_t sites_size = reader->sites.count * sizeof(struct site);
    size_t blocks_size = reader->symbol_blocks.count * sizeof(uint32_t);
    struct function_block *block =
        function_block_create(count, sites_size + blocks_size + text_size, ret_size);
    if (!block)
        return FAULT_NOMEM;
    struct site *sites = (struct site *)(block->functions + count);
    uint32_t *symbol_blocks = (uint32_t *)(sites + reader->sites.count);
    uint8_t *text = (uint8_t *)(symbol_blocks + reader->symbol_blocks.count);
    if (sites_size)
        memcpy(sites, reader->sites.items, sites_size);
    if (blocks_size)
        memcpy(symbol_blocks, reader->symbol_blocks.items, blocks_size);
    if (text_size)
        memcpy(text, reader->names.text.data, text_size);
    for (size_t i = 0; i < count; i++) {
        block->functions[i] = locate(&reader->entries.items[i], text, sites, symbol_blocks);
        function_block_number(block, i, block->functions[i].number);
    }
    *ret = block;
    return FAULT_NONE;
}

enum fault packed_entries_decode(struct entry_source source, struct entry_reader *reader,
                                 void **ret, size_t *ret_size)
{
    reset(reader);
    for (uint32_t piece = 0; piece < source.block->piece_count; piece++) {
        uint64_t end = source.block->pieces[piece].first + piece_extent(source.block, piece);
        enum fault fault = read_piece(source, piece, end, ALL_GROUPS, reader);
        if (fault)
            return fault;
    }
    return assemble(reader, ret, ret_size);
}

void entry_reader_clear(struct entry_reader *reader)
{
    free(reader->names.text.data);
    free(reader->sites.items);
    free(reader->symbol_blocks.items);
    free(reader->entries.items);
    *reader = (struct entry_reader){0};
}
