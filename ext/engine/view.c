#include "ext/engine/view.h"

#include "schema/archive/catalog.h"
#include "schema/blocks/packed_code.h"

void *view_damaged(struct view view, struct error *error)
{
    char hex[BUILD_ID_HEX_SIZE];
    hex_format((struct bytes){view.build->id, view.build->id_size}, hex);
    struct archive *archive = engine_archive(view.engine, view.build, error);
    if (archive)
        error_set(error, FAULT_CORRUPT, "%s: build %s is damaged: its blocks do not fit together",
                  archive_name(archive), hex);
    return NULL;
}

static int64_t row_of(struct view view, uint32_t index)
{
    return view.layer->record.first_block + directory_row(view.layer->directory, index);
}

static void *block_failed(struct view view, uint32_t index, enum fault fault, struct error *error)
{
    struct archive *archive = engine_archive(view.engine, view.build, error);
    if (archive)
        catalog_block_error(archive, (struct bytes){view.build->id, view.build->id_size},
                            row_of(view, index), fault, error);
    return NULL;
}

/* Takes over `decoded`. */
static struct block *add_block(struct view view, struct item_key key, void *decoded, size_t size,
                               bool is_admitted, struct error *error)
{
    struct block *block = malloc(sizeof(*block));
    if (block) {
        *block = (struct block){.decoded = decoded};
        block =
            cache_add(&view.engine->cache, &block->item, key, sizeof(*block) + size, is_admitted);
    } else {
        free(decoded);
    }
    if (!block)
        (void)fail_nomem(error);
    return block;
}

/* Builds that follow one another have one codebook, and it is large. So it goes by its contents. */
static struct block *load_codebook(struct view view, struct error *error)
{
    const struct directory *directory = view.layer->directory;
    uint32_t index = directory->first[BLOCK_CODEBOOK];
    struct archive *archive = engine_archive(view.engine, view.build, error);
    struct bytes stored;
    if (!archive || !catalog_block(archive, row_of(view, index), &stored, error))
        return NULL;
    if (block_checksum(stored) != directory->blocks[index].checksum)
        return block_failed(view, index, FAULT_CORRUPT, error);
    uint64_t digest[2];
    hash128(stored, (uint8_t *)digest);
    struct item_key key = view.layer->codebook =
        (struct item_key){digest[0], digest[1], ITEM_BLOCK};
    struct block *block = cache_find(&view.engine->cache, key);
    if (block)
        return block;
    void *decoded;
    size_t size;
    enum fault fault =
        block_decode(&view.engine->decoder, directory, NULL, index, stored, &decoded, &size);
    if (fault)
        return block_failed(view, index, fault, error);
    return add_block(view, key, decoded, size, true, error);
}

static const struct codebook *codebook_of(struct view view, struct error *error)
{
    struct block *block =
        cache_find(&view.engine->cache, view.layer->codebook) ?: load_codebook(view, error);
    return block ? block->decoded : NULL;
}

/* Read the directory's blocks[index], and with it the codebook if it needs that. */
static bool read_block(struct view view, uint32_t index, const struct codebook **ret_book,
                       struct bytes *ret, struct error *error)
{
    *ret_book = NULL;
    if (block_is_packed(view.layer->directory, index) && !(*ret_book = codebook_of(view, error)))
        return false;
    struct archive *archive = engine_archive(view.engine, view.build, error);
    return archive && catalog_block(archive, row_of(view, index), ret, error);
}

static struct block *load_block(struct view view, struct item_key key, struct error *error)
{
    const struct directory *directory = view.layer->directory;
    uint32_t index = (uint32_t)key.number;
    const struct codebook *book;
    struct bytes stored;
    if (!read_block(view, index, &book, &stored, error))
        return NULL;
    void *decoded;
    size_t size;
    enum fault fault =
        block_decode(&view.engine->decoder, directory, book, index, stored, &decoded, &size);
    if (fault)
        return block_failed(view, index, fault, error);
    return add_block(view, key, decoded, size, true, error);
}

