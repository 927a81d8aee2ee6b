/* One packed block, decoded in every way, which must agree, and then written again. It is far
 * quicker than `blocks`. The first byte is the block's kind; then come its bits without a checksum,
 * NEXT_FILE, and a codebook as put_codebook() takes it. */
#include "schema/base/hash.h"
#include "schema/blocks/code_writer.h"
#include "schema/blocks/directory.h"
#include "schema/blocks/entry_writer.h"
#include "tests/fuzz/harness.h"

enum { BLOCK_NUMBER = 3, MOST_ROWS = 2000, MOST_GROUPS = 4, ENTRY_STEP = 7 };

static struct codebook *book;
static struct packed_writer out;
static struct code_builder builder;
static struct entry_reader reader;

struct known_book {
    struct buffer text;
    struct codebook *book; /* NULL if it is damaged */
    struct packing *packing;
};

static void load_codebook(struct bytes text, struct known_book *known)
{
    packing_destroy(known->packing);
    free(known->book);
    buffer_reset(&known->text);
    put_bytes(&known->text, text.data, text.size);
    struct buffer columns[BLOCK_MAX_COLUMNS] = {0};
    struct reader readers[BLOCK_MAX_COLUMNS];
    put_codebook(text, columns);
    for (size_t i = 0; i < BLOCK_MAX_COLUMNS; i++)
        readers[i] = reader_at(buffer_bytes(&columns[i]), 0, false);
    void *decoded = NULL;
    size_t size;
    require(codebook_decode(readers, &decoded, &size) != FAULT_NOMEM);
    known->book = decoded;
    known->packing = decoded ? packing_create(decoded) : NULL;
    for (size_t i = 0; i < BLOCK_MAX_COLUMNS; i++)
        free(columns[i].data);
}

/* Loading one takes far longer than all else, so they are kept. */
static void use_codebook(struct bytes text)
{
    static struct known_book books[256];
    struct known_book *known = &books[hash64(text.data, text.size, 0) % COUNT_OF(books)];
    if (!known->book || !bytes_equal(buffer_bytes(&known->text), text))
        load_codebook(text, known);
    book = known->book;
    out.packing = known->packing;
}

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);

/* Only the block is changed. `blocks` changes codebooks. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    (void)seed;
    struct bytes rest = {data, size}, block = cut_at(&rest, NEXT_FILE);
    size_t kept = size - block.size;
    if (kept >= max_size || size > max_size)
        return LLVMFuzzerMutate(data, size, max_size);
    uint8_t *aside = memmove(data + max_size - kept, data + block.size, kept);
    size_t changed = LLVMFuzzerMutate(data, block.size, max_size - kept);
    memmove(data + changed, aside, kept);
    return changed + kept;
}

/* NULL if it is damaged. Frees the stored bytes. */
static struct packed_block *open_block(struct buffer stored, bool has_entries)
{
    struct packed_block *block = NULL;
    size_t size;
    packed_block_open(book, buffer_bytes(&stored), has_entries, &block, &size);
    free(stored.data);
    return block;
}

/* The rows of `part` are those of `whole` from the offset `origin` on. */
static void require_rows_in(const void *whole, const void *part, uint64_t origin)
{
    uint32_t first = code_block_seek(whole, origin);
    for (uint32_t i = 0; i < MIN(code_block_seek(part, UINT64_MAX), MOST_ROWS); i++) {
        static struct code_stack a, b;
        struct code_span outer, inner;
        bool has_stack = code_block_row(whole, first + i, &outer, &a);
        require(code_block_row(part, i, &inner, &b) == has_stack);
        require(outer.first == origin + inner.first && outer.last == origin + inner.last);
        if (!has_stack)
            continue;
        require(a.function == b.function && a.function_offset == b.function_offset);
        require(a.depth == b.depth && !memcmp(a.sites, b.sites, a.depth * sizeof(*a.sites)));
    }
}

static struct buffer write_rows(const void *whole)
{
    static struct code_writer writer;
    static struct code_stack stack;
    for (uint32_t i = 0; i < MIN(code_block_seek(whole, UINT64_MAX), MOST_ROWS); i++) {
        struct code_span span;
        if (!code_block_row(whole, i, &span, &stack)) {
            code_writer_gap(&writer, span.last - span.first + 1);
            writer.starts_part = true;
            continue;
        }
        if (!i || writer.starts_part || stack.function != writer.function ||
            stack.function_offset != writer.offset)
            code_writer_part(&writer, stack.function, stack.function_offset);
        uint32_t sites[INLINE_MAX_DEPTH];
        for (uint32_t k = 0; k < stack.depth; k++)
            sites[k] = stack.sites[stack.depth - 1 - k];
        code_writer_row(&writer, span.last - span.first + 1, sites, stack.depth);
    }
    struct buffer stored;
    require(!code_writer_finish(&writer, &out, &stored));
    return stored;
}

