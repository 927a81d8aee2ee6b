#include "tools/report/profile.h"

bool profile_drop_idle_stacks(struct profile *profile)
{
    struct profile_stack *stacks = profile->stacks.items;
    uint32_t *numbers = array_create(profile->stacks.count, sizeof(*numbers)),
             kept = 0; /* from 1 */
    if (!numbers)
        return false;
    for (size_t i = profile->stacks.count; i--;) {
        numbers[i] |= stacks[i].hits || stacks[i].weight;
        if (numbers[i] && stacks[i].caller != NO_CALLER)
            numbers[stacks[i].caller] = 1;
    }
    for (size_t i = 0; i < profile->stacks.count; i++) {
        if (!numbers[i])
            continue;
        if (stacks[i].caller != NO_CALLER)
            stacks[i].caller = numbers[stacks[i].caller] - 1;
        stacks[kept] = stacks[i];
        numbers[i] = ++kept;
    }
    profile->stacks.count = kept;
    free(numbers);
    return true;
}

void profile_clear(struct profile *profile)
{
    free(profile->modules.items);
    free(profile->functions.items);
    free(profile->frames.items);
    free(profile->locations.items);
    free(profile->stacks.items);
    free(profile->labels.items);
    free(profile->label_ends.items);
    text_pool_clear(&profile->texts);
    *profile = (struct profile){0};
}
