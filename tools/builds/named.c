#include "tools/builds/named.h"

#include "ingest/inputs/gather.h"
#include "tools/builds/supply.h"

static bool is_binary(const char *path)
{
    struct stat status;
    struct error ignored;
    bool is_elf = false;
    return !stat(path, &status) && S_ISREG(status.st_mode) &&
           starts_like_elf(path, &is_elf, &ignored) && is_elf;
}

bool finder_resolve(struct finder *finder, const char *name, struct build_id *ret,
                    struct error *error)
{
    enum { SHORTEST_WHOLE_ID = 8 };
    if (finder_searches(finder) && is_binary(name)) {
        if (!supply_file(finder, name, name, ret, error))
            return false;
        return ret->size || fail(error, FAULT_FORMAT, "%s: it cannot be ingested", name);
    }
    if (build_name_resolve(finder->handle->engine, name, false, ret, error))
        return true;
    if (error->fault == FAULT_NOT_FOUND && finder_searches(finder) && !strchr(name, '/') &&
        build_id_parse(bytes_of_string(name), ret) && ret->size >= SHORTEST_WHOLE_ID)
        return true;
    if (finder->archive && (error->fault == FAULT_NOT_FOUND || error->fault == FAULT_AMBIGUOUS))
        error_prefix(error, "%s", finder->archive);
    return false;
}

bool finder_name_module(struct finder *finder, struct bytes path, const char *build,
                        struct error *error)
{
    struct named_module named = {0};
    if (!finder_resolve(finder, build, &named.id, error))
        return false;
    named.path = strndup((const char *)path.data, path.size);
    if (named.path && vec_push(&finder->named, named))
        return true;
    free(named.path);
    return fail_nomem(error);
}
