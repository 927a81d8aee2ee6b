#include "ingest/model/encode.h"

#include "ingest/model/postings.h"
#include "ingest/parallel.h"
#include "schema/base/sort.h"
#include "schema/blocks/code_block.h"
#include "schema/blocks/file_block.h"
#include "schema/blocks/symbol_block.h"

struct encoder {
    const struct model *model;
    const struct numbering *numbering;
    VEC(size_t) first_stretch; /* of each code block, then their count */
    struct directory directory;
    struct buffer *blocks;     /* those that the directory lists */
    struct packer *packers;    /* one for each thread */
    posting_pairs *postings;   /* likewise, until they are merged into the first */
    VEC(size_t) first_posting; /* of each posting block, then their count */
    uint32_t first_task;       /* the block of task 0 */
    atomic_uint done;
};

/* Source order makes small differences, here and between the rows that refer to the sites. */
static inline bool use_before(const struct site_use *left, const struct site_use *right)
{
    const struct site *a = &left->site, *b = &right->site;
    if (a->file != b->file)
        return a->file < b->file;
    if (a->line != b->line)
        return a->line < b->line;
    if (a->column != b->column)
        return a->column < b->column;
    if (a->discriminator != b->discriminator)
        return a->discriminator < b->discriminator;
    return a->callee < b->callee;
}

DEFINE_SORT(sort_uses, struct site_use, use_before)

/* Number a function's distinct sites, and write them to `sites`. */
static struct function gather_function(const struct numbering *numbering, size_t number,
                                       struct site *sites)
{
    const struct name *name = numbering->functions.items[number];
    uint32_t *blocks = numbering->symbol_blocks + numbering->first_symbol[number];
    struct function function = {name->text, sites, blocks,     name->size,
                                0,          0,     name->file, name->line};

    struct site_use *uses = numbering->uses + numbering->first_use[number];
    size_t count = numbering->first_use[number + 1] - numbering->first_use[number];
    sort_uses(uses, count);
    for (size_t i = 0; i < count; i++) {
        if (!i || use_before(&uses[i - 1], &uses[i]))
            sites[function.site_count++] = uses[i].site;
        numbering->site_numbers[uses[i].slot] = function.site_count - 1;
    }
    count = numbering->first_symbol[number + 1] - numbering->first_symbol[number];
    for (size_t i = 0; i < count; i++)
        if (!i || blocks[i] != blocks[function.symbol_block_count - 1])
            blocks[function.symbol_block_count++] = blocks[i];
    return function;
}

static enum fault encode_functions(const struct encoder *encoder, uint32_t number, unsigned worker,
                                   struct buffer *ret)
{
    const struct numbering *numbering = encoder->numbering;
    size_t first = (size_t)number * FUNCTIONS_PER_BLOCK;
    size_t count = MIN(numbering->functions.count - first, FUNCTIONS_PER_BLOCK), used = 0;
    struct site *sites = array_create(
        numbering->first_use[first + count] - numbering->first_use[first], sizeof(*sites));
    if (!sites)
        return FAULT_NOMEM;
    struct function functions[FUNCTIONS_PER_BLOCK];
    for (size_t i = 0; i < count; used += functions[i++].site_count)
        functions[i] = gather_function(numbering, first + i, sites + used);
    enum fault fault =
        postings_of_names(functions, count, number, &encoder->postings[worker])
            ? function_block_encode(&encoder->packers[worker], number, functions, count, ret)
            : FAULT_NOMEM;
    free(sites);
    return fault;
}

static enum fault encode_files(const struct encoder *encoder, uint32_t number, unsigned worker,
                               struct buffer *ret)
{
    const ranked_names *files = &encoder->numbering->files;
    size_t first = (size_t)number * FILES_PER_BLOCK;
    size_t count = MIN(files->count - first, FILES_PER_BLOCK);
    struct bytes paths[FILES_PER_BLOCK];
    for (size_t i = 0; i < count; i++)
        paths[i] = bytes_of_string(files->items[first + i]->text);
    return file_block_encode(&encoder->packers[worker], paths, count, ret);
}

