#include "ext/query/code_sweep.h"

#include "ext/query/code_rows.h"

struct pass {
    struct code_sweep *sweep;
    struct interval left;     /* of the window. A reader that runs again goes on from there */
    bool is_done, has_failed; /* the second in the visitor, where trying again cannot help */
    swept_row_visitor *visitor;
    void *context;
};

enum { KEY_OF_FILE = BUILD_MAX_LAYERS };

static uint64_t key_of(size_t table, uint32_t number)
{
    return (uint64_t)table << 32 | number;
}

static bool has_key(const struct numbered_entry *entry, uint64_t key)
{
    return entry->key == key;
}

static const struct numbered_entry *find_number(const struct code_sweep *sweep, uint64_t key)
{
    return hash_table_find(&sweep->numbers, hash_mix(0, key), has_key, key);
}

static const struct numbered_entry *add_number(struct code_sweep *sweep, uint64_t key, size_t index)
{
    return hash_table_add(&sweep->numbers, hash_mix(0, key),
                          (struct numbered_entry){key, (uint32_t)index});
}

/* NULL when memory runs out. */
static const char *keep_text(struct code_sweep *sweep, const struct text *text)
{
    if (text->is_ascii || sweep->is_exact)
        return arena_copy(&sweep->texts, text_bytes(text));
    struct buffer valid = {0};
    put_valid_utf8(&valid, (const uint8_t *)text->data);
    const char *kept = valid.failed ? NULL : arena_copy(&sweep->texts, buffer_bytes(&valid));
    free(valid.data);
    return kept;
}

static bool number_file(struct code_sweep *sweep, const struct code_row *code, uint32_t file,
                        uint32_t *ret, struct error *error)
{
    uint64_t key = key_of(KEY_OF_FILE + code->rank, file);
    const struct numbered_entry *known = find_number(sweep, key);
    if (!known) {
        const struct text *path = view_file(code->view, file, error);
        if (!path)
            return false;
        const char *kept = keep_text(sweep, path);
        if (!kept || !vec_push(&sweep->files, kept) ||
            !(known = add_number(sweep, key, *kept ? sweep->files.count : 0)))
            return fail_nomem(error);
    }
    *ret = known->index;
    return true;
}

static bool number_function(struct code_sweep *sweep, const struct code_row *code, uint32_t number,
                            const struct entry *entry, uint32_t *ret, struct error *error)
{
    uint64_t key = key_of(code->rank, number);
    const struct numbered_entry *known = find_number(sweep, key);
    if (!known) {
        struct swept_function function = {keep_text(sweep, &entry->name), entry->decl_line, 0};
        if (!function.linkage_name)
            return fail_nomem(error);
        if (!*function.linkage_name)
            function.linkage_name = NULL;
        if (entry->decl_file &&
            !number_file(sweep, code, entry->decl_file, &function.decl_file, error))
            return false;
        if (!vec_push(&sweep->functions, function) ||
            !(known = add_number(sweep, key, sweep->functions.count - 1)))
            return fail_nomem(error);
    }
    *ret = known->index;
    return true;
}

static bool read_frame(struct code_sweep *sweep, const struct code_row *code, uint32_t level,
                       struct error *error)
{
    struct swept_frame *frame = &sweep->row.frames[level];
    uint32_t number = level ? frame[-1].callee : code->stack->function;
    uint32_t index = code->stack->sites[code->stack->depth - 1 - level];
    struct entry *entry;
    const struct site *site = view_site(code->view, number, index, &entry, error);
    if (!site)
        return false;
    *frame = (struct swept_frame){0,     0,           site->line, site->column, site->discriminator,
                                  index, site->callee};
    return number_function(sweep, code, number, entry, &frame->function, error) &&
           (!site->file || number_file(sweep, code, site->file, &frame->file, error));
}

static uint32_t count_shared(const struct code_sweep *sweep, const struct code_row *code)
{
    const struct code_stack *stack = code->stack;
    if (sweep->outermost != key_of(code->rank, stack->function))
        return 0;
    uint32_t shared = 0, most = MIN(sweep->row.depth, stack->depth);
    while (shared < most &&
           sweep->row.frames[shared].site == stack->sites[stack->depth - 1 - shared])
        shared++;
    return shared;
}

static bool take_row(void *context, const struct code_row *code, struct error *error)
{
    struct pass *pass = context;
    struct code_sweep *sweep = pass->sweep;
    struct swept_row *row = &sweep->row;
    row->shared = count_shared(sweep, code);
    row->depth = 0;
    for (uint32_t level = row->shared; level < code->stack->depth; level++)
        if (!read_frame(sweep, code, level, error))
            return false;
    sweep->outermost = key_of(code->rank, code->stack->function);
    row->depth = code->stack->depth;
    row->addresses = interval_meet(code->addresses, pass->left);
    row->function_address = code->function_address;
    pass->is_done = row->addresses.last == pass->left.last;
    pass->left.first = row->addresses.last + 1;
    pass->has_failed = !pass->visitor(pass->context, row, error);
    return !pass->has_failed;
}

/* As far as the next block of the richest layer, so that no lock is held for long, and the cache
 * can be trimmed. */
static bool read_stretch(struct engine *engine, struct build *build, void *context,
                         struct error *error)
{
    struct pass *pass = context;
    struct code_sweep *sweep = pass->sweep;
    if (pass->has_failed)
        return false;
    pass->is_done |= !build->layer_count;
    if (pass->is_done)
        return true;
    if (sweep->signature != build->signature) {
        hash_table_clear(&sweep->numbers);
        sweep->row.depth = 0;
        sweep->signature = build->signature;
    }
    const struct directory *directory = build->layers[0]->directory;
    struct interval stretch = pass->left;
    size_t before = directory_blocks_up_to(directory, BLOCK_CODE, stretch.first);
    if (before < directory_count(directory, BLOCK_CODE))
        stretch.last = MIN(stretch.last, directory->blocks[before].key - 1);
    if (!code_rows_visit(engine, build, stretch, take_row, pass, error))
        return false;
    pass->is_done |= stretch.last == pass->left.last;
    pass->left.first = MAX(pass->left.first, stretch.last + 1);
    return true;
}

bool code_sweep_visit(struct code_sweep *sweep, struct interval window, swept_row_visitor *visitor,
                      void *context, struct error *error)
{
    struct pass pass = {sweep, window, .visitor = visitor, .context = context};
    while (!pass.is_done)
        if (!engine_read(sweep->engine, &sweep->key, read_stretch, &pass, error))
            return false;
    return true;
}

void code_sweep_clear(struct code_sweep *sweep)
{
    free(sweep->functions.items);
    free(sweep->files.items);
    arena_clear(&sweep->texts);
    hash_table_clear(&sweep->numbers);
}
