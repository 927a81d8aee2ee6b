#include "ext/query/process_map.h"

#include <elf.h>

#include "ext/engine/lookup.h"
#include "ext/query/addresses.h"
#include "ext/query/build_names.h"
#include "ext/query/layouts.h"
#include "ext/unwind/rule_lookup.h"
#include "schema/archive/catalog.h"
#include "schema/names/trampolines.h"

enum { PAGE = 4096, TRAMPOLINE_ALIGNMENT = 16 };

struct mapped_build {
    uint64_t generation;       /* the engine's, when it was chosen */
    uint64_t start, end, bias; /* the run-time addresses of the segment that was last met */
    bool has_mode_bit;         /* in its return addresses, as Thumb code has */
    struct build_key key;
    char hex_id[BUILD_ID_HEX_SIZE];
};

static bool parse_map(struct engine *engine, struct bytes text, struct item_key key,
                      struct process_map **ret, struct error *error)
{
    struct process_map *map = malloc(sizeof(*map));
    if (!map)
        return fail_nomem(error);
    *map = (struct process_map){.item = {.references = 1, .kind = ITEM_MAP}};
    if (!memory_map_parse(text, &map->parsed, error) ||
        (!(map->builds = array_create(map->parsed.all.count, sizeof(void *))) &&
         !fail_nomem(error))) {
        item_release(&map->item);
        return false;
    }
    size_t size = sizeof(*map) + text.size +
                  map->parsed.all.capacity * (sizeof(struct listed_mapping) + sizeof(void *));
    return (*ret = cache_add(&engine->cache, &map->item, key, size, true)) || fail_nomem(error);
}

bool process_map_open(struct engine *engine, struct bytes text, struct process_map **ret,
                      struct error *error)
{
    uint64_t digest[2];
    hash128(text, (uint8_t *)digest);
    struct item_key key = {digest[0], digest[1], ITEM_MAP};
    struct process_map *map = cache_find(&engine->cache, key);
    if (!map && !parse_map(engine, text, key, &map, error))
        return false;
    item_hold(&map->item);
    if (!engine->reading && cache_is_over(&engine->cache))
        cache_trim(&engine->cache);
    *ret = map;
    return true;
}

void process_map_release(struct process_map *map)
{
    item_release((struct item *)map);
}

const struct memory_map *process_map_contents(const struct process_map *map)
{
    return &map->parsed;
}

static struct file_mapping range_of(const struct mapping *mapping)
{
    return (struct file_mapping){mapping->start, mapping->end, mapping->offset,
                                 mapping->permissions[2] == 'x'};
}

/* The only build at its path, unless the mapping contradicts that. */
static bool choose_by_path(struct engine *engine, const struct mapping *mapping,
                           struct build_id *ret, struct error *error)
{
    build_ids ids = {0};
    bool ok = builds_with_path(engine, mapping->path, &ids, error);
    if (ok && ids.count == 1) {
        struct build_key key = build_key_of(ids.items);
        struct file_mapping range = range_of(mapping);
        struct mapped_address found;
        ok = address_from_mapping(engine, &key, &range, range.offset, &found, error);
        if (ok && !found.is_contradicted)
            *ret = key.id;
    }
    free(ids.items);
    return ok;
}

static bool choose_build(const struct stack_placer *placer, const struct listed_mapping *listed,
                         struct build_id *ret, struct error *error)
{
    *ret = listed_build_id(listed);
    if (!listed->mapping.path[0])
        return true;
    if (placer->choose)
        return placer->choose(placer->context, listed, ret, error);
    if (ret->size || !placer->engine->trusts_paths || listed->mapping.deleted)
        return true;
    return choose_by_path(placer->engine, &listed->mapping, ret, error);
}

static bool find_mode_bit(void *context, struct archive *archive, struct error *error)
{
    struct mapped_build *build = context;
    struct build_record record;
    size_t padding;
    if (!catalog_find(archive, &build->key.id, &record, &padding, error))
        return false;
    build->has_mode_bit |=
        record.layer_count && (!strncmp(record.arch, "arm", 3) || !strncmp(record.arch, "mips", 4));
    return true;
}

/* NULL on failure. */
static struct mapped_build *build_of(const struct stack_placer *placer,
                                     const struct listed_mapping *listed, struct error *error)
{
    struct engine *engine = placer->engine;
    struct process_map *map = placer->map;
    struct mapped_build **slot = &map->builds[listed - map->parsed.all.items], *build = *slot;
    if (build && build->generation == engine->generation)
        return build;
    if (!build)
        cache_resize(&engine->cache, &map->item, map->item.size + sizeof(*build));
    if (!build && !(build = *slot = malloc(sizeof(*build)))) {
        error_set(error, FAULT_NOMEM, "out of memory");
        return NULL;
    }
    *build = (struct mapped_build){0};
    if (!choose_build(placer, listed, &build->key.id, error))
        return NULL;
    build_key_finish(&build->key);
    build_id_format(&build->key.id, build->hex_id);
    /* Only code of 32 bits has the bit, and finding out costs a search. */
    if (build->key.id.size && listed->mapping.end <= UINT32_MAX &&
        !engine_visit(engine, &build->key.id, find_mode_bit, build, error))
        return NULL;
    build->generation = engine->generation;
    return build;
}

