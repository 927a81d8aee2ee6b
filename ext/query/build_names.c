#include "ext/query/build_names.h"

#include <ctype.h>

#include "ext/engine/engine.h"
#include "schema/base/path.h"

struct id_search {
    struct build_id wanted, found;
    size_t padding;
};

static bool find_id(void *context, struct archive *archive, struct error *error)
{
    struct id_search *search = context;
    struct build_record record;
    size_t padding;
    if (!catalog_find(archive, &search->wanted, &record, &padding, error))
        return false;
    if (record.layer_count && (!search->found.size || padding < search->padding)) {
        search->found = record.id;
        search->padding = padding;
    }
    return true;
}

bool stored_id_find(struct engine *engine, const struct build_id *id, struct build_id *ret,
                    struct error *error)
{
    struct id_search search = {.wanted = *id};
    bool ok = !id->size || engine_visit(engine, id, find_id, &search, error);
    *ret = search.found;
    return ok;
}

struct path_search {
    const char *path;
    build_ids *ids;
};

static bool find_path(void *context, struct archive *archive, struct error *error)
{
    const struct path_search *search = context;
    return catalog_match(archive, MATCH_PATH, search->path, search->ids, error);
}

/* An archive has an index of its paths, but a directory has none. */
bool builds_with_path(struct engine *engine, const char *path, build_ids *ret, struct error *error)
{
    bool ok = archive_set_has_directory(&engine->archives)
                  ? engine_match_name(engine, NAME_PATH, path, ret, error)
                  : engine_visit(engine, NULL, find_path, &(struct path_search){path, ret}, error);
    build_ids_sort(ret);
    return ok;
}

/* What all copies of a build say. */
struct description {
    const struct build_id *id;
    strings paths, labels;
};

static bool add_to_description(void *context, struct archive *archive, struct error *error)
{
    struct description *description = context;
    return catalog_paths(archive, description->id, &description->paths, error) &&
           catalog_labels(archive, description->id, &description->labels, error);
}

static bool describe(struct engine *engine, const struct build_id *id, struct description *ret,
                     struct error *error)
{
    *ret = (struct description){.id = id};
    bool ok = engine_visit(engine, id, add_to_description, ret, error);
    strings_sort_unique(&ret->labels);
    return ok;
}

static void description_clear(struct description *description)
{
    strings_clear(&description->paths);
    strings_clear(&description->labels);
}

struct name_search {
    struct engine *engine;
    struct bytes label; /* empty for any */
    build_ids ids;
};

static bool keep_labelled(struct name_search *search, struct error *error)
{
    build_ids_sort(&search->ids);
    if (!search->label.size)
        return true;
    size_t kept = 0;
    bool ok = true;
    for (size_t i = 0; ok && i < search->ids.count; i++) {
        struct description description;
        ok = describe(search->engine, &search->ids.items[i], &description, error);
        for (size_t k = 0; k < description.labels.count; k++)
            if (bytes_equal(bytes_of_string(description.labels.items[k]), search->label))
                search->ids.items[kept++] = search->ids.items[i];
        description_clear(&description);
    }
    search->ids.count = kept;
    return ok;
}

static bool match_path(struct name_search *search, const char *path, struct error *error)
{
    return builds_with_path(search->engine, path, &search->ids, error) &&
           keep_labelled(search, error);
}

static bool match_either_path(struct name_search *search, const char *name, struct error *error)
{
    if (!match_path(search, name, error))
        return false;
    if (search->ids.count)
        return true;
    char *absolute = path_absolute(name);
    bool ok = absolute ? match_path(search, absolute, error) : fail_nomem(error);
    free(absolute);
    return ok;
}

static bool match_id_prefix(struct name_search *search, const char *name, struct error *error)
{
    const char *digits = name + (name[0] == '0' && (name[1] | 0x20) == 'x' ? 2 : 0);
    size_t count = strspn(digits, "0123456789abcdefABCDEF");
    char lower[BUILD_ID_HEX_SIZE];
    if (!count || digits[count] || count >= sizeof(lower))
        return true;
    for (size_t i = 0; i <= count; i++)
        lower[i] = (char)tolower(digits[i]);
    return engine_match_name(search->engine, NAME_ID_PREFIX, lower, &search->ids, error);
}

