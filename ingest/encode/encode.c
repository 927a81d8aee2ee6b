#include "ingest/encode/encode.h"

#include "ingest/encode/base.h"
#include "ingest/encode/block_writer.h"
#include "ingest/encode/row_order.h"
#include "ingest/encode/vocabulary.h"
#include "ingest/parallel.h"

struct encoder {
    const struct job *job;
    struct block_source source;
    struct base base;
    struct codebook *book; /* unless it is the base's */
    struct buffer stored_book;
    struct packing *packing;
    struct block_writer *writers; /* one for each thread */
    struct directory directory;
    struct encoded_layer *encoded;
    VEC(uint32_t) sample; /* indexes of blocks */
    uint32_t first_task;  /* the block of task 0 */
    atomic_uint done;
};

static bool check_encoded(enum fault fault, struct error *error)
{
    if (fault == FAULT_INVALID)
        return fail(error, fault, "a block of its debug information exceeds the limit of %d MiB",
                    BLOCK_MAX_SIZE >> 20);
    return !fault || fail_nomem(error);
}

static void count_blocks(struct encoder *encoder)
{
    const struct block_source *source = &encoder->source;
    const size_t counts[BLOCK_KINDS] = {
        cuts_block_count(&source->plan.code),
        source->plan.functions.ranges.count,
        source->plan.files.ranges.count,
        cuts_block_count(&source->plan.symbols),
        source->contents->unwind->count,
        source->posting_cuts.count ? cuts_block_count(&source->posting_cuts) : 0,
        1};
    uint32_t *first = encoder->directory.first;
    for (size_t kind = 0; kind < BLOCK_KINDS; kind++)
        first[kind + 1] = first[kind] + (uint32_t)counts[kind];
}

static bool write_block(struct encoder *encoder, unsigned worker, uint32_t index,
                        struct block_entry *ret_entry, struct buffer *ret, struct error *error)
{
    enum block_kind kind = directory_kind(&encoder->directory, index);
    uint32_t number = index - encoder->directory.first[kind];
    return check_encoded(block_write(&encoder->writers[worker], kind, number, ret_entry, ret),
                         error);
}

static bool sample_task(void *context, size_t task, unsigned worker, struct error *error)
{
    struct encoder *encoder = context;
    struct block_entry entry;
    struct buffer block = {0};
    bool ok = write_block(encoder, worker, encoder->sample.items[task], &entry, &block, error);
    free(block.data);
    return ok;
}

/* Write some of the packed blocks for nothing but their counts, which the first writer gets. */
static bool count_symbols(struct encoder *encoder, const struct codebook *book, struct error *error)
{
    enum { LEAST_BLOCKS = 200, LARGEST_STEP = 16 };
    packing_destroy(encoder->packing);
    encoder->packing = packing_create(book);
    if (!encoder->packing)
        return fail_nomem(error);
    for (unsigned i = 0; i < encoder->job->threads; i++) {
        struct block_writer *writer = &encoder->writers[i];
        writer->packed.packing = encoder->packing;
        writer->packed.counts = memset(writer->counts, 0, sizeof(writer->counts));
    }
    const uint32_t *first = encoder->directory.first;
    uint32_t step = MIN(first[BLOCK_SYMBOLS] / LEAST_BLOCKS + 1, LARGEST_STEP);
    encoder->sample.count = 0;
    for (enum block_kind kind = BLOCK_CODE; kind < BLOCK_SYMBOLS; kind++)
        for (uint32_t index = first[kind]; index < first[kind + 1]; index += step)
            if (!vec_push(&encoder->sample, index))
                return fail_nomem(error);
    if (!parallel_for(encoder->job->threads, encoder->sample.count, sample_task, encoder, error))
        return false;
    for (unsigned i = 1; i < encoder->job->threads; i++)
        for (size_t code = 0; code < CODES; code++)
            for (size_t symbol = 0; symbol < SYMBOLS; symbol++)
                encoder->writers->counts[code][symbol] += encoder->writers[i].counts[code][symbol];
    return true;
}

