#include "ingest/go/reader.h"

#include "ingest/go/table.h"

/* Functions may share tables of values, so a small file could ask for any amount of work. */
enum { BUDGET_PER_BYTE = 16 };

/* From `offset` in the function on, all three tables stay the same. */
struct position {
    uint64_t offset;
    int32_t file, line, call;
};

/* An entry of the function's inline tree, once it is in the model. */
struct known_call {
    uint32_t function, call, depth;
};

struct go_reader {
    struct model *model;
    struct fragment *fragment;
    struct go_table table;
    uint64_t budget;

    struct go_function function;
    struct bytes tree;
    struct known_call self;
    VEC(struct position) positions;
    VEC(struct known_call) calls; /* by index in the tree */
    const char *last_path;
    uint32_t last_file;
};

bool go_has_table(const struct elf_file *image)
{
    struct go_table table;
    return !go_table_find(image, &table);
}

/* Gives the function's size without the padding after it. */
static enum fault read_positions(struct go_reader *reader, uint64_t *ret_size)
{
    const struct go_function *function = &reader->function;
    struct go_values values[] = {go_values_start(&reader->table, function->line_values),
                                 go_values_start(&reader->table, function->file_values),
                                 go_values_start(&reader->table, function->inline_values)};
    reader->positions.count = 0;
    for (*ret_size = 0; *ret_size < function->size;) {
        uint64_t end = function->size;
        for (size_t i = 0; i < COUNT_OF(values); i++) {
            for (; values[i].end <= *ret_size; reader->budget--) {
                if (!reader->budget)
                    return FAULT_CORRUPT;
                if (!go_values_next(&values[i]) && !i)
                    return FAULT_NONE;
            }
            end = MIN(end, values[i].end);
        }
        if (!vec_push(&reader->positions, (struct position){*ret_size, values[1].value,
                                                            values[0].value, values[2].value}))
            return FAULT_NOMEM;
        *ret_size = end;
    }
    return FAULT_NONE;
}

static enum fault site_of(struct go_reader *reader, const struct position *position,
                          struct site *ret)
{
    const char *path = go_file_name(&reader->table, &reader->function, position->file);
    *ret = (struct site){.callee = NO_CALLEE};
    if (!path || position->line < 0)
        return FAULT_NONE;
    if (path != reader->last_path &&
        !(reader->last_file = model_add_file(reader->model, bytes_of_string(path))))
        return FAULT_NOMEM;
    reader->last_path = path;
    ret->file = reader->last_file;
    ret->line = (uint32_t)position->line;
    return FAULT_NONE;
}

/* Put a call and those around it into the model. A parent comes before its calls in the tree. */
static enum fault realize(struct go_reader *reader, int32_t index, uint32_t nesting,
                          struct known_call *ret)
{
    if (index < 0 || ((size_t)index < reader->calls.count && reader->calls.items[index].function)) {
        *ret = index < 0 ? reader->self : reader->calls.items[index];
        return FAULT_NONE;
    }
    struct go_call call;
    if (nesting == INLINE_MAX_DEPTH || !go_call_read(&reader->table, reader->tree, index, &call))
        return FAULT_CORRUPT;
    const struct position *position =
        &reader->positions.items[vec_count_up_to(&reader->positions, call.parent_offset) - 1];
    struct known_call parent;
    struct site site;
    enum fault fault = position->call < index
                           ? realize(reader, position->call, nesting + 1, &parent)
                           : FAULT_CORRUPT;
    if (fault || (fault = site_of(reader, position, &site)))
        return fault;
    if (parent.depth == INLINE_MAX_DEPTH || (uint64_t)index > reader->budget + reader->calls.count)
        return FAULT_CORRUPT;