static struct block *load_packed(struct view view, struct item_key key, struct error *error)
{
    const struct directory *directory = view.layer->directory;
    uint32_t index = (uint32_t)key.number;
    const struct codebook *book;
    struct bytes stored;
    if (!read_block(view, index, &book, &stored, error))
        return NULL;
    struct packed_block *packed;
    size_t size;
    bool has_entries = directory_kind(directory, index) != BLOCK_CODE;
    enum fault fault = block_check(directory, index, stored, NULL)
                           ?: packed_block_open(book, stored, has_entries, &packed, &size);
    if (fault)
        return block_failed(view, index, fault, error);
    return add_block(view, key, packed, size, cache_admits(&view.engine->cache, key), error);
}

/* As an ITEM_BLOCK or an ITEM_PACKED. */
static inline struct block *block_as(enum item_kind form, struct view view, enum block_kind kind,
                                     uint32_t number, struct error *error)
{
    const struct directory *directory = view.layer->directory;
    if (number >= directory_count(directory, kind))
        return view_damaged(view, error);
    struct item_key key = view_key(view, form, directory->first[kind] + number);
    return cache_find(&view.engine->cache, key)
               ?: (form == ITEM_PACKED ? load_packed : load_block)(view, key, error);
}

struct block *view_block(struct view view, enum block_kind kind, uint32_t number,
                         struct error *error)
{
    return block_as(ITEM_BLOCK, view, kind, number, error);
}

const struct code_block *view_code_at(struct view view, uint32_t number, uint64_t offset,
                                      uint64_t *ret_start, struct error *error)
{
    *ret_start = 0;
    if (!directory_is_packed(view.layer->directory)) {
        struct block *block = view_block(view, BLOCK_CODE, number, error);
        return block ? block->decoded : NULL;
    }
    const struct block *whole = block_as(ITEM_PACKED, view, BLOCK_CODE, number, error);
    if (!whole)
        return NULL;
    const struct packed_block *packed = whole->decoded;
    uint32_t piece = packed_block_piece(packed, offset);
    *ret_start = packed->pieces[piece].first;
    struct item_key key = view_key(view, ITEM_PIECE, (uint64_t)number << 32 | piece);
    struct block *block = cache_find(&view.engine->cache, key);
    if (block)
        return block->decoded;
    const struct codebook *book = codebook_of(view, error);
    if (!book)
        return NULL;
    void *decoded;
    size_t size;
    bool is_admitted = cache_admits(&view.engine->cache, key);
    uint64_t last = is_admitted ? UINT64_MAX : offset - *ret_start;
    enum fault fault = packed_code_decode_piece(packed, book, piece, last,
                                                &view.engine->decoder.code, &decoded, &size);
    if (fault)
        return block_failed(view, number, fault, error);
    return add_block(view, key, decoded, size, is_admitted, error) ? decoded : NULL;
}

/* Its sites begin with those of the group, if it has that. Valid until the next entry is read. */
static bool read_entry(struct view view, enum block_kind kind, uint32_t number, uint32_t group,
                       struct function *ret, struct error *error)
{
    const struct directory *directory = view.layer->directory;
    uint32_t block_number = number >> directory_slot_bits(directory);
    if (!directory_is_packed(directory)) {
        struct block *block = view_block(view, kind, block_number, error);
        if (!block)
            return false;
        const struct function *found = function_block_find(block->decoded, number);
        if (!found)
            return view_damaged(view, error);
        *ret = *found;
        ret->sites += MIN(group * SITE_GROUP, found->site_count);
        return true;
    }
    struct block *block = block_as(ITEM_PACKED, view, kind, block_number, error);
    const struct codebook *book = block ? codebook_of(view, error) : NULL;
    if (!book)
        return false;
    block->entries_read++;
    struct entry_source source = {block->decoded, book, block_number, kind == BLOCK_FUNCTIONS};
    enum fault fault =
        packed_entry_read(source, number % PACKED_SLOTS, group, &view.engine->decoder.entries, ret);
    if (fault)
        block_failed(view, directory->first[kind] + block_number, fault, error);
    return !fault;
}

static struct entry *add_entry(struct view view, const struct function *function, bool is_sure,
                               struct error *error)
{
    struct cache *cache = &view.engine->cache;
    struct item_key key = view_key(view, ITEM_ENTRY, function->number);
    struct entry *entry = entry_create(function);
    if (entry)
        entry = entry_of(cache_add(cache, &entry->name.item, key, entry->name.item.size,
                                   is_sure || cache_admits(cache, key)));
    if (!entry)
        (void)fail_nomem(error);
    return entry;
}

