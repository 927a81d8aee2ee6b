#include "tools/report/profile_modules.h"

#include <string.h>

/* "libz" and "libz.so" also stand for libz.so.1, and "kernel" for the kernel. */
static bool is_called(const struct profile_module *module, const char *wanted)
{
    size_t size = strlen(wanted);
    if (!strcmp(module->path, wanted) || (module->build_id && !strcmp(module->build_id, wanted)))
        return true;
    const char *name = module->name + (module->name[0] == '[' && wanted[0] != '[');
    return size && !strncmp(name, wanted, size) && strchr(".]", name[size]);
}

static bool fail_absent(const struct profile *profile, const char *wanted, struct error *error)
{
    struct buffer list = {0};
    for (size_t i = 1; i < profile->modules.count && list.size < sizeof(error->message); i++) {
        put_text(&list, i > 1 ? ", " : "");
        put_text(&list, profile->modules.items[i].name);
    }
    put_u8(&list, 0);
    error_set(error, FAULT_NOT_FOUND, "it has no module '%s'; it has: %s", wanted,
              list.failed ? "" : (char *)list.data);
    free(list.data);
    return false;
}

static bool mark_modules(const struct loader *loader, bool *ret, struct error *error)
{
    const strings *wanted = &loader->filter.slicing.modules;
    for (size_t i = 0; i < wanted->count; i++) {
        bool is_there = false;
        for (size_t k = 1; k < loader->profile->modules.count; k++)
            if (is_called(&loader->profile->modules.items[k], wanted->items[i]))
                is_there = ret[k] = true;
        if (!is_there)
            return fail_absent(loader->profile, wanted->items[i], error);
    }
    return true;
}

bool keep_modules(struct loader *loader, struct error *error)
{
    struct profile *profile = loader->profile;
    bool *is_wanted = array_create(profile->modules.count, sizeof(*is_wanted));
    bool ok = is_wanted ? mark_modules(loader, is_wanted, error) : fail_nomem(error);
    for (size_t i = 0; ok && i < profile->stacks.count; i++) {
        struct profile_stack *stack = &profile->stacks.items[i];
        if (is_wanted[profile->locations.items[stack->location].module])
            continue;
        profile->hits -= stack->hits;
        profile->weight -= stack->weight;
        stack->hits = stack->weight = 0;
    }
    free(is_wanted);
    return ok && (profile_drop_idle_stacks(profile) || fail_nomem(error));
}

static bool replace_frames(struct loader *loader)
{
    struct profile *profile = loader->profile;
    uint32_t first = (uint32_t)profile->frames.count, frame;
    for (uint32_t i = 0; i < profile->modules.count; i++)
        if (!loader_add_lone_frame(
                loader,
                (struct profile_function){i ? profile->modules.items[i].name : NULL, .module = i},
                &frame))
            return false;
    for (size_t i = 0; i < profile->locations.count; i++) {
        struct profile_location *location = &profile->locations.items[i];
        if (!function_of_frame(profile, location->frame)->slice)
            location->frame = first + location->module;
    }
    return true;
}

static uint32_t frame_of_stack(const struct profile *profile, uint32_t stack)
{
    return profile->locations.items[profile->stacks.items[stack].location].frame;
}

bool fold_into_modules(struct loader *loader)
{
    struct profile *profile = loader->profile;
    if (!replace_frames(loader))
        return false;
    struct profile_stack *stacks = profile->stacks.items;
    for (uint32_t i = 0; i < profile->stacks.count; i++) {
        uint32_t caller = stacks[i].caller,
                 outer = caller == NO_CALLER ? NO_CALLER : stacks[caller].caller;
        if (outer != NO_CALLER && frame_of_stack(profile, outer) == frame_of_stack(profile, caller))
            caller = stacks[i].caller = outer;
        if (caller == NO_CALLER || frame_of_stack(profile, caller) != frame_of_stack(profile, i))
            continue;
        stacks[caller].hits += stacks[i].hits;
        stacks[caller].weight += stacks[i].weight;
        stacks[i].hits = stacks[i].weight = 0;
    }
    return profile_drop_idle_stacks(profile);
}
