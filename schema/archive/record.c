#include "schema/archive/record.h"

#include "schema/base/hash.h"
#include "schema/base/vec.h"

static uint64_t add_number(uint64_t checksum, int64_t number)
{
    uint8_t bytes[8];
    for (size_t i = 0; i < sizeof(bytes); i++)
        bytes[i] = (uint8_t)((uint64_t)number >> 8 * i);
    return hash64(bytes, sizeof(bytes), checksum);
}

uint64_t record_checksum(const struct build_record *record)
{
    uint64_t checksum = hash64(record->id.data, record->id.size, 0);
    checksum = hash64(record->go_id.data, record->go_id.size, checksum);
    checksum = hash64(record->arch, strlen(record->arch), checksum);
    for (size_t i = 0; i < record->layer_count; i++) {
        const struct layer_record *layer = &record->layers[i];
        const int64_t fields[] = {layer->contents, layer->symbols,     layer->missing,
                                  layer->ingester, layer->first_block, layer->blocks,
                                  layer->bytes,    layer->digest};
        for (size_t k = 0; k < COUNT_OF(fields); k++)
            checksum = add_number(checksum, fields[k]);
    }
    return checksum;
}

struct layer_record record_total(const struct build_record *record)
{
    struct layer_record total = {0};
    for (size_t i = 0; i < record->layer_count; i++) {
        const struct layer_record *layer = &record->layers[i];
        if (layer->contents & CONTENTS_DWARF)
            total.missing = total.contents & CONTENTS_DWARF ? MIN(total.missing, layer->missing)
                                                            : layer->missing;
        total.contents |= layer->contents;
        total.symbols = MAX(total.symbols, layer->symbols);
        total.ingester = i ? MIN(total.ingester, layer->ingester) : layer->ingester;
        total.blocks += layer->blocks;
        total.bytes += layer->bytes;
    }
    return total;
}

int layer_compare(const struct layer_record *a, const struct layer_record *b)
{
    if (a->contents & b->contents & CONTENTS_DWARF && a->missing != b->missing)
        return COMPARE(b->missing, a->missing);
    if ((a->contents ^ b->contents) & CONTENTS_RANKED)
        return COMPARE(a->contents & CONTENTS_RANKED, b->contents & CONTENTS_RANKED);
    if (a->symbols != b->symbols)
        return COMPARE(a->symbols, b->symbols);
    return COMPARE((uint64_t)a->contents, (uint64_t)b->contents);
}

bool layer_covers(const struct layer_record *a, const struct layer_record *b)
{
    return !(b->contents & ~a->contents) && a->symbols >= b->symbols &&
           (!(b->contents & CONTENTS_DWARF) || a->missing <= b->missing);
}

bool record_wants(const struct build_record *record, const struct layer_record *layer, bool force)
{
    for (size_t i = 0; i < record->layer_count; i++) {
        const struct layer_record *stored = &record->layers[i];
        if ((force || stored->ingester < layer->ingester) && layer_covers(layer, stored))
            return true;
    }
    struct layer_record total = record_total(record);
    return !record->layer_count || !layer_covers(&total, layer);
}
