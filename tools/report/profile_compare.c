#include "tools/report/profile_compare.h"

#include "schema/base/words.h"

/* What a module is to the other profile. */
struct counterpart {
    uint32_t family; /* a number for its name, or 0 if the other has no module of that name */
    bool has_same_build;
};

struct comparison {
    struct profile *profile;
    struct intern keys;
    VEC(uint32_t) functions; /* the profile's, by the numbers of the keys */
};

/* A library's version is no part of it. */
static struct bytes family_name(const struct profile_module *module)
{
    struct bytes rest = bytes_of_string(module->name), name = rest;
    take_through(&rest, ".so", &name);
    return name;
}

/* The families of both sides are numbered by the profile's first module of each. NULL when memory
 * runs out. */
static struct counterpart *find_counterparts(const struct profile *side,
                                             const struct profile *other,
                                             const struct profile *profile)
{
    struct counterpart *found = array_create(side->modules.count, sizeof(*found));
    for (size_t i = 1; found && i < side->modules.count; i++) {
        const struct profile_module *module = &side->modules.items[i];
        bool has_namesake = false;
        for (size_t k = 1; k < other->modules.count; k++) {
            const struct profile_module *candidate = &other->modules.items[k];
            has_namesake |= bytes_equal(family_name(module), family_name(candidate));
            found[i].has_same_build |= module->build_id && candidate->build_id &&
                                       !strcmp(module->build_id, candidate->build_id);
        }
        for (uint32_t k = 1; has_namesake && !found[i].family && k < profile->modules.count; k++)
            if (bytes_equal(family_name(module), family_name(&profile->modules.items[k])))
                found[i].family = k;
    }
    return found;
}

/* The addresses of unnamed functions mean nothing in another build. */
static bool unify_function(struct comparison *work, const struct profile *side,
                           const struct counterpart *modules, uint32_t first_module, uint32_t index,
                           uint32_t *ret)
{
    const struct counterpart *module = &modules[side->functions.items[index].module];
    if (side->functions.items[index].has_bounds && !module->has_same_build)
        index = side->functions.items[index].whole;
    struct profile_function function = side->functions.items[index];
    const uint64_t key[] = {module->family, function.slice, !function.module};
    bool is_new, is_lump = function.is_unknown && !function.has_bounds;
    uint32_t number =
        intern_words(&work->keys, key, COUNT_OF(key), is_lump ? NULL : function.name, &is_new);
    if (number && is_new && side != work->profile) {
        index = (uint32_t)work->profile->functions.count;
        function.module += function.module ? first_module : 0;
        if (!vec_push(&work->profile->functions, function))
            return false;
    }
    if (!number || (is_new && !vec_push(&work->functions, index)))
        return false;
    *ret = work->functions.items[number - 1];
    return true;
}

/* Point the profile's frames from `first` on, which are those of `side`, at the joint functions. */
static bool unify_frames(struct comparison *work, const struct profile *side,
                         const struct counterpart *modules, uint32_t first_module, size_t first)
{
    size_t count = side->functions.count;
    uint32_t *joint = array_create(count, sizeof(*joint));
    bool ok = joint;
    for (uint32_t i = 0; ok && i < count; i++)
        ok = unify_function(work, side, modules, first_module, i, &joint[i]);
    for (size_t i = first; ok && i < work->profile->frames.count; i++)
        work->profile->frames.items[i].function = joint[work->profile->frames.items[i].function];
    free(joint);
    return ok;
}

/* Its modules are for their names alone: what the base lacks is told from its own profile. */
static bool append_base(struct profile *profile, const struct profile *base)
{
    uint32_t frames = (uint32_t)profile->frames.count,
             locations = (uint32_t)profile->locations.count,
             stacks = (uint32_t)profile->stacks.count;
    bool ok = true;
    for (size_t i = 0; ok && i < base->modules.count; i++) {
        struct profile_module module = base->modules.items[i];
        module.has_unknown_code = false;
        module.unknown_hits = 0;
        ok = vec_push(&profile->modules, module);
    }
    for (size_t i = 0; ok && i < base->frames.count; i++) {
        struct profile_frame frame = base->frames.items[i];
        frame.outer += frame_is_inlined(&frame) ? frames : 0;
        ok = vec_push(&profile->frames, frame);
    }
    for (size_t i = 0; ok && i < base->locations.count; i++)
        ok = vec_push(&profile->locations,
                      (struct profile_location){.frame = base->locations.items[i].frame + frames});
    for (size_t i = 0; ok && i < base->stacks.count; i++) {
        struct profile_stack stack = base->stacks.items[i];
        stack.caller += stack.caller == NO_CALLER ? 0 : stacks;
        stack.location += locations;
        stack.is_base = true;
        ok = vec_push(&profile->stacks, stack);
    }
    return ok;
}

bool profile_compare(struct profile *profile, const struct profile *base, bool by_weight)
{
    struct comparison work = {.profile = profile};
    struct counterpart *own = find_counterparts(profile, base, profile),
                       *theirs = find_counterparts(base, profile, profile);
    uint32_t first_module = (uint32_t)profile->modules.count;
    size_t first_frame = profile->frames.count;
    profile->has_base = true;
    profile->compares_weights = by_weight;
    profile->base_cost = compared_cost(profile, base->hits, base->weight);
    bool ok = own && theirs && unify_frames(&work, profile, own, 0, 0) &&
              append_base(profile, base) &&
              unify_frames(&work, base, theirs, first_module, first_frame);
    free(own);
    free(theirs);
    intern_clear(&work.keys);
    free(work.functions.items);
    return ok;
}
