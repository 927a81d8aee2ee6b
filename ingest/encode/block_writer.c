#include "ingest/encode/block_writer.h"

static uint32_t function_number(const struct block_writer *writer, uint32_t rank)
{
    return writer->source->contents->functions.items[rank].number;
}

static uint32_t file_number(const struct block_writer *writer, uint32_t file)
{
    return file ? writer->source->contents->files.items[file - 1].number + 1 : 0;
}

static void take_row(void *context, uint64_t length, const uint32_t *sites, uint32_t depth)
{
    struct block_writer *writer = context;
    code_writer_row(&writer->code, length, sites, depth);
    if (writer->postings)
        postings_add_row(&writer->code_postings, sites, depth);
}

static enum fault write_code(struct block_writer *writer, uint32_t number,
                             struct block_entry *entry, struct buffer *ret)
{
    const struct layer_contents *contents = writer->source->contents;
    const struct code_stretch *stretches = contents->stretches;
    const size_t *cuts = &writer->source->plan.code.items[number];
    struct code_postings *postings = &writer->code_postings;
    *postings = (struct code_postings){contents, number, .pairs = writer->postings};
    for (size_t i = cuts[0]; i < cuts[1]; i++) {
        if (i > cuts[0] && stretches[i].start > stretches[i - 1].end)
            code_writer_gap(&writer->code, stretches[i].start - stretches[i - 1].end);
        code_writer_part(&writer->code, function_number(writer, stretches[i].function),
                         stretches[i].offset);
        if (writer->postings)
            postings_start_stretch(postings, stretches[i].function);
        contents->read_rows(contents->owner, i, take_row, writer);
    }
    entry->key = stretches[cuts[0]].start;
    entry->mark = function_number(writer, stretches[cuts[0]].function);
    writer->code.failed |= postings->failed;
    return code_writer_finish(&writer->code, &writer->packed, ret);
}

/* Copy the entries, with the numbers under which files and callees are stored. */
static bool renumber(struct block_writer *writer, const struct function *entries, size_t count,
                     struct function *ret)
{
    size_t total = 1;
    for (size_t i = 0; i < count; i++)
        total += entries[i].site_count;
    if (!vec_reserve(&writer->sites, total))
        return false;
    struct site *out = writer->sites.items;
    for (size_t i = 0; i < count; i++) {
        ret[i] = entries[i];
        ret[i].decl_file = file_number(writer, entries[i].decl_file);
        ret[i].sites = out;
        for (uint32_t k = 0; k < entries[i].site_count; k++, out++) {
            *out = entries[i].sites[k];
            out->file = file_number(writer, out->file);
            if (out->callee != NO_CALLEE)
                out->callee = function_number(writer, out->callee);
        }
    }
    return true;
}

static enum fault write_functions(struct block_writer *writer, uint32_t number,
                                  struct block_entry *entry, struct buffer *ret)
{
    const struct entry_blocks *blocks = &writer->source->plan.functions;
    struct entry_range range = blocks->ranges.items[number];
    struct function entries[PACKED_SLOTS];
    if (!renumber(writer, writer->source->contents->functions.items + range.first, range.count,
                  entries))
        return FAULT_NOMEM;
    if (writer->postings && !postings_of_names(entries, range.count, number, writer->postings))
        return FAULT_NOMEM;
    entry->mark = blocks->by_name.items[number];
    return entries_encode(&writer->names, &writer->packed, entries, range.count, true, ret);
}

static enum fault write_files(struct block_writer *writer, uint32_t number,
                              struct block_entry *entry, struct buffer *ret)
{
    const struct entry_blocks *blocks = &writer->source->plan.files;
    struct entry_range range = blocks->ranges.items[number];
    entry->mark = blocks->by_name.items[number];
    return entries_encode(&writer->names, &writer->packed,
                          writer->source->contents->files.items + range.first, range.count, false,
                          ret);
}

static enum fault write_symbols(struct block_writer *writer, uint32_t number,
                                struct block_entry *entry, struct buffer *ret)
{
    const size_t *cuts = &writer->source->plan.symbols.items[number];
    size_t count = cuts[1] - cuts[0];
    struct stored_symbol *stored = array_create(count, sizeof(*stored));
    if (!stored)
        return FAULT_NOMEM;
    for (size_t i = 0; i < count; i++) {
        stored[i] = writer->source->contents->symbols[cuts[0] + i];
        stored[i].name = function_number(writer, stored[i].name);
    }
    entry->key = stored[0].address;
    entry->mark = stored[0].name;
    enum fault fault = symbol_block_encode(&writer->packer, stored, count, ret);
    free(stored);
    return fault;
}

static enum fault take_unwind(struct block_writer *writer, uint32_t number,
                              struct block_entry *entry, struct buffer *ret)
{
    struct keyed_block *block = &writer->source->contents->unwind->items[number];
    entry->key = block->key;
    *ret = block->bytes;
    block->bytes = (struct buffer){0};
    return FAULT_NONE;
}

static enum fault write_postings(struct block_writer *writer, uint32_t number,
                                 struct block_entry *entry, struct buffer *ret)
{
    const size_t *cuts = &writer->source->posting_cuts.items[number];
    const uint64_t *pairs = writer->source->postings->items + cuts[0];
    entry->key = *pairs >> POSTING_ITEM_BITS;
    return posting_block_encode(&writer->packer, pairs, cuts[1] - cuts[0], ret);
}

enum fault block_write(struct block_writer *writer, enum block_kind kind, uint32_t number,
                       struct block_entry *ret_entry, struct buffer *ret)
{
    static enum fault (*const writers[BLOCK_CODEBOOK])(struct block_writer *, uint32_t,
                                                       struct block_entry *, struct buffer *) = {
        write_code, write_functions, write_files, write_symbols, take_unwind, write_postings};
    *ret_entry = (struct block_entry){0};
    enum fault fault = writers[kind](writer, number, ret_entry, ret);
    if (!fault)
        ret_entry->checksum = block_checksum(buffer_bytes(ret));
    return fault;
}

void block_writer_clear(struct block_writer *writer)
{
    packed_writer_clear(&writer->packed);
    packer_clear(&writer->packer);
    code_writer_clear(&writer->code);
    name_writer_clear(&writer->names);
    free(writer->sites.items);
}