static bool plan_blocks(struct encoder *encoder, struct layer_reader *base, struct error *error)
{
    plan_clear(&encoder->source.plan);
    if (!plan_make(encoder->source.contents, base, &encoder->source.plan, error))
        return false;
    count_blocks(encoder);
    return true;
}

/* Sets *ret_fits unless the layer would be larger than alone by more than a few percent. */
static bool follow_base(struct encoder *encoder, bool *ret_fits, struct error *error)
{
    enum { SPARE_PERCENT = 5, SPARE_BITS = 8000 };
    struct layer_reader *base = &encoder->base.reader;
    /* What a later release has added to its codebook may be true of that layer alone. */
    if (base->decoder.met_additions)
        return true;
    if (!plan_blocks(encoder, base, error))
        return false;
    const struct block_source *source = &encoder->source;
    if (!entry_blocks_fit(&source->plan.functions, source->contents->functions.count))
        return true;
    const struct codebook *book = layer_reader_block(base, BLOCK_CODEBOOK, 0, error);
    if (!book || !count_symbols(encoder, book, error))
        return false;
    code_lengths own;
    code_lengths_fit(encoder->writers->counts, own);
    uint64_t cost = code_lengths_cost(own, encoder->writers->counts);
    if (code_lengths_cost(book->lengths, encoder->writers->counts) >
        cost + cost * SPARE_PERCENT / 100 + SPARE_BITS)
        return true;
    *ret_fits = layer_reader_copy(base, BLOCK_CODEBOOK, 0, &encoder->stored_book, error);
    return *ret_fits;
}

/* A base that is damaged is none. */
static bool try_base(struct encoder *encoder, bool *ret_fits, struct error *error)
{
    struct directory *directory = &encoder->directory;
    *ret_fits = false;
    directory->has_likeness = contents_likeness(encoder->source.contents, directory->likeness);
    if (!directory->has_likeness)
        return true;
    bool ok = base_find(encoder->job, directory->likeness, &encoder->base, error);
    encoder->encoded->base = encoder->base.first_block;
    if (ok && encoder->base.was_found)
        ok = follow_base(encoder, ret_fits, error);
    if (!*ret_fits)
        base_clear(&encoder->base);
    return ok || error->fault == FAULT_CORRUPT;
}

/* Symbols are counted with codes of any lengths: what is written does not depend on them. */
static bool make_codebook(struct encoder *encoder, struct vocabulary *words, struct error *error)
{
    if (!vocabulary_choose(encoder->source.contents->functions, words))
        return fail_nomem(error);
    code_lengths lengths;
    memset(lengths, 8, sizeof(lengths));
    size_t size;
    encoder->book = codebook_create(buffer_bytes(&words->dictionary), words->callees.items,
                                    words->callees.count, &size);
    if (!encoder->book)
        return fail_nomem(error);
    codebook_set_lengths(encoder->book, lengths);
    if (!count_symbols(encoder, encoder->book, error))
        return false;
    code_lengths_fit(encoder->writers->counts, lengths);
    codebook_set_lengths(encoder->book, lengths);
    packing_update_codes(encoder->packing);
    return check_encoded(
        codebook_encode(&encoder->writers->packer, encoder->book, &encoder->stored_book), error);
}

static bool prepare(struct encoder *encoder, struct error *error)
{
    bool fits;
    if (!try_base(encoder, &fits, error))
        return false;
    if (fits)
        return true;
    if (!plan_blocks(encoder, NULL, error))
        return false;
    struct vocabulary words = {0};
    bool ok = make_codebook(encoder, &words, error);
    vocabulary_clear(&words);
    return ok;
}

/* For as many blocks as the directory now counts, and itself. */
static bool make_room(struct encoder *encoder)
{
    struct encoded_layer *encoded = encoder->encoded;
    size_t count = encoder->directory.first[BLOCK_KINDS] + (size_t)1;
    struct block_entry *entries = reallocarray(encoder->directory.blocks, count, sizeof(*entries));
    if (!entries)
        return false;
    encoder->directory.blocks = entries;
    struct buffer *blocks = reallocarray(encoded->blocks, count, sizeof(*blocks));
    if (!blocks)
        return false;
    encoded->blocks = blocks;
    while (encoded->block_count < count)
        blocks[encoded->block_count++] = (struct buffer){0};
    return true;
}

