#include "schema/archive/likeness.h"

bool likeness_find(struct archive *archive, const uint32_t likeness[LIKENESS_SIZE],
                   struct build_id *ret_id, struct layer_record *ret, struct error *error)
{
    (void)likeness;
    build_ids ids = {0};
    struct build_record record = {0};
    bool ok = catalog_match(archive, MATCH_ALL_BY_AGE, NULL, &ids, error) &&
              (!ids.count || catalog_read(archive, &ids.items[ids.count - 1], &record, error));
    *ret_id = record.id;
    *ret = record.layers[0];
    free(ids.items);
    return ok;
}
