#include "ingest/combine/symbol_match.h"

#include "ingest/elf/symbols.h"
#include "schema/base/hash.h"
#include "schema/base/sort.h"

typedef VEC(uint64_t) name_hashes;

static inline bool key_before(const struct symbol_key *a, const struct symbol_key *b)
{
    return a->address != b->address ? a->address < b->address : a->hash < b->hash;
}

DEFINE_SORT(sort_keys, struct symbol_key, key_before)

static uint64_t hash_name(const char *name)
{
    return hash64(name, strcspn(name, "@"), 0);
}

/* The names of stubs are our own. */
static bool add_key(symbol_keys *keys, struct stored_symbol symbol, uint64_t name_hash)
{
    if (symbol.kind == SYMBOL_STUB)
        return true;
    return vec_push(keys, (struct symbol_key){symbol.address, hash_mix(name_hash, symbol.size),
                                              symbol.binding == BINDING_LOCAL,
                                              symbol.kind == SYMBOL_FUNCTION && symbol.size});
}

/* One for each entry, so that only one function block is decoded at a time. */
static bool hash_names(struct layer_reader *layer, name_hashes *ret, struct error *error)
{
    for (uint32_t i = 0; i < directory_count(layer->directory, BLOCK_FUNCTIONS); i++) {
        const struct function_block *block = layer_reader_block(layer, BLOCK_FUNCTIONS, i, error);
        if (!block)
            return false;
        size_t slots = (size_t)1 << directory_slot_bits(layer->directory);
        for (size_t k = 0; k < slots; k++)
            if (!vec_push(ret, 0))
                return fail_nomem(error);
        for (size_t k = 0; k < block->count; k++)
            ret->items[block->functions[k].number] = hash_name(block->functions[k].name);
        layer_reader_release(layer, BLOCK_FUNCTIONS, i);
    }
    return true;
}

static bool add_stored_symbols(struct layer_reader *layer, const name_hashes *names,
                               symbol_keys *ret, struct error *error)
{
    for (uint32_t i = 0; i < directory_count(layer->directory, BLOCK_SYMBOLS); i++) {
        const struct symbol_block *block = layer_reader_block(layer, BLOCK_SYMBOLS, i, error);
        if (!block)
            return false;
        for (size_t k = 0; k < block->count; k++) {
            if (block->symbols[k].name >= names->count)
                return layer_reader_damaged(layer, error);
            if (!add_key(ret, block->symbols[k], names->items[block->symbols[k].name]))
                return fail_nomem(error);
        }
        layer_reader_release(layer, BLOCK_SYMBOLS, i);
    }
    return true;
}

bool symbol_keys_of_layer(struct layer_reader *layer, symbol_keys *ret, struct error *error)
{
    name_hashes names = {0};
    bool ok = hash_names(layer, &names, error) && add_stored_symbols(layer, &names, ret, error);
    free(names.items);
    sort_keys(ret->items, ret->count);
    return ok;
}

bool symbol_keys_of_binary(const struct binary *binary, symbol_keys *ret, struct error *error)
{
    struct job silent = {&(struct ingest_options){0}, binary->debug->path, .threads = 1};
    struct symbol_table table = {0};
    bool ok = symbols_read(&table, &silent, binary->image, binary->debug, error);
    for (size_t i = 0; ok && i < table.list.count; i++) {
        const struct symbol *symbol = &table.list.items[i];
        struct stored_symbol stored = {symbol->address, symbol->size, 0, symbol->kind,
                                       symbol->binding};
        if (!add_key(ret, stored, hash_name(symbol->name)))
            ok = fail_nomem(error);
    }
    symbols_clear(&table);
    sort_keys(ret->items, ret->count);
    return ok;
}

/* The keys of one address. */
struct group {
    const struct symbol_key *keys;
    size_t count;
    bool has_function, has_global;
};

static struct group group_at(const symbol_keys *list, size_t first)
{
    struct group group = {.keys = list->items + first};
    while (first + group.count < list->count &&
           group.keys[group.count].address == group.keys->address) {
        group.has_function |= group.keys[group.count].is_function;
        group.has_global |= !group.keys[group.count].is_local;
        group.count++;
    }
    return group;
}

static bool groups_conflict(struct group a, struct group b, struct symbol_rules rules)
{
    if (rules.only_functions && !(a.has_function && b.has_function))
        return false;
    /* One copy may have kept only the exported name, and the other only its local alias. */
    if (!rules.are_equally_full && a.has_global != b.has_global)
        return false;
    for (size_t i = 0, k = 0; i < a.count && k < b.count;) {
        if (a.keys[i].hash == b.keys[k].hash)
            return false;
        if (a.keys[i].hash < b.keys[k].hash)
            i++;
        else
            k++;
    }
    return true;
}

bool symbol_keys_conflict(const symbol_keys *a, const symbol_keys *b, struct symbol_rules rules,
                          uint64_t *ret_address)
{
    for (size_t i = 0, k = 0; i < a->count && k < b->count;) {
        int order = COMPARE(a->items[i].address, b->items[k].address);
        if (order) {
            i += order < 0;
            k += order > 0;
            continue;
        }
        struct group left = group_at(a, i), right = group_at(b, k);
        if (groups_conflict(left, right, rules)) {
            *ret_address = left.keys->address;
            return true;
        }
        i += left.count;
        k += right.count;
    }
    return false;
}