static enum fault encode_symbols(const struct encoder *encoder, uint32_t number, unsigned worker,
                                 struct buffer *ret)
{
    const struct model *model = encoder->model;
    size_t first = (size_t)number * SYMBOLS_PER_BLOCK;
    size_t count = MIN(model->symbols.list.count - first, SYMBOLS_PER_BLOCK);
    struct stored_symbol *stored = array_create(count, sizeof(*stored));
    if (!stored)
        return FAULT_NOMEM;
    for (size_t i = 0; i < count; i++) {
        const struct symbol *symbol = &model->symbols.list.items[first + i];
        stored[i] = (struct stored_symbol){symbol->address, symbol->size,
                                           names_get(&model->functions, symbol->function)->rank,
                                           symbol->kind, symbol->binding};
    }
    encoder->directory.blocks[encoder->directory.first[BLOCK_SYMBOLS] + number].key =
        stored[0].address;
    enum fault fault = symbol_block_encode(&encoder->packers[worker], stored, count, ret);
    free(stored);
    return fault;
}

static void write_stretch(const struct encoder *encoder, const struct stretch *stretch,
                          struct code_writer *writer)
{
    const struct piece *piece = stretch->piece;
    const struct call *calls = encoder->model->fragments[piece->fragment].calls.items;
    const uint32_t *numbers =
        encoder->numbering->site_numbers + encoder->numbering->first_slot[piece->fragment];
    code_writer_part(writer, names_get(&encoder->model->functions, piece->function)->rank,
                     stretch->start - piece->entry);

    uint32_t stack[INLINE_MAX_DEPTH], *leaf = &stack[INLINE_MAX_DEPTH - 1], *bottom = leaf;
    for (uint32_t i = 0, stacked_call = 0; i < stretch->row_count; i++) {
        const struct row *row = &stretch->rows[i];
        if (row->call != stacked_call) {
            bottom = leaf;
            for (uint32_t call = stacked_call = row->call; call; call = calls[call - 1].parent)
                *--bottom = numbers[calls[call - 1].site];
        }
        *leaf = numbers[row->site];
        uint64_t end = i + 1 < stretch->row_count ? row[1].address : stretch->end;
        code_writer_row(writer, end - MAX(row->address, stretch->start), bottom,
                        (uint32_t)(leaf - bottom) + 1);
    }
}

static enum fault encode_code(const struct encoder *encoder, uint32_t number, unsigned worker,
                              struct buffer *ret)
{
    const struct stretch *stretches = encoder->numbering->stretches.items;
    size_t first = encoder->first_stretch.items[number];
    if (!postings_of_code(encoder->model, stretches + first,
                          encoder->first_stretch.items[number + 1] - first, number,
                          &encoder->postings[worker]))
        return FAULT_NOMEM;
    struct code_writer writer = {.packer = &encoder->packers[worker]};
    for (size_t i = first; i < encoder->first_stretch.items[number + 1]; i++) {
        if (i > first && stretches[i].start > stretches[i - 1].end)
            code_writer_gap(&writer, stretches[i].start - stretches[i - 1].end);
        write_stretch(encoder, &stretches[i], &writer);
    }
    encoder->directory.blocks[number].key = stretches[first].start;
    return code_writer_finish(&writer, ret);
}

static enum fault take_unwind(const struct encoder *encoder, uint32_t number, unsigned worker,
                              struct buffer *ret)
{
    (void)worker;
    struct keyed_block *block = &encoder->model->unwind.items[number];
    encoder->directory.blocks[encoder->directory.first[BLOCK_UNWIND] + number].key = block->key;
    *ret = block->bytes;
    block->bytes = (struct buffer){0};
    return FAULT_NONE;
}

