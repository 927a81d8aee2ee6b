#include "ingest/encode/base.h"

#include "schema/archive/likeness.h"
#include "schema/base/hash.h"

enum { HALF = LIKENESS_SIZE / 2, LEAST_ENTRIES = 32 };

static void keep_least(uint32_t minima[HALF], uint64_t hash)
{
    uint32_t *least = &minima[hash % HALF];
    *least = MIN(*least, (uint32_t)(hash >> 32));
}

bool contents_likeness(const struct layer_contents *contents, uint32_t ret[LIKENESS_SIZE])
{
    const struct function *functions = contents->functions.items;
    memset(ret, 0xff, LIKENESS_SIZE * sizeof(*ret));
    for (size_t i = 0; i < contents->functions.count; i++)
        keep_least(ret, hash64(functions[i].name, functions[i].name_size, 0));
    for (size_t i = 0; i < contents->stretch_count; i++) {
        const struct code_stretch *stretch = &contents->stretches[i];
        const struct function *function = &functions[stretch->function];
        uint64_t seed = (stretch->end - stretch->start) << 16 | stretch->row_count;
        keep_least(ret + HALF, hash64(function->name, function->name_size, seed));
    }
    return contents->functions.count >= LEAST_ENTRIES;
}

/* They are checked when they are decoded. */
static bool copy_blocks(struct layer_reader *stored, struct base *base, struct error *error)
{
    const struct directory *directory = stored->directory;
    base->blocks = array_create(directory_total(directory) + (size_t)1, sizeof(*base->blocks));
    if (!base->blocks)
        return fail_nomem(error);
    base->block_count = directory_total(directory) + (size_t)1;
    for (uint32_t i = 0; i < base->block_count; i++) {
        enum block_kind kind = i ? directory_kind(directory, i - 1) : BLOCK_CODEBOOK;
        if (kind != BLOCK_FUNCTIONS && kind != BLOCK_FILES && kind != BLOCK_CODEBOOK)
            continue;
        struct bytes bytes;
        if (!layer_reader_stored(stored, i, &bytes, error))
            return false;
        put_bytes(&base->blocks[i], bytes.data, bytes.size);
        if (base->blocks[i].failed)
            return fail_nomem(error);
    }
    return true;
}

static bool read_base(struct archive *archive, const uint32_t likeness[LIKENESS_SIZE],
                      struct base *base, struct error *error)
{
    bool present;
    struct layer_record record = {0};
    if (!archive_begin_read(archive, &present, error))
        return false;
    if (present && !likeness_find(archive, likeness, &base->id, &record, error))
        return false;
    base->first_block = record.first_block;
    if (!record.blocks)
        return true;
    struct layer_reader stored;
    bool ok = layer_reader_open(archive, &base->id, &record, NULL, &stored, error) &&
              copy_blocks(&stored, base, error);
    layer_reader_close(&stored);
    if (!ok || !layer_reader_open(archive, &base->id, &record, base->blocks, &base->reader, error))
        return false;
    base->was_found = layer_reader_block(&base->reader, BLOCK_CODEBOOK, 0, error);
    return base->was_found;
}

bool base_find(const struct job *job, const uint32_t likeness[LIKENESS_SIZE], struct base *ret,
               struct error *error)
{
    if (!job->archive)
        return true;
    if (job->archive_lock)
        pthread_mutex_lock(job->archive_lock);
    bool ok = read_base(job->archive, likeness, ret, error);
    archive_end_read(job->archive);
    if (job->archive_lock)
        pthread_mutex_unlock(job->archive_lock);
    return ok;
}

void base_clear(struct base *base)
{
    layer_reader_close(&base->reader);
    for (size_t i = 0; i < base->block_count; i++)
        free(base->blocks[i].data);
    free(base->blocks);
    *base = (struct base){0};
}
