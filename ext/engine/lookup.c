#include "ext/engine/lookup.h"

#include "ext/engine/view.h"
#include "schema/names/demangle.h"

/* A row is cached under each stretch of this many addresses in which it was asked for. */
enum { ROW_KEY_SHIFT = 4 };

struct question {
    uint64_t address;
    struct answer *answer;
};

static bool row_answers(struct item *const *item, struct item_key key, uint64_t address)
{
    const struct row *row = (const struct row *)*item;
    enum { LINE = 64, TYPICAL_SIZE = sizeof(struct row) + 4 * sizeof(struct frame) };
    for (size_t at = LINE; at < TYPICAL_SIZE; at += LINE)
        __builtin_prefetch((const char *)row + at);
    return item_has_key(item, key) && address >= row->addresses.first &&
           address <= row->addresses.last;
}

static struct text *hold_unless_empty(struct text *text)
{
    if (!text || !text->size)
        return NULL;
    item_hold(&text->item);
    return text;
}

/* Follow the stack from the outermost function in: each call site names the next function. */
static bool resolve_frames(struct view view, const struct code_stack *stack, struct frame *frames,
                           struct error *error)
{
    uint32_t number = stack->function;
    for (uint32_t depth = stack->depth; depth--;) {
        struct entry *entry;
        const struct site *site = view_site(view, number, stack->sites[depth], &entry, error);
        if (!site)
            return false;
        struct text *file = NULL;
        if (site->file && !(file = view_file(view, site->file, error)))
            return false;
        frames[depth] = (struct frame){&entry->name,    file,         NULL,
                                       site->line,      site->column, site->discriminator,
                                       entry->decl_line};
        number = site->callee;
    }
    for (uint32_t i = 0; i < stack->depth; i++) {
        frames[i].name = hold_unless_empty(frames[i].name);
        frames[i].file = hold_unless_empty(frames[i].file);
    }
    return true;
}

static bool add_row(struct view view, const struct code_stack *stack, struct row head,
                    struct item_key key, bool may_keep, struct row **ret, struct error *error)
{
    size_t size = sizeof(struct row) + stack->depth * sizeof(struct frame);
    struct row *row = malloc(size);
    if (!row)
        return fail_nomem(error);
    *row = head;
    if (!resolve_frames(view, stack, row->frames, error)) {
        free(row);
        return false;
    }
    /* Its names count towards the bound, too. */
    bool is_admitted = may_keep && cache_admits(&view.engine->cache, key);
    for (size_t i = 0; is_admitted && i < row->count; i++)
        is_admitted &= !row->frames[i].name || row->frames[i].name->item.is_cached;
    *ret = cache_add(&view.engine->cache, &row->item, key, size, is_admitted);
    return *ret || fail_nomem(error);
}

/* Narrow the row to the layer's row or gap at the address, and give it a count if that is code. */
static bool read_stack(struct view view, uint64_t address, struct row *row, struct code_stack *ret,
                       struct error *error)
{
    const struct directory *directory = view.layer->directory;
    uint32_t before = (uint32_t)directory_blocks_up_to(directory, BLOCK_CODE, address);
    if (before < directory_count(directory, BLOCK_CODE))
        row->addresses.last = MIN(row->addresses.last, directory->blocks[before].key - 1);
    if (!before)
        return true;
    uint64_t start, key = directory->blocks[before - 1].key;
    const struct code_block *code = view_code_at(view, before - 1, address - key, &start, error);
    if (!code)
        return false;
    start += key;
    struct code_span span;
    if (code_block_row(code, code_block_seek(code, address - start), &span, ret)) {
        row->count = ret->depth;
        row->function_address = start + span.first - ret->function_offset;
    }
    struct interval own = {start + span.first, start + MIN(span.last, UINT64_MAX - start)};
    row->addresses = interval_meet(row->addresses, own);
    return true;
}

/* The first layer that knows the address answers, as far as those before it know nothing. */
static bool resolve(struct engine *engine, const struct build *build, uint64_t address,
                    struct item_key key, bool may_keep, struct row **ret, struct error *error)
{
    struct row head = {.addresses = ALL_ADDRESSES};
    struct code_stack stack;
    for (size_t i = 0; i < build->layer_count; i++) {
        struct view view = {engine, build, build->layers[i]};
        if (!read_stack(view, address, &head, &stack, error))
            return false;
        if (!head.count)
            continue;
        bool ok = add_row(view, &stack, head, key, may_keep, ret, error);
        if (may_keep)
            watch_note_work(&engine->watch);
        return ok;
    }
    return true;
}

static bool read_row(struct engine *engine, struct build *build, void *context, struct error *error)
{
    const struct question *question = context;
    uint64_t address = question->address;
    question->answer->build_known = build->layer_count > 0;
    if (!build->layer_count)
        return true;
    struct item_key key = {build->signature, address >> ROW_KEY_SHIFT, ITEM_ROW};
    bool may_keep = !question->answer->is_sweeping;
    struct row *row = NULL;
    if (may_keep)
        row = cache_touch(
            hash_table_find(&engine->cache.table, item_hash(key), row_answers, key, address));
    if (!row && !resolve(engine, build, address, key, may_keep, &row, error))
        return false;
    if (!row)
        return true;
    item_hold(&row->item);
    question->answer->row = row;
    question->answer->function_offset = address - row->function_address;
    return true;
}

bool lookup(struct engine *engine, const struct build_key *key, uint64_t address,
            struct answer *answer, struct error *error)
{
    answer_clear(answer);
    return engine_read(engine, key, read_row, &(struct question){address, answer}, error);
}

struct text *name_shown(struct engine *engine, struct text *name)
{
    if (name->shown)
        return name->shown;
    char *demangled;
    if (demangle(name->data, DEMANGLE_FULL, &demangled))
        return NULL;
    if (!demangled)
        return name->shown = name;
    struct text *shown = text_create(bytes_of_string(demangled));
    free(demangled);
    if (!shown)
        return NULL;
    cache_resize(&engine->cache, &name->item, name->item.size + shown->item.size + MALLOC_OVERHEAD);
    return name->shown = shown;
}
