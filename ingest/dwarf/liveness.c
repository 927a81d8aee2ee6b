#include "ingest/dwarf/liveness.h"

#include "ingest/dwarf/naming.h"

/* The linker can fold thousands of functions into one. */
enum { MAX_ALIASES = 64 };

bool part_is_confirmed(const struct symbol_table *symbols, const struct span *part)
{
    size_t count;
    const struct symbol *here = symbols_at(symbols, part->start, &count);
    for (size_t i = 0; i < MIN(count, MAX_ALIASES); i++)
        if (here[i].kind != SYMBOL_DATA && here[i].size == part->end - part->start)
            return true;
    return false;
}

/* The sized function that holds an address, or NULL. */
static const struct symbol *function_around(const struct symbol_table *symbols, uint64_t address)
{
    const struct span *span = spans_find(&symbols->map, address);
    const struct symbol *symbol = span ? &symbols->list.items[span->owner] : NULL;
    return symbol && symbol->size && symbol->kind == SYMBOL_FUNCTION ? symbol : NULL;
}

static bool is_amid_function(const struct symbol_table *symbols, uint64_t address)
{
    const struct symbol *around = function_around(symbols, address);
    return around && around->address != address;
}

/* A tombstone may be any address, even one in live code. The symbols then say that another function
 * is there. */
static bool is_in_other_function(const struct symbol_table *symbols, const struct span *part,
                                 const struct description *function)
{
    const struct symbol *around = function_around(symbols, part->start);
    /* gcc may end a thunk with a copy of its function, which has a DIE but no symbol. */
    if (!around || around->address + around->size == part->end)
        return false;
    if ((!function->name && !function->linkage_name) || symbol_names(around, function) ||
        part_is_confirmed(symbols, part))
        return false;
    size_t count;
    symbols_at(symbols, part->start, &count);
    if (count && around->address != part->start)
        return false;
    const struct symbol *here = symbols_at(symbols, around->address, &count);
    for (size_t i = 0; i < count; i++)
        if (i == MAX_ALIASES || symbol_names(&here[i], function))
            return false;
    return true;
}

/* Discarded code had a section of its own, and so has a sequence that starts at the tombstone too.
 * Gives whether there is one, other than that of the function which is there. */
static bool doubt_own_sequences(struct worker *worker, const struct span *part)
{
    const struct symbol *around = function_around(&worker->model->symbols, part->start);
    struct sequence *sequences = worker->lines.sequences.items;
    size_t end = vec_count_up_to(&worker->lines.sequences, part->start);
    bool has_one = false;
    for (size_t i = end; i && end - i < MAX_ALIASES && sequences[i - 1].start == part->start; i--) {
        struct sequence *sequence = &sequences[i - 1];
        if (sequence->end >= part->end && sequence->end != around->address + around->size)
            has_one = sequence->is_doubtful = true;
    }
    return has_one;
}

static bool has_row_at(const struct worker *worker, uint64_t address)
{
    const struct line_table *table = &worker->lines;
    size_t count = vec_count_up_to(&table->sequences, address);
    const struct sequence *sequence = count ? &table->sequences.items[count - 1] : NULL;
    return sequence && !sequence->is_doubtful && address < sequence->end &&
           sequence_rows(table, sequence)[sequence_find(table, sequence, address)].address ==
               address;
}

/* Low addresses may hold real code, discarded code or both. There a function is believed if a
 * symbol vouches for it, or a sequence that the linker did place. */
static bool is_vouched_for(const struct worker *worker, const struct span *part,
                           const struct description *function)
{
    size_t count;
    const struct symbol *symbols = symbols_at(&worker->model->symbols, part->start, &count);
    for (size_t i = 0; i < count; i++)
        if (symbol_names(&symbols[i], function) &&
            (!symbols[i].size || symbols[i].size == part->end - part->start))
            return true;
    return part->start && has_row_at(worker, part->start);
}

bool part_is_live(struct worker *worker, const struct span *part,
                  const struct description *function)
{
    if (worker->model->is_relocatable)
        return true;
    bool is_low = !part->start || part->start < worker->lines.doubt_limit;
    if (is_low && !is_vouched_for(worker, part, function))
        return false;
    return !is_in_other_function(&worker->model->symbols, part, function) ||
           !doubt_own_sequences(worker, part);
}

/* A doubtful sequence is real if it ends where a symbol does, in a unit that describes no
 * functions. */
bool sequence_is_live(const struct worker *worker, const struct sequence *sequence)
{
    const struct symbol_table *symbols = &worker->model->symbols;
    if (worker->model->is_relocatable)
        return true;
    bool is_astray = is_assembly(&worker->unit) && is_amid_function(symbols, sequence->start) &&
                     is_amid_function(symbols, sequence->end);
    if (!sequence->is_doubtful && !is_astray)
        return true;
    const struct span *last = spans_find(&symbols->map, sequence->end - 1);
    return last && last->end == sequence->end && !spans_find(&worker->painted, sequence->start) &&
           (is_assembly(&worker->unit) || !worker->scopes.count);
}