static void try_code(const struct packed_block *block)
{
    void *whole = NULL, *part;
    size_t size;
    packed_code_decode(block, book, &builder, &whole, &size);
    for (uint32_t i = 0; i < block->piece_count; i++) {
        if (packed_code_decode_piece(block, book, i, piece_extent(block, i) / 2, &builder, &part,
                                     &size)) {
            require(!whole);
            return;
        }
        if (whole)
            require_rows_in(whole, part, block->pieces[i].first);
        free(part);
    }
    if (!whole)
        return;
    struct packed_block *again = open_block(write_rows(whole), false);
    require(again && !packed_code_decode(again, book, &builder, &part, &size));
    require(code_block_seek(part, UINT64_MAX) ==
            MIN(code_block_seek(whole, UINT64_MAX), MOST_ROWS));
    require_rows_in(whole, part, 0);
    free(again);
    free(part);
    free(whole);
}

/* `got` has at most `most` of the sites, from `first`. */
static void require_same_entry(const struct function *got, const struct function *entry,
                               uint32_t first, uint32_t most)
{
    require(entry && got->number == entry->number);
    require(bytes_equal(function_name(got), function_name(entry)));
    require(got->decl_file == entry->decl_file && got->decl_line == entry->decl_line);
    require(got->site_count == entry->site_count);
    for (uint32_t i = 0; i < most && first + i < entry->site_count; i++)
        require(!memcmp(&got->sites[i], &entry->sites[first + i], sizeof(struct site)));
    require(got->symbol_block_count == entry->symbol_block_count);
    for (uint32_t i = 0; i < entry->symbol_block_count; i++)
        require(got->symbol_blocks[i] == entry->symbol_blocks[i]);
}

/* `whole` is NULL if the block is damaged somewhere. */
static void read_groups(struct entry_source source, uint32_t slot,
                        const struct function_block *whole)
{
    struct function got = {.site_count = 1};
    for (uint32_t i = 0; i < MOST_GROUPS && i * SITE_GROUP < got.site_count; i++) {
        if (packed_entry_read(source, slot, i, &reader, &got)) {
            require(!whole);
            return;
        }
        if (whole)
            require_same_entry(&got, function_block_find(whole, got.number), i * SITE_GROUP,
                               SITE_GROUP);
    }
}

static void try_entries(struct entry_source source)
{
    static struct name_writer names;
    void *decoded[2] = {0};
    size_t size;
    packed_entries_decode(source, &reader, decoded, &size);
    const struct function_block *whole = decoded[0];
    /* Each read starts at its piece's beginning, so all of them would be slow. */
    for (size_t position = source.block->bytes.size % ENTRY_STEP; position < source.block->extent;
         position += ENTRY_STEP)
        read_groups(source, source.block->slot_at[position], whole);
    if (!whole)
        return;
    struct buffer stored;
    require(
        !entries_encode(&names, &out, whole->functions, whole->count, source.has_sites, &stored));
    source.block = open_block(stored, true);
    require(source.block && !packed_entries_decode(source, &reader, decoded + 1, &size));
    const struct function_block *again = decoded[1];
    require(again->count == whole->count);
    for (size_t i = 0; i < whole->count; i++)
        require_same_entry(&again->functions[i], &whole->functions[i], 0, UINT32_MAX);
    free((void *)source.block);
    free(decoded[0]);
    free(decoded[1]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!size)
        return 0;
    enum block_kind kind = data[0] % BLOCK_SYMBOLS;
    struct bytes rest = {data + 1, size - 1}, bits = cut_at(&rest, NEXT_FILE);
    use_codebook(rest);
    if (!book)
        return 0;
    struct buffer stored = {0};
    put_bytes(&stored, bits.data, bits.size);
    put_uint(&stored, 0, PACKED_CHECKSUM_SIZE);
    struct packed_block *block = open_block(stored, kind != BLOCK_CODE);
    if (block && kind == BLOCK_CODE)
        try_code(block);
    else if (block)
        try_entries((struct entry_source){block, book, BLOCK_NUMBER, kind == BLOCK_FUNCTIONS});
    free(block);
    return 0;
}
