#include "tools/report/profile_compare.h"

#include "schema/base/words.h"
#include "tools/report/function_match.h"

/* One of the two profiles. Its arrays are by module, and then by function. */
struct side {
    const struct profile *profile;
    uint32_t *families; /* a number for its name, or 0 if the other has no module of that name */
    bool *has_same_build;
    uint32_t *numbers;
    uint32_t first_module; /* where its modules are among the joint ones */
};

struct comparison {
    struct profile *profile;
    struct side sides[2];
    uint32_t *functions; /* by their numbers: the profile's, plus 1 */
};

/* A library's version is no part of it. */
static struct bytes family_name(const struct profile_module *module)
{
    struct bytes rest = bytes_of_string(module->name), name = rest;
    take_through(&rest, ".so", &name);
    return name;
}

/* The families of both sides are numbered by the profile's first module of each. False when memory
 * runs out. */
static bool describe_side(struct side *side, const struct profile *other,
                          const struct profile *profile)
{
    size_t count = side->profile->modules.count;
    side->families = array_create(count, sizeof(*side->families));
    side->has_same_build = array_create(count, sizeof(*side->has_same_build));
    side->numbers = array_create(side->profile->functions.count, sizeof(*side->numbers));
    if (!side->families || !side->has_same_build || !side->numbers)
        return false;
    for (size_t i = 1; i < count; i++) {
        const struct profile_module *module = &side->profile->modules.items[i];
        bool has_namesake = false;
        for (size_t k = 1; k < other->modules.count; k++) {
            const struct profile_module *candidate = &other->modules.items[k];
            has_namesake |= bytes_equal(family_name(module), family_name(candidate));
            side->has_same_build[i] |= module->build_id && candidate->build_id &&
                                       !strcmp(module->build_id, candidate->build_id);
        }
        for (uint32_t k = 1; has_namesake && !side->families[i] && k < profile->modules.count; k++)
            if (bytes_equal(family_name(module), family_name(&profile->modules.items[k])))
                side->families[i] = k;
    }
    return true;
}

/* Point the profile's frames from `first` on, which are those of `side`, at the joint functions.
 * The addresses of unnamed functions mean nothing in another build. */
static bool unify_frames(struct comparison *work, const struct side *side, size_t first, size_t end)
{
    struct profile *profile = work->profile;
    for (size_t i = first; i < end; i++) {
        uint32_t index = profile->frames.items[i].function;
        struct profile_function function = side->profile->functions.items[index];
        if (function.has_bounds && !side->has_same_build[function.module]) {
            index = function.whole;
            function = side->profile->functions.items[index];
        }
        uint32_t *joint = &work->functions[side->numbers[index]];
        function.module += function.module ? side->first_module : 0;
        if (!*joint && side->profile != profile && !vec_push(&profile->functions, function))
            return false;
        if (!*joint)
            *joint = side->profile == profile ? index + 1 : (uint32_t)profile->functions.count;
        profile->frames.items[i].function = *joint - 1;
    }
    return true;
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
    struct comparison work = {
        profile,
        {{.profile = profile}, {base, .first_module = (uint32_t)profile->modules.count}},
        array_create(profile->functions.count + base->functions.count + 1, sizeof(uint32_t))};
    struct side *own = &work.sides[0], *theirs = &work.sides[1];
    size_t first_frame = profile->frames.count;
    profile->has_base = true;
    profile->compares_weights = by_weight;
    profile->base_cost = compared_cost(profile, base->hits, base->weight);
    bool ok = work.functions && describe_side(own, base, profile) &&
              describe_side(theirs, profile, profile) &&
              match_functions((struct match_side[]){{profile, own->families, own->numbers},
                                                    {base, theirs->families, theirs->numbers}}) &&
              unify_frames(&work, own, 0, first_frame) && append_base(profile, base) &&
              unify_frames(&work, theirs, first_frame, profile->frames.count);
    for (size_t i = 0; i < COUNT_OF(work.sides); i++) {
        free(work.sides[i].families);
        free(work.sides[i].has_same_build);
        free(work.sides[i].numbers);
    }
    free(work.functions);
    return ok;
}
