#include "ingest/model/model.h"

#include "schema/base/hash.h"

/* Eight times as many would spare few sites, and miss the nearest cache for each. */
enum { RECENT_SITES = 1 << 11 };

struct model *model_create(struct job *job)
{
    struct model *model = calloc(1, sizeof(*model));
    size_t size = job->threads * sizeof(struct fragment);
    if (!model || !(model->fragments = aligned_alloc(_Alignof(struct fragment), size))) {
        free(model);
        return NULL;
    }
    memset(model->fragments, 0, size);
    model->job = job;
    pthread_mutex_init(&model->missing_lock, NULL);
    names_init(&model->functions);
    names_init(&model->files);
    return model;
}

void model_destroy(struct model *model)
{
    if (!model)
        return;
    for (unsigned i = 0; i < model->job->threads; i++) {
        struct fragment *fragment = &model->fragments[i];
        free(fragment->sites.items);
        free(fragment->recent);
        free(fragment->calls.items);
        free(fragment->rows.items);
        free(fragment->pieces.items);
        free(fragment->loose_lines.items);
        free(fragment->declarations.items);
    }
    free(model->fragments);
    names_clear(&model->functions);
    names_clear(&model->files);
    symbols_clear(&model->symbols);
    free(model->code.items);
    for (size_t i = 0; i < model->unwind.count; i++)
        free(model->unwind.items[i].bytes.data);
    free(model->unwind.items);
    free(model->missing_parts.items);
    pthread_mutex_destroy(&model->missing_lock);
    free(model);
}

void model_note_missing(struct model *model, uint64_t part)
{
    model->job->missing++;
    pthread_mutex_lock(&model->missing_lock);
    /* A list that is shorter than the count is known not to be whole. */
    (void)vec_push(&model->missing_parts, part);
    pthread_mutex_unlock(&model->missing_lock);
}

/* A prefix is whole components: /src does not fit /srcs/a.c. */
static bool has_prefix(struct bytes path, struct bytes prefix)
{
    return prefix.size && prefix.size <= path.size &&
           !memcmp(path.data, prefix.data, prefix.size) &&
           (prefix.size == path.size || prefix.data[prefix.size - 1] == '/' ||
            path.data[prefix.size] == '/');
}

uint32_t model_add_file(struct model *model, struct bytes path)
{
    const struct ingest_options *options = model->job->options;
    for (size_t i = options->prefix_maps.count; i--;) {
        struct bytes from = bytes_of_string(options->prefix_maps.items[i].from);
        if (!has_prefix(path, from))
            continue;
        struct bytes to = bytes_of_string(options->prefix_maps.items[i].to);
        struct bytes rest = {path.data + from.size, path.size - from.size};
        for (; rest.size && rest.data[0] == '/'; rest.size--)
            rest.data++;
        struct buffer mapped = {0};
        put_bytes(&mapped, to.data, to.size);
        if (to.size && rest.size && to.data[to.size - 1] != '/')
            put_u8(&mapped, '/');
        put_bytes(&mapped, rest.data, rest.size);
        uint32_t id = mapped.failed ? 0 : names_add(&model->files, buffer_bytes(&mapped), 0, 0);
        free(mapped.data);
        return id;
    }
    return names_add(&model->files, path, 0, 0);
}

/* Field by field: the caller has just stored them so, and a wider load would have to wait. */
static inline bool same_site(const struct owned_site *known, uint32_t function,
                             const struct site *site)
{
    return !((known->function ^ function) | (known->site.line ^ site->line) |
             (known->site.column ^ site->column) | (known->site.file ^ site->file) |
             (known->site.discriminator ^ site->discriminator) |
             (known->site.callee ^ site->callee));
}

static inline struct owned_site own_site(uint32_t function, const struct site *site)
{
    return (struct owned_site){
        function, {site->file, site->line, site->column, site->discriminator, site->callee}};
}

/* An exact set would miss the processor's caches at every row. Repeats that this one has forgotten
 * are dropped when the sites are numbered. */
static inline bool add_site(struct fragment *fragment, uint32_t function, const struct site *site,
                            uint32_t *ret)
{
    uint64_t hash = hash_mix(0, (uint64_t)function << 32 | site->line);
    hash = hash_mix(hash, (uint64_t)(site->callee + site->discriminator) << 32 | site->column);
    size_t count = fragment->sites.count;
    if (!fragment->recent)
        fragment->recent = array_create(RECENT_SITES, sizeof(*fragment->recent));
    if (!fragment->recent)
        return false;
    struct recent_site *recent = &fragment->recent[hash % RECENT_SITES];
    if (!same_site(&recent->site, function, site)) {
        if (count >= UINT32_MAX || !vec_push(&fragment->sites, own_site(function, site)))
            return false;
        *recent = (struct recent_site){own_site(function, site), (uint32_t)count};
    }
    *ret = recent->number;
    return true;
}

bool fragment_add_site(struct fragment *fragment, uint32_t function, struct site site,
                       uint32_t *ret)
{
    return add_site(fragment, function, &site, ret);
}

bool fragment_add_call(struct fragment *fragment, uint32_t parent, uint32_t site, uint32_t *ret)
{
    if (fragment->calls.count >= UINT32_MAX ||
        !vec_push(&fragment->calls, (struct call){parent, site}))
        return false;
    *ret = (uint32_t)fragment->calls.count;
    return true;
}

bool fragment_add_piece(struct fragment *fragment, struct piece piece)
{
    piece.first_row = (uint32_t)fragment->rows.count;
    piece.row_count = 0;
    return vec_push(&fragment->pieces, piece);
}

bool fragment_add_row(struct fragment *fragment, uint64_t address, uint32_t call, uint32_t function,
                      struct site site)
{
    struct piece *piece = &fragment->pieces.items[fragment->pieces.count - 1];
    if (piece->row_count && fragment->rows.items[fragment->rows.count - 1].call == call &&
        same_site(&fragment->last_site, function, &site))
        return true;
    fragment->last_site = own_site(function, &site);
    piece->row_count++;
    uint32_t number;
    return fragment->rows.count < UINT32_MAX && add_site(fragment, function, &site, &number) &&
           vec_push(&fragment->rows, (struct row){address, call, number});
}

void fragment_drop_sites(struct fragment *fragment)
{
    free(fragment->sites.items);
    fragment->sites.items = NULL;
    fragment->sites.count = fragment->sites.capacity = 0;
}