static enum fault encode_postings(const struct encoder *encoder, uint32_t number, unsigned worker,
                                  struct buffer *ret)
{
    const size_t *first = &encoder->first_posting.items[number];
    const uint64_t *pairs = encoder->postings->items + *first;
    encoder->directory.blocks[encoder->directory.first[BLOCK_POSTINGS] + number].key =
        *pairs >> POSTING_ITEM_BITS;
    return posting_block_encode(&encoder->packers[worker], pairs, first[1] - first[0], ret);
}

static bool check_encoded(enum fault fault, struct error *error)
{
    if (fault == FAULT_INVALID)
        return fail(error, fault, "a block of its debug information exceeds the limit of %d MiB",
                    BLOCK_MAX_SIZE >> 20);
    return !fault || fail_nomem(error);
}

static bool encode_task(void *context, size_t task, unsigned worker, struct error *error)
{
    static enum fault (*const encoders[BLOCK_KINDS])(const struct encoder *, uint32_t, unsigned,
                                                     struct buffer *) = {
        encode_code, encode_functions, encode_files, encode_symbols, take_unwind, encode_postings};
    struct encoder *encoder = context;
    const uint32_t *first = encoder->directory.first;
    uint32_t index = encoder->first_task + (uint32_t)task;
    enum block_kind kind = BLOCK_CODE;
    while (index >= first[kind + 1])
        kind++;
    struct buffer *block = &encoder->blocks[index];
    if (!check_encoded(encoders[kind](encoder, index - first[kind], worker, block), error))
        return false;
    encoder->directory.blocks[index].checksum = block_checksum(buffer_bytes(block));
    job_progress(encoder->model->job, "compressing", ++encoder->done, first[BLOCK_KINDS]);
    return true;
}

static bool cut_code_blocks(struct encoder *encoder, struct encoded_layer *ret)
{
    const struct stretch *stretches = encoder->numbering->stretches.items;
    size_t count = encoder->numbering->stretches.count;
    for (size_t i = 0, first = 0, rows = 0; i < count; i++) {
        if (!i || rows >= CODE_BLOCK_ROWS ||
            stretches[i].start - stretches[first].start > MAX_REACH) {
            if (!vec_push(&encoder->first_stretch, i))
                return false;
            first = i;
            rows = 0;
        }
        rows += stretches[i].row_count + 1;

        ret->function_count += stretches[i].start == stretches[i].piece->entry &&
                               stretches[i].piece->rank != PIECE_NAMELESS;
    }
    return vec_push(&encoder->first_stretch, count);
}

static size_t blocks_for(size_t items, size_t per_block)
{
    return (items + per_block - 1) / per_block;
}

/* For as many blocks as the directory now counts, and itself. */
static bool make_room(struct encoder *encoder, struct encoded_layer *ret)
{
    size_t count = encoder->directory.first[BLOCK_KINDS] + (size_t)1;
    struct block_entry *entries = reallocarray(encoder->directory.blocks, count, sizeof(*entries));
    if (entries)
        encoder->directory.blocks = entries;
    struct buffer *blocks = entries ? reallocarray(ret->blocks, count, sizeof(*blocks)) : NULL;
    if (!blocks)
        return false;
    for (; ret->block_count < count; ret->block_count++) {
        blocks[ret->block_count] = (struct buffer){0};
        entries[ret->block_count - (ret->block_count > 0)] = (struct block_entry){0};
    }
    ret->blocks = blocks;
    encoder->blocks = blocks + 1;
    return true;
}

static bool plan_blocks(struct encoder *encoder, struct encoded_layer *ret)
{
    if (!cut_code_blocks(encoder, ret))
        return false;
    const size_t counts[BLOCK_KINDS] = {
        encoder->first_stretch.count - 1,
        blocks_for(encoder->numbering->functions.count, FUNCTIONS_PER_BLOCK),
        blocks_for(encoder->numbering->files.count, FILES_PER_BLOCK),
        blocks_for(encoder->model->symbols.list.count, SYMBOLS_PER_BLOCK),
        encoder->model->unwind.count,
    };
    encoder->packers = array_create(encoder->model->job->threads, sizeof(struct packer));
    encoder->postings = array_create(encoder->model->job->threads, sizeof(posting_pairs));
    uint32_t *first = encoder->directory.first;
    for (size_t kind = 0; kind < BLOCK_KINDS; kind++)
        first[kind + 1] = first[kind] + (uint32_t)counts[kind];
    return encoder->packers && encoder->postings && make_room(encoder, ret);
}

