#include "ext/sql/listing.h"

static void release(struct listing *listing)
{
    for (size_t i = 0; i < listing->held.count; i++)
        item_release(listing->held.items[i]);
    listing->held.count = 0;
}

void listing_clear(struct listing *listing)
{
    release(listing);
    free(listing->held.items);
    free(listing->todo.items);
    for (size_t i = 0; i < BUILD_MAX_LAYERS; i++) {
        free(listing->functions.of[i].items);
        free(listing->files.of[i].items);
    }
}

bool listing_start(struct listing *listing, const struct listing_type *type, struct error *error)
{
    listing->type = type;
    listing->todo.count = listing->next = 0;
    listing->planned = listing->functions.active = listing->files.active = false;
    for (size_t i = 0; i < TABLE_MAX_INPUTS; i++)
        if (listing->base.inputs[i].value.type == SQLITE_NULL)
            return true;
    return cursor_key(&listing->base, error) &&
           (vec_push(&listing->todo, ALL_ADDRESSES) || fail_nomem(error));
}

static int compare_intervals(const void *a, const void *b)
{
    return COMPARE(((const struct interval *)a)->first, ((const struct interval *)b)->first);
}

static bool append(intervals *list, struct interval more)
{
    if (more.first > more.last)
        return true;
    if (!list->count)
        return vec_push(list, more);
    struct interval *last = &list->items[list->count - 1];
    if (more.first > last->last && more.first - last->last > 1)
        return vec_push(list, more);
    last->last = MAX(last->last, more.last);
    return true;
}

bool listing_narrow(struct listing *listing, struct interval *allowed, size_t count,
                    struct error *error)
{
    if (count > 1)
        qsort(allowed, count, sizeof(*allowed), compare_intervals);
    intervals left = {0};
    bool ok = true;
    for (size_t i = listing->next, from = 0; i < listing->todo.count; i++) {
        struct interval old = listing->todo.items[i];
        while (from < count && allowed[from].last < old.first)
            from++;
        for (size_t k = from; ok && k < count && allowed[k].first <= old.last; k++)
            ok = append(&left, interval_meet(old, allowed[k]));
    }
    free(listing->todo.items);
    listing->todo = left;
    listing->next = 0;
    return ok || fail_nomem(error);
}

bool listing_narrow_by_hints(struct listing *listing, int start_column, int end_column,
                             struct error *error)
{
    const struct table_type *type = listing->base.type;
    int64_t low = INT64_MIN, high = INT64_MAX;
    bool bounds_end = false;
    for (int i = 0; i < type->hint_count; i++) {
        struct hint hint = type->hints[i];
        const struct value *value = &listing->base.inputs[type->argument_count + i].value;
        if (value->type != SQLITE_INTEGER ||
            (hint.column != start_column && hint.column != end_column))
            continue;
        int64_t address =
            value->integer - (hint.column == end_column && value->integer > INT64_MIN);
        if (hint.op != SQLITE_INDEX_CONSTRAINT_LE)
            low = MAX(low, address);
        if (hint.op != SQLITE_INDEX_CONSTRAINT_GE)
            high = MIN(high, address);
        bounds_end |= hint.column == end_column && hint.op == SQLITE_INDEX_CONSTRAINT_LE;
    }
    /* A row that starts by `high` and ends after `low` holds both. SQL's order is signed. */
    low = MIN(low, high);
    struct interval parts[3];
    size_t count = 0;
    if (low < 0)
        parts[count++] = (struct interval){(uint64_t)low, (uint64_t)MIN(high, -1)};
    if (high >= 0)
        parts[count++] = (struct interval){(uint64_t)MAX(low, 0), (uint64_t)high};
    /* A row that reaches 2^63 has an end below its start. */
    if (bounds_end)
        parts[count++] = (struct interval){INT64_MAX, INT64_MAX};
    return listing_narrow(listing, parts, count, error);
}

const char *listing_text(const struct listing *listing, int first, int count, int *ret_input)
{
    for (*ret_input = first; *ret_input < first + count; ++*ret_input) {
        const struct value *value = &listing->base.inputs[*ret_input].value;
        if (value->type == SQLITE_TEXT)
            return (const char *)value->bytes.data;
    }
    return NULL;
}

static struct view view_of(const struct listing *listing, const struct build *build, size_t rank)
{
    return (struct view){listing->base.engine, build, build->layers[rank]};
}

typedef bool name_searcher(struct view view, const char *name, numbers *ret, struct error *error);

static bool find_functions(struct listing *listing, const struct build *build,
                           name_searcher *search, const char *name, struct error *error)
{
    listing->functions.active = true;
    for (size_t i = 0; i < build->layer_count; i++) {
        listing->functions.of[i].count = 0;
        if (!search(view_of(listing, build, i), name, &listing->functions.of[i], error))
            return false;
    }
    return true;
}

static const char *input_text(const struct listing *listing, int input)
{
    return input == NO_INPUT ? NULL : listing_text(listing, input, 1, &input);
}

