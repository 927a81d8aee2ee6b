#include "ingest/encode/plan.h"

/* A lookup whose block is not cached reads all of it. */
enum { CODE_BLOCK_ROWS = 2048, BLOCK_SYMBOLS_TARGET = 1700 };

/* Items of one kind of block, each of which is of some entry. */
struct cutting {
    const struct layer_contents *contents;
    const struct plan *plan;
    struct cut_item *items;
    uint32_t *ranks; /* of their entries */
    size_t count;
};

static bool cutting_start(struct cutting *work, size_t count)
{
    work->count = count;
    work->items = array_create(count, sizeof(*work->items));
    work->ranks = array_create(count, sizeof(*work->ranks));
    return work->items && work->ranks;
}

/* A cut is found again by its entry, so it is good only if no other item has that. */
static bool judge_cuts(struct cutting *work, const struct layer_reader *base, enum block_kind kind)
{
    enum { SEEN = 1, REPEATED = 2, MARKED = 4 };
    uint8_t *flags = array_create(work->contents->functions.count, 1);
    if (!flags)
        return false;
    for (size_t i = 0; i < work->count; i++)
        flags[work->ranks[i]] |= flags[work->ranks[i]] ? REPEATED : SEEN;
    const struct entry_blocks *functions = &work->plan->functions;
    for (uint32_t i = 1; base && i < directory_count(base->directory, kind); i++) {
        uint32_t mark = base->directory->blocks[base->directory->first[kind] + i].mark;
        if (mark < functions->base_rank_count && functions->base_ranks[mark])
            flags[functions->base_ranks[mark] - 1] |= MARKED;
    }
    for (size_t i = 0; i < work->count; i++) {
        uint8_t own = flags[work->ranks[i]];
        if (!(own & REPEATED) && work->items[i].kind != CUT_FORCED)
            work->items[i].kind = own & MARKED ? CUT_INHERITED : CUT_GOOD;
    }
    free(flags);
    return true;
}

static bool cut_code(struct cutting *work, const struct layer_reader *base, cut_list *ret)
{
    const struct code_stretch *stretches = work->contents->stretches;
    if (!cutting_start(work, work->contents->stretch_count))
        return false;
    for (size_t i = 0, reach = 0; i < work->count; i++) {
        bool is_forced = i && stretches[i - 1].row_count == STRETCH_MAX_ROWS;
        if (stretches[i].start - stretches[reach].start > MAX_REACH) {
            is_forced = true;
            reach = i;
        }
        work->items[i] =
            (struct cut_item){stretches[i].row_count + 1, is_forced ? CUT_FORCED : CUT_POOR};
        work->ranks[i] = stretches[i].function;
    }
    return judge_cuts(work, base, BLOCK_CODE) &&
           cuts_choose(work->items, work->count, CODE_BLOCK_ROWS, ret);
}

static bool cut_symbols(struct cutting *work, const struct layer_reader *base, cut_list *ret)
{
    _Static_assert(BLOCK_SYMBOLS_TARGET * 9 / 4 < SYMBOL_BLOCK_MAX, "a block must fit");
    if (!cutting_start(work, work->contents->symbol_count))
        return false;
    for (size_t i = 0; i < work->count; i++) {
        work->items[i] = (struct cut_item){1, CUT_POOR};
        work->ranks[i] = work->contents->symbols[i].name;
    }
    return judge_cuts(work, base, BLOCK_SYMBOLS) &&
           cuts_choose(work->items, work->count, BLOCK_SYMBOLS_TARGET, ret);
}

static bool list_symbol_blocks(struct layer_contents *contents, struct plan *plan)
{
    struct function *functions = contents->functions.items;
    plan->symbol_blocks = array_create(contents->symbol_count, sizeof(uint32_t));
    if (!plan->symbol_blocks)
        return false;
    for (size_t i = 0; i < contents->functions.count; i++)
        functions[i].symbol_block_count = 0;
    for (size_t i = 0; i < contents->symbol_count; i++)
        functions[contents->symbols[i].name].symbol_block_count++;
    for (size_t i = 0, used = 0; i < contents->functions.count; i++) {
        functions[i].symbol_blocks = plan->symbol_blocks + used;
        used += functions[i].symbol_block_count;
        functions[i].symbol_block_count = 0;
    }
    for (uint32_t block = 0; block < cuts_block_count(&plan->symbols); block++) {
        for (size_t i = plan->symbols.items[block]; i < plan->symbols.items[block + 1]; i++) {
            struct function *entry = &functions[contents->symbols[i].name];
            uint32_t *list = plan->symbol_blocks + (entry->symbol_blocks - plan->symbol_blocks);
            if (!entry->symbol_block_count || list[entry->symbol_block_count - 1] != block)
                list[entry->symbol_block_count++] = block;
        }
    }
    return true;
}

bool plan_make(struct layer_contents *contents, struct layer_reader *base, struct plan *ret,
               struct error *error)
{
    if (!entries_number(contents->files, BLOCK_FILES, base, NULL, &ret->files, error))
        return false;
    if (!entries_number(contents->functions, BLOCK_FUNCTIONS, base, &ret->files, &ret->functions,
                        error))
        return false;
    struct cutting code = {contents, .plan = ret}, symbols = code;
    bool ok = cut_code(&code, base, &ret->code) && cut_symbols(&symbols, base, &ret->symbols) &&
              list_symbol_blocks(contents, ret);
    free(code.items);
    free(code.ranks);
    free(symbols.items);
    free(symbols.ranks);
    return ok || fail_nomem(error);
}

void plan_clear(struct plan *plan)
{
    entry_blocks_clear(&plan->files);
    entry_blocks_clear(&plan->functions);
    free(plan->code.items);
    free(plan->symbols.items);
    free(plan->symbol_blocks);
    *plan = (struct plan){0};
}
