#include "ext/query/declarations.h"

#include "ext/query/code_rows.h"

struct query {
    uint64_t address;
    strings *files;
};

static bool add_files(void *context, const struct code_row *row, struct error *error)
{
    strings *files = context;
    struct text *paths[INLINE_MAX_DEPTH];
    uint32_t number = row->stack->function;
    for (uint32_t depth = row->stack->depth; depth--;) {
        struct entry *entry;
        const struct site *site =
            view_site(row->view, number, row->stack->sites[depth], &entry, error);
        if (!site)
            return false;
        paths[depth] = NULL;
        if (entry->decl_file && !(paths[depth] = view_file(row->view, entry->decl_file, error)))
            return false;
        number = site->callee;
    }
    for (uint32_t i = 0; i < row->stack->depth; i++)
        if (!strings_add(files, "%s", paths[i] ? paths[i]->data : ""))
            return fail_nomem(error);
    return true;
}

static bool read_declarations(struct engine *engine, struct build *build, void *context,
                              struct error *error)
{
    const struct query *query = context;
    strings_clear(query->files);
    return code_rows_visit(engine, build, (struct interval){query->address, query->address},
                           add_files, query->files, error);
}

bool query_declaring_files(struct engine *engine, const struct build_id *id, uint64_t address,
                           strings *ret, struct error *error)
{
    struct build_key key = build_key_of(id);
    return engine_read(engine, &key, read_declarations, &(struct query){address, ret}, error);
}
