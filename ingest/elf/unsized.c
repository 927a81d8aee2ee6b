#include "ingest/elf/unsized.h"

#include "ingest/unwind/reader.h"

bool unsized_symbols_cut(struct symbol_table *table, const struct elf_file *image)
{
    function_entries functions = {0};
    bool ok = !image || unwind_list_functions(image, &functions);
    for (size_t i = 0; ok && i < functions.count; i++) {
        uint64_t start = functions.items[i].start;
        size_t index = spans_from(&table->map, start);
        if (index == table->map.count)
            continue;
        struct span *span = &table->map.items[index];
        if (span->start < start && !table->list.items[span->owner].size)
            span->end = start;
    }
    free(functions.items);
    return ok;
}
