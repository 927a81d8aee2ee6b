/* Where the variables that have a fixed address were declared. */
#include "ingest/dwarf/origins.h"

enum { OP_GNU_ADDR_INDEX = 0xfb };

/* False unless the expression is an address and nothing else. */
static bool fixed_address(const struct worker *worker, const struct entry *entry, uint64_t *ret)
{
    struct reader reader = worker->die_reader.reader;
    reader.end = reader.at;
    reader.at = entry->location;
    uint64_t size = read_varint(&reader);
    reader = reader_at(read_bytes(&reader, size), 0, reader.big_endian);
    uint8_t op = read_u8(&reader);
    if (op == DW_OP_addr)
        *ret = read_uint(&reader, worker->die_reader.encoding.address_size);
    else if ((op != DW_OP_addrx && op != OP_GNU_ADDR_INDEX) ||
             !address_at_index(&worker->unit.addresses, read_varint(&reader), ret))
        return false;
    return !reader.failed && !reader_left(&reader);
}

/* Constants get merged, and discarded variables land on 0, so the address alone proves nothing. */
static bool is_named(const struct symbol *symbol, const struct description *variable)
{
    return symbol->kind == SYMBOL_DATA &&
           ((variable->name && strstr(symbol->name, variable->name)) ||
            (variable->linkage_name && !strcmp(symbol->name, variable->linkage_name)));
}

bool variable_read(struct worker *worker, const struct entry *entry)
{
    enum { MAX_ALIASES = 64 };
    uint64_t address;
    size_t count;
    if (!fixed_address(worker, entry, &address))
        return true;
    const struct symbol_table *table = &worker->model->symbols;
    const struct symbol *symbols =
        symbols_at(table, address + worker->model->placement.shift, &count);
    struct description variable;
    if (!count)
        return true;
    /* A variable that cannot be read is no reason to lose its unit's functions. */
    if (!origin_describe(worker, die_reader_die(&worker->die_reader, entry), &variable))
        return worker->error.fault != FAULT_NOMEM;
    for (size_t i = 0; variable.decl_line && i < MIN(count, MAX_ALIASES); i++) {
        struct declaration found = {worker->unit.number,
                                    (uint32_t)(symbols + i - table->list.items), variable.decl_file,
                                    variable.decl_line};
        if (is_named(&symbols[i], &variable) && !vec_push(&worker->fragment->declarations, found))
            return fail_nomem(&worker->error);
    }
    return true;
}
