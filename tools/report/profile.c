#include "tools/report/profile.h"

void profile_clear(struct profile *profile)
{
    free(profile->modules.items);
    free(profile->functions.items);
    free(profile->frames.items);
    free(profile->locations.items);
    free(profile->stacks.items);
    text_pool_clear(&profile->texts);
    *profile = (struct profile){0};
}
