#include "ext/query/declarations.h"

#include "ext/engine/lookup.h"

struct query {
    uint64_t address;
    struct answer answer;
    strings *files;
};

static bool read_declarations(struct engine *engine, struct build *build, void *context,
                              struct error *error)
{
    struct query *query = context;
    strings_clear(query->files);
    if (!lookup_in_build(engine, build, query->address, false, &query->answer, error))
        return false;
    struct layer *layer = NULL;
    for (size_t i = 0; i < build->layer_count; i++)
        if (build->layers[i]->record.digest == query->answer.digest)
            layer = build->layers[i];
    for (size_t i = 0; layer && i < query->answer.frames.count; i++) {
        uint32_t file = query->answer.frames.items[i].function->decl_file;
        struct block *block;
        const struct bytes *path =
            file ? layer_file(engine, build, layer, file, &block, error) : NULL;
        if (file && !path)
            return false;
        if (!strings_add(query->files, "%s", path ? (const char *)path->data : ""))
            return fail_nomem(error);
    }
    return true;
}

bool query_declaring_files(struct engine *engine, const struct build_id *id, uint64_t address,
                           strings *ret, struct error *error)
{
    struct build_key key = build_key_of(id);
    struct query query = {address, .files = ret};
    bool ok = engine_read(engine, &key, read_declarations, &query, error);
    answer_clear(&query.answer);
    return ok;
}