    *ret = (struct known_call){
        names_add(&reader->model->functions, bytes_of_string(call.name), 0, call.start_line),
        .depth = parent.depth + 1};
    site.callee = ret->function;
    uint32_t number;
    if (!ret->function || !fragment_add_site(reader->fragment, parent.function, site, &number) ||
        !fragment_add_call(reader->fragment, parent.call, number, &ret->call))
        return FAULT_NOMEM;
    for (; reader->calls.count <= (size_t)index; reader->budget -= reader->budget > 0)
        if (!vec_push(&reader->calls, (struct known_call){0}))
            return FAULT_NOMEM;
    reader->calls.items[index] = *ret;
    return FAULT_NONE;
}

/* Inlined code whose call cannot be read keeps its function, but not a line that is another's. */
static enum fault add_rows(struct go_reader *reader, bool *damaged)
{
    for (size_t i = 0; i < reader->positions.count; i++) {
        const struct position *position = &reader->positions.items[i];
        struct known_call scope;
        struct site site = {.callee = NO_CALLEE};
        enum fault fault = realize(reader, position->call, 0, &scope);
        if (fault == FAULT_CORRUPT) {
            *damaged = true;
            scope = reader->self;
        } else if (fault || site_of(reader, position, &site)) {
            return FAULT_NOMEM;
        }
        if (!fragment_add_row(reader->fragment, reader->function.entry + position->offset,
                              scope.call, scope.function, site))
            return FAULT_NOMEM;
    }
    return FAULT_NONE;
}

static enum fault read_function(struct go_reader *reader, uint64_t index, bool add_symbol,
                                bool *damaged)
{
    struct model *model = reader->model;
    const struct go_function *function = &reader->function;
    uint64_t size;
    if (!go_function_read(&reader->table, index, &reader->function))
        return FAULT_CORRUPT;
    enum fault fault = read_positions(reader, &size);
    if (fault || !size)
        return fault;
    const struct span *code = spans_find(&model->code, function->entry);
    if (!code || size > code->end - function->entry)
        return FAULT_CORRUPT;

    reader->calls.count = 0;
    reader->tree =
        reader->table.has_func_data && function->has_inline_tree
            ? elf_bytes_at(reader->table.file, reader->table.func_data + function->inline_tree)
            : (struct bytes){0};
    reader->self = (struct known_call){
        names_add(&model->functions, bytes_of_string(function->name), 0, function->start_line),
        .depth = 1};
    struct piece piece = {function->entry, function->entry + size, function->entry,
                          index,           reader->self.function,  .rank = PIECE_GO_TABLE};
    struct symbol symbol = {function->entry, size, code->end, function->name,
                            .kind = SYMBOL_FUNCTION};
    if (!piece.function || !fragment_add_piece(reader->fragment, piece) ||
        (add_symbol && !symbols_add(&model->symbols, symbol)))
        return FAULT_NOMEM;
    return add_rows(reader, damaged);
}

bool go_read(struct model *model, struct fragment *fragment, const struct elf_file *image,
             bool add_symbols, struct error *error)
{
    struct go_reader reader = {model, .fragment = fragment};
    enum fault fault = go_table_find(image, &reader.table);
    if (fault == FAULT_VERSION && !elf_has_dwarf(image))
        job_warn(model->job, "its .gopclntab is left out: it is from before Go 1.16");
    if (fault)
        return true;
    fault = go_table_locate(&reader.table);
    reader.budget = (uint64_t)image->size * BUDGET_PER_BYTE;
    bool damaged = fault == FAULT_CORRUPT;
    for (uint64_t i = 0; !fault && i < reader.table.function_count; i++) {
        fault = read_function(&reader, i, add_symbols, &damaged);
        if (fault == FAULT_CORRUPT) {
            damaged = true;
            fault = FAULT_NONE;
        }
    }
    free(reader.positions.items);
    free(reader.calls.items);
    if (damaged)
        job_warn(model->job,
                 "parts of its .gopclntab are left out: they are damaged, or from an unknown Go");
    return fault != FAULT_NOMEM || fail_nomem(error);
}