static bool encode_task(void *context, size_t task, unsigned worker, struct error *error)
{
    struct encoder *encoder = context;
    uint32_t index = encoder->first_task + (uint32_t)task;
    if (!write_block(encoder, worker, index, &encoder->directory.blocks[index],
                     &encoder->encoded->blocks[index + 1], error))
        return false;
    job_progress(encoder->job, "compressing", ++encoder->done,
                 encoder->directory.first[BLOCK_CODEBOOK]);
    return true;
}

static bool encode_kinds(struct encoder *encoder, enum block_kind from, enum block_kind to,
                         struct error *error)
{
    if (!make_room(encoder))
        return fail_nomem(error);
    const uint32_t *first = encoder->directory.first;
    encoder->first_task = first[from];
    return parallel_for(encoder->job->threads, first[to] - first[from], encode_task, encoder,
                        error);
}

/* The code and function blocks give the postings. */
static bool encode_blocks(struct encoder *encoder, struct error *error)
{
    struct block_source *source = &encoder->source;
    for (unsigned i = 0; i < encoder->job->threads; i++) {
        encoder->writers[i].packed.counts = NULL;
        encoder->writers[i].postings = &source->postings[i];
    }
    if (!encode_kinds(encoder, BLOCK_CODE, BLOCK_POSTINGS, error))
        return false;
    if (!postings_merge(source->postings, encoder->job->threads) ||
        !postings_cut(source->postings, encoder->base.reader.directory, &source->posting_cuts))
        return fail_nomem(error);
    count_blocks(encoder);
    if (!encode_kinds(encoder, BLOCK_POSTINGS, BLOCK_CODEBOOK, error))
        return false;
    uint32_t last = encoder->directory.first[BLOCK_CODEBOOK];
    encoder->directory.blocks[last] =
        (struct block_entry){.checksum = block_checksum(buffer_bytes(&encoder->stored_book))};
    encoder->encoded->blocks[last + 1] = encoder->stored_book;
    encoder->stored_book = (struct buffer){0};
    row_order_choose(encoder->directory.blocks, encoder->encoded->blocks + 1, last + 1);
    return check_encoded(
        directory_encode(&encoder->writers->packer, &encoder->directory, encoder->encoded->blocks),
        error);
}

static bool run(struct encoder *encoder, struct error *error)
{
    unsigned threads = encoder->job->threads;
    encoder->writers = array_create(threads, sizeof(*encoder->writers));
    encoder->source.postings = array_create(threads, sizeof(posting_pairs));
    if (!encoder->writers || !encoder->source.postings)
        return fail_nomem(error);
    for (unsigned i = 0; i < threads; i++)
        encoder->writers[i].source = &encoder->source;
    return prepare(encoder, error) && encode_blocks(encoder, error);
}

bool layer_encode(const struct job *job, struct layer_contents *contents, struct encoded_layer *ret,
                  struct error *error)
{
    struct encoder encoder = {job, .source.contents = contents, .directory = *contents->outline,
                              .encoded = ret};
    encoder.directory.blocks = NULL;
    bool ok = run(&encoder, error);
    for (unsigned i = 0; encoder.writers && i < job->threads; i++)
        block_writer_clear(&encoder.writers[i]);
    for (unsigned i = 0; encoder.source.postings && i < job->threads; i++)
        free(encoder.source.postings[i].items);
    free(encoder.writers);
    free(encoder.source.postings);
    free(encoder.source.posting_cuts.items);
    plan_clear(&encoder.source.plan);
    packing_destroy(encoder.packing);
    base_clear(&encoder.base);
    free(encoder.book);
    free(encoder.stored_book.data);
    free(encoder.sample.items);
    free(encoder.directory.blocks);
    return ok;
}

void encoded_layer_clear(struct encoded_layer *layer)
{
    for (size_t i = 0; i < layer->block_count; i++)
        free(layer->blocks[i].data);
    free(layer->blocks);
    *layer = (struct encoded_layer){0};
}