struct text *view_name(struct view view, const struct function *function, struct error *error)
{
    struct item_key key = view_key(view, ITEM_ENTRY, function->number);
    struct entry *entry =
        entry_of(cache_find(&view.engine->cache, key)) ?: add_entry(view, function, true, error);
    return entry ? &entry->name : NULL;
}

/* An entry is decoded from its piece's start. Once that has been paid for in a block as often as
 * it has pieces, it is cheaper to keep a whole piece, while there is room. Only then is *ret set.
 */
static bool add_with_neighbours(struct view view, uint32_t number, struct entry **ret,
                                struct error *error)
{
    const struct directory *directory = view.layer->directory;
    if (view.engine->cache.refused || !directory_is_packed(directory))
        return true;
    uint32_t block_number = number >> PACKED_SLOT_BITS;
    const struct block *block = block_as(ITEM_PACKED, view, BLOCK_FUNCTIONS, block_number, error);
    if (!block)
        return false;
    struct entry_source source = {block->decoded, .number = block_number, .has_sites = true};
    if (block->entries_read < source.block->piece_count)
        return true;
    if (!(source.book = codebook_of(view, error)))
        return false;
    struct entry_reader *reader = &view.engine->decoder.entries;
    enum fault fault = packed_neighbours_read(source, number % PACKED_SLOTS, reader);
    if (fault)
        return block_failed(view, directory->first[BLOCK_FUNCTIONS] + block_number, fault, error);
    for (size_t i = 0; i < reader->entries.count; i++) {
        struct function function = entry_reader_at(reader, i);
        struct text *name = view_name(view, &function, error);
        if (!name)
            return false;
        if (function.number == number)
            *ret = entry_of(&name->item);
    }
    return true;
}

struct entry *view_load_entry(struct view view, uint32_t number, struct error *error)
{
    struct function function;
    if (!read_entry(view, BLOCK_FUNCTIONS, number, 0, &function, error))
        return NULL;
    return add_entry(view, &function, false, error);
}

static struct site_group *add_group(struct view view, struct item_key key, const struct site *sites,
                                    size_t count, struct error *error)
{
    struct cache *cache = &view.engine->cache;
    struct site_group *group = malloc(sizeof(*group));
    if (group) {
        memcpy(group->sites, sites, count * sizeof(*sites));
        group = cache_add(cache, &group->item, key, sizeof(*group), cache_admits(cache, key));
    }
    if (!group)
        (void)fail_nomem(error);
    return group;
}

/* *entry is the cached one, or NULL. One decoding gives both it and the site's group. */
const struct site *view_load_site(struct view view, uint32_t number, uint32_t site,
                                  struct entry **entry, struct error *error)
{
    uint32_t first = site - site % SITE_GROUP;
    struct item_key key = view_key(view, ITEM_SITES, (uint64_t)first << 32 | number);
    struct site_group *group = NULL;
    if (!*entry && !add_with_neighbours(view, number, entry, error))
        return NULL;
    if (*entry && !is_long((*entry)->site_count) && site < (*entry)->site_count)
        return &entry_sites(*entry)[site];
    if (*entry && site < (*entry)->site_count && (group = cache_find(&view.engine->cache, key)))
        return &group->sites[site - first];
    struct function function;
    if (!read_entry(view, BLOCK_FUNCTIONS, number, site / SITE_GROUP, &function, error))
        return NULL;
    if (site >= function.site_count || (*entry && (*entry)->site_count != function.site_count))
        return view_damaged(view, error);
    if (!*entry && !(*entry = add_entry(view, &function, false, error)))
        return NULL;
    if (!is_long(function.site_count))
        return &entry_sites(*entry)[site];
    group = cache_find(&view.engine->cache, key)
                ?: add_group(view, key, function.sites,
                             MIN(function.site_count - first, SITE_GROUP), error);
    return group ? &group->sites[site - first] : NULL;
}

struct text *view_load_file(struct view view, uint32_t file, struct error *error)
{
    struct function path;
    if (!read_entry(view, BLOCK_FILES, file - 1, 0, &path, error))
        return NULL;
    struct text *text = text_create(function_name(&path));
    if (text)
        text = cache_add(&view.engine->cache, &text->item, view_key(view, ITEM_TEXT, file),
                         text->item.size, true);
    if (!text)
        (void)fail_nomem(error);
    return text;
}
