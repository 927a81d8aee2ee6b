#include "ext/query/parts.h"

#include "ext/query/layouts.h"

struct segment_query {
    segment_list *list;
    bool true_offsets;
};

static bool read_segments(struct engine *engine, struct build *build, void *context,
                          struct error *error)
{
    (void)engine;
    struct segment_query *query = context;
    const struct directory *directory = build_layout(build, &query->true_offsets);
    for (size_t i = 0; directory && i < directory->segment_count; i++)
        if (!vec_push(query->list, directory->segments[i]))
            return fail_nomem(error);
    return true;
}

bool query_segments(struct engine *engine, const struct build_id *id, segment_list *ret,
                    bool *ret_true_offsets, struct error *error)
{
    struct build_key key = build_key_of(id);
    struct segment_query query = {ret, false};
    bool ok = engine_read(engine, &key, read_segments, &query, error);
    *ret_true_offsets = query.true_offsets;
    return ok;
}

struct layout_query {
    layout_visitor *visitor;
    void *context;
};

static bool read_layouts(struct engine *engine, struct build *build, void *context,
                         struct error *error)
{
    (void)engine, (void)error;
    const struct layout_query *query = context;
    struct segment_table layout;
    for (size_t i = 0; build_layout_at(build, i, &layout); i++)
        query->visitor(query->context, layout);
    return true;
}

bool query_layouts(struct engine *engine, const struct build_id *id, layout_visitor *visitor,
                   void *context, struct error *error)
{
    struct build_key key = build_key_of(id);
    return engine_read(engine, &key, read_layouts, &(struct layout_query){visitor, context}, error);
}

struct section_query {
    struct section *section;
    bool *found;
};

static bool read_section(struct engine *engine, struct build *build, void *context,
                         struct error *error)
{
    (void)engine, (void)error;
    const struct section_query *query = context;
    const char *name = query->section->name;
    for (size_t i = 0; i < build->layer_count; i++) {
        const struct directory *directory = build->layers[i]->directory;
        for (size_t k = 0; k < directory->section_count; k++) {
            if (strcmp(directory->sections[k].name, name) != 0)
                continue;
            *query->section = directory->sections[k];
            query->section->name = name;
            *query->found = true;
            return true;
        }
    }
    return true;
}

bool query_section(struct engine *engine, const struct build_id *id, struct section *section,
                   bool *ret_found, struct error *error)
{
    struct build_key key = build_key_of(id);
    *ret_found = false;
    return engine_read(engine, &key, read_section, &(struct section_query){section, ret_found},
                       error);
}

struct surroundings_query {
    uint64_t address;
    struct surroundings *found;
};

static bool read_surroundings(struct engine *engine, struct build *build, void *context,
                              struct error *error)
{
    (void)engine, (void)error;
    const struct surroundings_query *query = context;
    struct surroundings *found = query->found;
    bool true_offsets;
    const struct directory *directory = build_layout(build, &true_offsets);
    if (!directory)
        return true;
    found->has_segments = directory->segment_count;
    found->runs_unmoved =
        build_load_kind(build) != LOADED_ANYWHERE && build_loads_address(build, query->address);
    for (size_t i = 0; i < directory->segment_count; i++)
        found->lowest_address = MIN(found->lowest_address, directory->segments[i].address);
    for (size_t i = 0; i < directory->section_count; i++)
        found->ends_section |=
            directory->sections[i].address + directory->sections[i].size == query->address;
    return true;
}

bool query_surroundings(struct engine *engine, const struct build_key *key, uint64_t address,
                        struct surroundings *ret, struct error *error)
{
    *ret = (struct surroundings){.lowest_address = UINT64_MAX};
    return engine_read(engine, key, read_surroundings, &(struct surroundings_query){address, ret},
                       error);
}
