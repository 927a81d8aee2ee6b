#include "ext/query/rule_sweep.h"

#include "ext/unwind/rule_lookup.h"

bool rules_visit(struct engine *engine, const struct build_key *key, rule_visitor *visitor,
                 void *context, struct error *error)
{
    struct found_rule both[2] = {0}, *found = both, *before = both + 1;
    bool ok = rule_find(engine, key, 0, found, error);
    for (uint64_t first = 0; ok; ok = rule_find(engine, key, first, found, error)) {
        struct swept_rule row = {found->rule,
                                 first == found->function_start ? NULL : before->rule,
                                 {first, found->addresses.last},
                                 found->machine};
        if (!(ok = !row.rule || visitor(context, &row, error)) || row.addresses.last == UINT64_MAX)
            break;
        first = MAX(first, row.addresses.last) + 1;
        before = found;
        found = both + (found == both);
    }
    found_rule_clear(&both[0]);
    found_rule_clear(&both[1]);
    return ok;
}
