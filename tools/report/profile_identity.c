#include "tools/report/profile_identity.h"

#include "ext/query/declarations.h"
#include "schema/base/words.h"
#include "schema/names/demangle.h"
#include "schema/names/identifier.h"
#include "schema/names/signature.h"

bool find_declaring_file(struct loader *loader, struct declaring_files *known,
                         struct frame_place place, struct profile_function *function,
                         struct error *error)
{
    struct build_id id;
    if (!function->decl_line || !place.build_id)
        return true;
    const uint64_t key[] = {(uintptr_t)function->name, (uintptr_t)place.file,
                            (uint64_t)function->module << 32 | function->decl_line};
    bool is_new;
    uint32_t number = intern_words(&known->keys, key, COUNT_OF(key), NULL, &is_new);
    if (!number || (is_new && !vec_push(&known->files, NULL)))
        return fail_nomem(error);
    strings files = {0};
    bool ok = !is_new || !build_id_parse(bytes_of_string(place.build_id), &id) ||
              query_declaring_files(loader->source.engine, &id, place.address, &files, error);
    if (ok && place.depth < files.count)
        known->files.items[number - 1] = loader_keep_file_key(loader, files.items[place.depth]);
    strings_clear(&files);
    function->decl_file = known->files.items[number - 1];
    return ok;
}

void declaring_files_clear(struct declaring_files *known)
{
    intern_clear(&known->keys);
    free(known->files.items);
}

bool has_bare_name(const struct profile_function *function)
{
    return function->linkage_name && !is_mangled(function->linkage_name);
}

struct bytes inlined_name_of(const struct profile_function *function)
{
    if (!function->linkage_name || has_bare_name(function))
        return (struct bytes){0};
    struct bytes name = name_without_signature(function->name);
    struct bytes own = name_identifier((const char *)name.data);
    if (own.data + own.size != name.data + name.size ||
        memchr(name.data, '<', name.size - own.size))
        return (struct bytes){0};
    bool is_destructor = own.data > name.data && own.data[-1] == '~';
    return (struct bytes){own.data - is_destructor, own.size + is_destructor};
}

#define SEVERAL UINT32_MAX

struct joining {
    struct loader *loader;
    uint32_t *joint; /* by function */
    struct intern bare_places, keys;
    VEC(uint32_t) owners; /* by those: the function that has that declaration, or SEVERAL */
    struct buffer scratch;
};

static bool join_clone(struct joining *work, uint32_t index)
{
    struct loader *loader = work->loader;
    struct profile_function function = loader->profile->functions.items[index];
    const char *suffix = function.decl_line ? strstr(function.name, " [clone ") : NULL;
    if (!suffix || !function.linkage_name)
        return true;
    char *name = strndup(function.name, (size_t)(suffix - function.name));
    char *linkage_name = strndup(function.linkage_name, strcspn(function.linkage_name, "."));
    function.name = loader_keep_text(loader, name);
    function.linkage_name = loader_keep_text(loader, linkage_name);
    bool is_new, ok = name && linkage_name &&
                      loader_find_function(loader, function, &work->joint[index], &is_new);
    free(name);
    free(linkage_name);
    return ok;
}

static struct bytes key_of(struct joining *work, const struct profile_function *function,
                           struct bytes name)
{
    const uint64_t words[] = {(uintptr_t)function->decl_file,
                              (uint64_t)function->module << 32 | function->decl_line};
    work->scratch.size = 0;
    put_bytes(&work->scratch, words, sizeof(words));
    put_bytes(&work->scratch, name.data, name.size);
    return buffer_bytes(&work->scratch);
}

/* Names are slow to take apart, so only those are that stand where a bare one does. */
static bool note_bare_place(struct joining *work, const struct profile_function *function)
{
    bool is_new;
    return !function->decl_line || !has_bare_name(function) ||
           intern_add(&work->bare_places, key_of(work, function, (struct bytes){0}), &is_new);
}

static bool note_owner(struct joining *work, uint32_t index)
{
    const struct profile_function *function = &work->loader->profile->functions.items[index];
    if (!intern_find(&work->bare_places, key_of(work, function, (struct bytes){0})))
        return true;
    struct bytes name = inlined_name_of(function);
    if (!name.size)
        return true;
    bool is_new;
    uint32_t number = intern_add(&work->keys, key_of(work, function, name), &is_new);
    if (!number || (is_new && !vec_push(&work->owners, index)))
        return false;
    if (work->owners.items[number - 1] != index)
        work->owners.items[number - 1] = SEVERAL;
    return true;
}

static bool join_functions(struct joining *work, uint32_t count)
{
    const struct profile *profile = work->loader->profile;
    for (uint32_t i = 0; i < count; i++) {
        work->joint[i] = i;
        if (!join_clone(work, i) || !note_bare_place(work, &profile->functions.items[i]))
            return false;
    }
    for (uint32_t i = 0; i < count; i++)
        if (!note_owner(work, work->joint[i]))
            return false;
    for (uint32_t i = 0; work->owners.count && i < count; i++) {
        const struct profile_function *function = &profile->functions.items[i];
        if (!has_bare_name(function))
            continue;
        uint32_t number =
            intern_find(&work->keys, key_of(work, function, bytes_of_string(function->name)));
        if (number && work->owners.items[number - 1] != SEVERAL)
            work->joint[i] = work->owners.items[number - 1];
    }
    return !work->scratch.failed;
}

/* Nothing says where such a lambda begins, so each of its lines stands for itself. */
static bool part_lambda(struct loader *loader, struct profile_frame *frame)
{
    struct profile_function function = loader->profile->functions.items[frame->function];
    if (function.decl_line || !frame->line || strcmp(function.name, "operator()") != 0)
        return true;
    function.decl_line = frame->line;
    function.file = frame->file;
    function.decl_file = loader_keep_file_key(loader, frame->file);
    bool is_new;
    return loader_find_function(loader, function, &frame->function, &is_new);
}

bool join_copies(struct loader *loader)
{
    struct profile *profile = loader->profile;
    uint32_t count = (uint32_t)profile->functions.count;
    struct joining work = {loader, .joint = array_create(count, sizeof(*work.joint))};
    bool ok = work.joint && join_functions(&work, count);
    for (size_t i = 0; ok && i < profile->frames.count; i++) {
        struct profile_frame *frame = &profile->frames.items[i];
        frame->function = work.joint[frame->function];
        ok = part_lambda(loader, frame);
    }
    free(work.joint);
    intern_clear(&work.bare_places);
    intern_clear(&work.keys);
    free(work.owners.items);
    free(work.scratch.data);
    return ok;
}
