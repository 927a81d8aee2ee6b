#include "tools/cli/meanings.h"

#include "tools/cli/download.h"

/* What the sources so far make of a name. */
struct candidates {
    build_ids ids;
    bool has_failed;
};

static void resolve_in(const char *source, const strings *names, struct candidates *candidates,
                       struct meaning *meanings)
{
    struct symlite *handle = NULL;
    struct error refusal;
    bool is_open = open_alone(source, &handle, &refusal);
    for (size_t i = 0; i < names->count; i++) {
        struct error *error = &meanings[i].error;
        if (candidates[i].has_failed)
            continue;
        if (!is_open)
            *error = refusal;
        else if (resolve_build(handle, source, names->items[i], &candidates[i].ids, error))
            continue;
        candidates[i].has_failed = error->fault != FAULT_NOT_FOUND;
    }
    symlite_close(handle);
}

static bool choose_one(const char *name, struct candidates *candidates, struct meaning *ret)
{
    build_ids *ids = &candidates->ids;
    build_ids_sort(ids);
    if (candidates->has_failed || !ids->count)
        return false;
    ret->id = ids->items[0];
    if (ids->count == 1)
        return true;
    char first[BUILD_ID_HEX_SIZE], second[BUILD_ID_HEX_SIZE];
    return fail(&ret->error, FAULT_AMBIGUOUS,
                "'%s' is ambiguous: in different sources it fits\n  %s\n  %s", name,
                build_id_format(&ids->items[0], first), build_id_format(&ids->items[1], second));
}

struct meaning *find_meanings(const strings *names, int count, char **sources)
{
    struct meaning *meanings = array_create(names->count, sizeof(*meanings));
    struct candidates *candidates = array_create(names->count, sizeof(*candidates));
    need_memory(meanings && candidates);
    for (size_t i = 0; i < names->count; i++)
        meanings[i].error.fault = FAULT_NOT_FOUND;
    for (int i = 0; i < count && names->count; i++)
        if (!is_url(sources[i]))
            resolve_in(sources[i], names, candidates, meanings);
    for (size_t i = 0; i < names->count; i++) {
        meanings[i].is_found = choose_one(names->items[i], &candidates[i], &meanings[i]);
        free(candidates[i].ids.items);
    }
    free(candidates);
    return meanings;
}