bool listing_find_functions(struct listing *listing, const struct build *build, int argument,
                            int hints, struct error *error)
{
    const char *name = input_text(listing, argument);
    if (name)
        return find_functions(listing, build, search_name, name, error);
    name = input_text(listing, hints);
    if (name && !may_be_respelled(name))
        return find_functions(listing, build, search_linkage_name, name, error);
    name = input_text(listing, hints + 1);
    if (name && shown_name_is_indexed(name))
        return find_functions(listing, build, search_shown_name, name, error);
    return true;
}

bool listing_find_files(struct listing *listing, const struct build *build, int op,
                        const char *pattern, struct error *error)
{
    listing->files.active = true;
    for (size_t i = 0; i < build->layer_count; i++) {
        listing->files.of[i].count = 0;
        if (!search_files(view_of(listing, build, i), op, pattern, &listing->files.of[i], error))
            return false;
    }
    return true;
}

static bool add_code_blocks(struct view view, enum posting_space space, const numbers *keys,
                            intervals *ret, struct error *error)
{
    numbers blocks = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < keys->count; i++)
        ok = search_postings(view, posting_key(space, keys->items[i]), &blocks, error);
    numbers_sort(&blocks);
    for (size_t i = 0; ok && i < blocks.count; i++) {
        if (!(ok = blocks.items[i] < directory_count(view.layer->directory, BLOCK_CODE)))
            view_damaged(view, error);
        else
            ok =
                vec_push(ret, block_interval(view.layer->directory, BLOCK_CODE, blocks.items[i])) ||
                fail_nomem(error);
    }
    free(blocks.items);
    return ok;
}

static bool narrow_by_filter(struct listing *listing, const struct build *build,
                             const struct filter *filter, enum posting_space space,
                             struct error *error)
{
    if (!filter->active)
        return true;
    intervals allowed = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < build->layer_count; i++)
        ok = add_code_blocks(view_of(listing, build, i), space, &filter->of[i], &allowed, error);
    ok = ok && listing_narrow(listing, allowed.items, allowed.count, error);
    free(allowed.items);
    return ok;
}

bool listing_narrow_to_code(struct listing *listing, const struct build *build, struct error *error)
{
    return narrow_by_filter(listing, build, &listing->functions, POSTING_FUNCTION, error) &&
           narrow_by_filter(listing, build, &listing->files, POSTING_FILE, error);
}

static bool hold(struct listing *listing, struct item *item, struct error *error)
{
    if (!vec_push(&listing->held, item))
        return fail_nomem(error);
    item_hold(item);
    return true;
}

struct entry *listing_hold(struct listing *listing, struct entry *entry, struct error *error)
{
    return entry && hold(listing, &entry->name.item, error) ? entry : NULL;
}

bool listing_hold_file(struct listing *listing, struct view view, uint32_t file, struct text **ret,
                       struct error *error)
{
    *ret = NULL;
    if (!file)
        return true;
    *ret = view_file(view, file, error);
    return *ret && hold(listing, &(*ret)->item, error);
}

void result_function(struct listing *listing, sqlite3_context *context, struct entry *entry)
{
    result_demangled(context, listing->base.engine, &entry->name);
}

/* Numbers hold within a layer, and another process may replace one while a query runs. */
static bool plan(struct listing *listing, const struct build *build, struct error *error)
{
    for (size_t i = 0; i < BUILD_MAX_LAYERS; i++) {
        int64_t digest = i < build->layer_count ? build->layers[i]->record.digest : 0;
        listing->planned &= listing->digests[i] == digest;
        listing->digests[i] = digest;
    }
    listing->planned =
        listing->planned || !listing->type->plan || listing->type->plan(listing, build, error);
    return listing->planned;
}

static void advance(struct listing *listing, uint64_t last_done)
{
    struct interval *todo = listing->todo.items;
    while (listing->next < listing->todo.count && todo[listing->next].last <= last_done)
        listing->next++;
    if (listing->next < listing->todo.count)
        todo[listing->next].first = MAX(todo[listing->next].first, last_done + 1);
}

static bool read_batch(struct engine *engine, struct build *build, void *context,
                       struct error *error)
{
    (void)engine;
    struct listing *listing = context;
    release(listing);
    if (!build->layer_count)
        listing->next = listing->todo.count;
    else if (!plan(listing, build, error))
        return false;
    if (listing->next == listing->todo.count)
        return true;

    struct interval window = listing->todo.items[listing->next], whole = ALL_ADDRESSES;
    const struct directory *directory = build->layers[0]->directory;
    enum block_kind kind = listing->type->kind;
    size_t before = directory_blocks_up_to(directory, kind, window.first);
    if (before)
        whole = block_interval(directory, kind, (uint32_t)before - 1);
    else if (directory_count(directory, kind))
        whole.last = directory->blocks[directory->first[kind]].key - 1;
    window = listing->type->whole_blocks ? whole : interval_meet(window, whole);
    if (!listing->type->fill(listing, build, window, error))
        return false;
    advance(listing, window.last);
    return true;
}

bool listing_more(struct cursor *cursor, struct error *error)
{
    struct listing *listing = (struct listing *)cursor;
    while (!cursor->row_count && listing->next < listing->todo.count)
        if (!engine_read(cursor->engine, &cursor->key, read_batch, listing, error))
            return false;
    return true;
}