struct segment_query {
    const struct listed_mapping *first,
        *listed; /* of the map, and the one that holds the address */
    uint64_t address;
    struct mapped_address found;
    struct mapped_build *mapped;
};

/* A debug file has no offsets, but the mapping of the file's first page tells the bias. */
static struct mapped_address by_first_page(const struct segment_query *query,
                                           const struct directory *directory)
{
    const struct mapping *own = &query->listed->mapping;
    const struct listed_mapping *head = query->listed;
    while (head > query->first && head->mapping.offset && !strcmp(head[-1].mapping.path, own->path))
        head--;
    if (head->mapping.offset)
        return (struct mapped_address){0};
    uint64_t bias = head->mapping.start - directory->segments->address / PAGE * PAGE;
    for (size_t i = 0; i < directory->segment_count; i++) {
        const struct segment *segment = &directory->segments[i];
        if (segment->flags & PF_X && own->start - bias == segment->address / PAGE * PAGE)
            return (struct mapped_address){true, .address = query->address - bias};
    }
    return (struct mapped_address){0};
}

static bool read_segment(struct engine *engine, struct build *build, void *context,
                         struct error *error)
{
    (void)engine, (void)error;
    struct segment_query *query = context;
    bool true_offsets;
    const struct directory *directory = build_layout(build, &true_offsets);
    if (!directory || !directory->segment_count)
        return true;
    if (!query->found.known && !true_offsets)
        query->found = by_first_page(query, directory);
    uint64_t bias = query->address - query->found.address;
    for (size_t i = 0; query->found.known && i < directory->segment_count; i++) {
        const struct segment *segment = &directory->segments[i];
        if (query->found.address - segment->address < segment->memory_size) {
            query->mapped->start = segment->address + bias;
            query->mapped->end = segment->address + segment->memory_size + bias;
            query->mapped->bias = bias;
        }
    }
    return true;
}

static bool find_address(const struct stack_placer *placer, struct mapped_build *build,
                         struct placed_address *placed, struct error *error)
{
    uint64_t address = placed->address;
    if (address >= build->start && address < build->end) {
        placed->has_address = true;
        placed->address -= build->bias;
        return true;
    }
    struct file_mapping range = range_of(&placed->listed->mapping);
    struct segment_query query = {placer->map->parsed.all.items, placed->listed, address,
                                  .mapped = build};
    if (!address_from_mapping(placer->engine, &build->key, &range,
                              address - range.start + range.offset, &query.found, error) ||
        !engine_read(placer->engine, &build->key, read_segment, &query, error))
        return false;
    placed->has_address = query.found.known;
    placed->address = query.found.known ? query.found.address : address;
    return true;
}

static bool place(const struct stack_placer *placer, uint64_t address, bool is_return,
                  struct placed_address *ret, struct error *error)
{
    uint64_t moved = address - (is_return && address);
    *ret = (struct placed_address){memory_map_at(&placer->map->parsed, moved), .address = moved};
    if (!ret->listed)
        return true;
    struct mapped_build *build = build_of(placer, ret->listed, error);
    if (!build || !build->key.id.size)
        return build;
    ret->key = &build->key;
    ret->hex_id = build->hex_id;
    ret->address -= is_return && build->has_mode_bit && address % 2;
    return find_address(placer, build, ret, error);
}

/* The vDSO's has a name, and the C library's a rule. */
static bool is_trampoline(struct engine *engine, const struct placed_address *placed, bool *ret,
                          struct error *error)
{
    struct found_rule found = {0};
    struct answer answer = {0};
    bool ok = rule_find(engine, placed->key, placed->address, &found, error) &&
              (found.rule || lookup(engine, placed->key, placed->address, &answer, error));
    const struct text *name = answer_name(&answer);
    *ret = found.rule ? found.rule->flags & RULE_SIGNAL_FRAME
                      : name && is_trampoline_name(text_bytes(name));
    found_rule_clear(&found);
    answer_clear(&answer);
    return ok;
}

bool stack_place_next(struct stack_placer *placer, uint64_t address, struct placed_address *ret,
                      struct error *error)
{
    bool is_return = placer->is_return;
    placer->is_return = true;
    if (!place(placer, address, is_return, ret, error))
        return false;
    if (!ret->has_address ||
        (address % TRAMPOLINE_ALIGNMENT && ret->listed->mapping.path[0] != '['))
        return true;
    /* A signal handler returns to the very start of a trampoline, and that to where the signal
     * came. */
    struct placed_address exact = *ret;
    exact.address += is_return;
    bool is_signal;
    if (!is_trampoline(placer->engine, &exact, &is_signal, error))
        return false;
    placer->is_return = !is_signal;
    *ret = is_signal ? exact : *ret;
    return true;
}