static bool plan_postings(struct encoder *encoder, struct encoded_layer *ret)
{
    if (!postings_merge(encoder->postings, encoder->model->job->threads))
        return false;
    const uint64_t *pairs = encoder->postings->items;
    size_t count = encoder->postings->count;
    for (size_t i = 0; i < count;) {
        if (!vec_push(&encoder->first_posting, i))
            return false;
        i = MIN(i + POSTINGS_PER_BLOCK, count);
        while (i < count && !((pairs[i] ^ pairs[i - 1]) >> POSTING_ITEM_BITS))
            i++;
    }
    encoder->directory.first[BLOCK_KINDS] += (uint32_t)encoder->first_posting.count;
    return vec_push(&encoder->first_posting, count) && make_room(encoder, ret);
}

static bool encode_kinds(struct encoder *encoder, enum block_kind from, enum block_kind to,
                         struct error *error)
{
    const uint32_t *first = encoder->directory.first;
    encoder->first_task = first[from];
    return parallel_for(encoder->model->job->threads, first[to] - first[from], encode_task, encoder,
                        error);
}

/* Writing the function blocks numbers the sites for the code blocks, and both give postings. */
static bool encode_blocks(struct encoder *encoder, struct encoded_layer *ret, struct error *error)
{
    return encode_kinds(encoder, BLOCK_FUNCTIONS, BLOCK_POSTINGS, error) &&
           encode_kinds(encoder, BLOCK_CODE, BLOCK_FUNCTIONS, error) &&
           (plan_postings(encoder, ret) || fail_nomem(error)) &&
           encode_kinds(encoder, BLOCK_POSTINGS, BLOCK_KINDS, error) &&
           check_encoded(directory_encode(encoder->packers, &encoder->directory, ret->blocks),
                         error);
}

static int compare_parts(const void *a, const void *b)
{
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

bool model_encode_numbered(struct model *model, const struct numbering *numbering,
                           const struct directory *layout, struct encoded_layer *ret,
                           struct error *error)
{
    struct encoder encoder = {.model = model, .numbering = numbering, .directory = *layout};
    vec_sort(&model->missing_parts, compare_parts);
    encoder.directory.missing_parts = model->missing_parts.items;
    encoder.directory.missing_part_count = model->missing_parts.count;
    bool ok = plan_blocks(&encoder, ret) ? encode_blocks(&encoder, ret, error) : fail_nomem(error);

    for (unsigned i = 0; encoder.packers && i < model->job->threads; i++)
        packer_clear(&encoder.packers[i]);
    for (unsigned i = 0; encoder.postings && i < model->job->threads; i++)
        free(encoder.postings[i].items);
    free(encoder.postings);
    free(encoder.first_posting.items);
    free(encoder.packers);
    free(encoder.directory.blocks);
    free(encoder.first_stretch.items);
    return ok;
}

bool model_encode(struct model *model, const struct directory *layout, struct encoded_layer *ret,
                  struct error *error)
{
    struct numbering numbering = {0};
    bool ok = numbering_make(model, &numbering)
                  ? model_encode_numbered(model, &numbering, layout, ret, error)
                  : fail_nomem(error);
    numbering_clear(&numbering);
    return ok;
}

void encoded_layer_clear(struct encoded_layer *layer)
{
    for (size_t i = 0; i < layer->block_count; i++)
        free(layer->blocks[i].data);
    free(layer->blocks);
    *layer = (struct encoded_layer){0};
}
