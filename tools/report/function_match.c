#include "tools/report/function_match.h"

#include "schema/base/words.h"
#include "tools/report/profile_identity.h"
#include "tools/report/stable_names.h"

enum { ON_BOTH = 3 };
#define SEVERAL UINT32_MAX

struct name {
    uint8_t sides;        /* a bit for each that has it */
    bool has_namesakes;   /* one side has it in several files */
    const char *files[2]; /* without their directories, which may move */
};

struct matching {
    const struct match_side *sides;
    bool *is_used[2]; /* by function: whether a frame has it */
    struct intern name_keys, bare_keys, final_keys;
    VEC(struct name) names;
    VEC(uint32_t) owners; /* by bare key: the name that it is short for, or SEVERAL */
    struct buffer scratch;
};

typedef bool function_step(struct matching *work, size_t side,
                           const struct profile_function *function, uint32_t *number);

static const char *file_of(const struct profile_function *function)
{
    return basename(function->decl_file ?: "");
}

static bool number_name(struct matching *work, size_t side, const struct profile_function *function,
                        uint32_t *number)
{
    const uint64_t key[] = {work->sides[side].families[function->module], function->slice,
                            !function->module};
    bool is_new, is_lump = function->is_unknown && !function->has_bounds;
    char *text = strdup(is_lump ? "" : function->name);
    if (!text)
        return false;
    cut_rust_hash(text);
    *number = intern_words(&work->name_keys, key, COUNT_OF(key), text, &is_new);
    free(text);
    if (!*number || (is_new && !vec_push(&work->names, (struct name){0})))
        return false;
    struct name *name = &work->names.items[*number - 1];
    name->sides |= (uint8_t)(1 << side);
    if (function->decl_file) {
        name->has_namesakes |=
            name->files[side] && strcmp(name->files[side], file_of(function)) != 0;
        name->files[side] = file_of(function);
    }
    return true;
}

static struct bytes bare_key(struct matching *work, size_t side,
                             const struct profile_function *function, struct bytes name)
{
    work->scratch.size = 0;
    put_varint(&work->scratch, work->sides[side].families[function->module]);
    put_bytes(&work->scratch, file_of(function), strlen(file_of(function)) + 1);
    put_bytes(&work->scratch, name.data, name.size);
    return buffer_bytes(&work->scratch);
}

static bool is_unmatched(const struct matching *work, const struct profile_function *function,
                         uint32_t number)
{
    return function->decl_file && work->names.items[number - 1].sides != ON_BOTH;
}

static bool note_owner(struct matching *work, size_t side, const struct profile_function *function,
                       uint32_t *number)
{
    struct bytes name =
        is_unmatched(work, function, *number) ? inlined_name_of(function) : (struct bytes){0};
    if (!name.size)
        return true;
    bool is_new;
    uint32_t key = intern_add(&work->bare_keys, bare_key(work, side, function, name), &is_new);
    if (!key || (is_new && !vec_push(&work->owners, *number)))
        return false;
    if (work->owners.items[key - 1] != *number)
        work->owners.items[key - 1] = SEVERAL;
    return true;
}

/* What one build inlines everywhere has only a bare name there. */
static bool number_finally(struct matching *work, size_t side,
                           const struct profile_function *function, uint32_t *number)
{
    uint32_t key = is_unmatched(work, function, *number) && has_bare_name(function)
                       ? intern_find(&work->bare_keys, bare_key(work, side, function,
                                                                bytes_of_string(function->name)))
                       : 0;
    uint32_t owner = key ? work->owners.items[key - 1] : SEVERAL;
    if (owner != SEVERAL && work->names.items[owner - 1].sides != 1 << side)
        *number = owner;
    bool is_new;
    *number = intern_words(&work->final_keys, &(uint64_t){*number}, 1,
                           work->names.items[*number - 1].has_namesakes ? file_of(function) : NULL,
                           &is_new);
    return *number && !work->scratch.failed;
}

static bool for_each_function(struct matching *work, function_step *step)
{
    for (size_t side = 0; side < 2; side++) {
        const struct profile *profile = work->sides[side].profile;
        for (size_t i = 0; i < profile->functions.count; i++)
            if (work->is_used[side][i] &&
                !step(work, side, &profile->functions.items[i], &work->sides[side].numbers[i]))
                return false;
    }
    return true;
}

static bool *find_used(const struct profile *profile)
{
    bool *is_used = array_create(profile->functions.count, sizeof(*is_used));
    for (size_t i = 0; is_used && i < profile->frames.count; i++)
        is_used[profile->frames.items[i].function] = true;
    return is_used;
}

bool match_functions(const struct match_side sides[2])
{
    struct matching work = {sides,
                            .is_used = {find_used(sides[0].profile), find_used(sides[1].profile)}};
    bool ok = work.is_used[0] && work.is_used[1] && for_each_function(&work, number_name) &&
              for_each_function(&work, note_owner) && for_each_function(&work, number_finally);
    free(work.is_used[0]);
    free(work.is_used[1]);
    intern_clear(&work.name_keys);
    intern_clear(&work.bare_keys);
    intern_clear(&work.final_keys);
    free(work.names.items);
    free(work.owners.items);
    free(work.scratch.data);
    return ok;
}