/* A file name and an id prefix rank alike: "add" may be either, and then neither is guessed. */
static bool match_name(struct name_search *search, const char *name, struct error *error)
{
    if (strchr(name, '/') && !match_either_path(search, name, error))
        return false;
    if (search->ids.count)
        return true;
    return engine_match_name(search->engine, NAME_FILE, name, &search->ids, error) &&
           match_id_prefix(search, name, error) && keep_labelled(search, error);
}

/* Labels and paths may both have colons, so each colon is tried. */
static bool match_labelled(struct engine *engine, const char *name, build_ids *ret,
                           struct error *error)
{
    bool ok = true;
    for (const char *colon = name; ok && *colon && (colon = strchr(colon + 1, ':'));) {
        struct name_search search = {engine,
                                     .label = {(const uint8_t *)name, (size_t)(colon - name)}};
        ok = match_name(&search, colon + 1, error);
        for (size_t i = 0; ok && i < search.ids.count; i++)
            ok = vec_push(ret, search.ids.items[i]) || fail_nomem(error);
        free(search.ids.items);
    }
    build_ids_sort(ret);
    return ok;
}

static bool put_candidate(struct engine *engine, const struct build_id *id, struct buffer *out,
                          struct error *error)
{
    struct description description;
    char hex[BUILD_ID_HEX_SIZE];
    bool ok = describe(engine, id, &description, error);
    put_text(out, "\n  ");
    put_text(out, build_id_format(id, hex));
    put_text(out, "  ");
    put_text(out, description.paths.count ? description.paths.items[0] : "");
    for (size_t i = 0; i < description.labels.count; i++) {
        put_text(out, i ? ", " : "  labelled ");
        put_text(out, description.labels.items[i]);
    }
    description_clear(&description);
    return ok;
}

static bool fail_ambiguous(struct engine *engine, const char *name, const build_ids *ids,
                           struct error *error)
{
    struct buffer list = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < ids->count && list.size <= sizeof(error->message); i++)
        ok = put_candidate(engine, &ids->items[i], &list, error);
    put_u8(&list, 0);
    if (ok && list.failed)
        error_set(error, FAULT_NOMEM, "out of memory");
    else if (ok)
        error_set(error, FAULT_AMBIGUOUS, "'%s' is ambiguous: it fits %zu builds:%s", name,
                  ids->count, list.data);
    free(list.data);
    return false;
}

static bool fail_unknown_name(const char *name, bool path_only, struct error *error)
{
    const char *what = "id, path or file name";
    if (path_only)
        what = "path";
    else if (strchr(name, ':'))
        what = "label with that path or file name";
    return fail(error, FAULT_NOT_FOUND, "unknown build '%s': no build has that %s", name, what);
}

bool build_name_resolve(struct engine *engine, const char *name, bool path_only,
                        struct build_id *ret, struct error *error)
{
    struct build_id wanted, found = {0};
    if (!path_only && name[0] != '/' && build_id_parse(bytes_of_string(name), &wanted) &&
        !stored_id_find(engine, &wanted, &found, error))
        return false;
    if (found.size) {
        *ret = found;
        return true;
    }

    struct name_search search = {.engine = engine};
    bool ok =
        path_only ? match_either_path(&search, name, error) : match_name(&search, name, error);
    if (ok && !path_only && !search.ids.count)
        ok = match_labelled(engine, name, &search.ids, error);
    if (ok && !search.ids.count)
        ok = fail_unknown_name(name, path_only, error);
    else if (ok && search.ids.count > 1)
        ok = fail_ambiguous(engine, name, &search.ids, error);
    else if (ok)
        *ret = search.ids.items[0];
    free(search.ids.items);
    return ok;
}

bool fail_unknown_build(const struct build_id *id, struct error *error)
{
    char hex[BUILD_ID_HEX_SIZE];
    return fail(error, FAULT_NOT_FOUND, "unknown build %s: no archive holds it",
                build_id_format(id, hex));
}
