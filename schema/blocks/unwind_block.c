#include "schema/blocks/unwind_block.h"

enum { COUNTS, GAP, ROWS, LENGTH, LAST_LENGTH, RULE, RULES, COLUMNS };
enum { AS_BEFORE, NEW_RULE, BY_NUMBER };

static void put_place(struct buffer *out, const struct place *place)
{
    put_varint(out, place->number);
    put_u8(out, place->kind);
    if (place->kind >= PLACE_AT_EXPRESSION) {
        put_varint(out, place->expression_size);
        put_bytes(out, place->expression, place->expression_size);
    } else if (place->kind >= PLACE_AT_OFFSET) {
        put_varint(out, (uint64_t)place->offset << 1 ^ (place->offset < 0 ? UINT64_MAX : 0));
    }
}

void put_rule(struct buffer *out, const struct unwind_rule *rule)
{
    put_varint(out, rule->flags);
    put_varint(out, rule->return_register);
    put_varint(out, rule->register_count);
    put_place(out, &rule->cfa);
    for (size_t i = 0; i < rule->register_count; i++)
        put_place(out, &rule->registers[i]);
}

void unwind_writer_function(struct unwind_writer *writer, uint64_t gap,
                            const struct written_row *rows, size_t count, const uint8_t *rules)
{
    struct buffer *columns = writer->packer->columns;
    put_varint(&columns[GAP], gap);
    put_varint(&columns[ROWS], count - 1);
    writer->functions++;
    writer->rows += count;
    writer->failed |= !writer->followers.count && !vec_push(&writer->followers, 0);
    for (size_t i = 0, start = 0, before = 0; i < count; start = rows[i++].rule_end) {
        bool is_new;
        struct bytes bytes = {rules + start, rows[i].rule_end - start};
        uint32_t number = intern_add(&writer->rules, bytes, &is_new);
        if ((writer->failed |= !number || (is_new && !vec_push(&writer->followers, 0))))
            return;
        uint32_t *follower = &writer->followers.items[before];
        put_varint(&columns[i + 1 < count ? LENGTH : LAST_LENGTH], rows[i].length);
        put_varint(&columns[RULE], is_new                ? NEW_RULE
                                   : number == *follower ? AS_BEFORE
                                                         : BY_NUMBER + number - 1);
        before = *follower = number;
    }
}

void unwind_writer_clear(struct unwind_writer *writer)
{
    intern_clear(&writer->rules);
    free(writer->followers.items);
    *writer = (struct unwind_writer){writer->packer, .machine = writer->machine};
}

enum fault unwind_writer_finish(struct unwind_writer *writer, struct buffer *ret)
{
    struct buffer *columns = writer->packer->columns;
    uint64_t registers = 0;
    for (uint32_t i = 1; i <= writer->rules.ends.count; i++) {
        struct reader rule = reader_at(intern_key(&writer->rules, i), 0, false);
        read_varint(&rule);
        read_varint(&rule);
        registers += read_varint(&rule);
    }
    const uint64_t counts[] = {writer->machine, writer->functions, writer->rows,
                               writer->rules.ends.count, registers};
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        put_varint(&columns[COUNTS], counts[i]);
    put_bytes(&columns[RULES], writer->rules.keys.data, writer->rules.keys.size);
    columns[COUNTS].failed |= writer->failed;
    unwind_writer_clear(writer);
    return packer_finish(writer->packer, COLUMNS, ret);
}

static struct place read_place(struct reader *reader)
{
    struct place place = {.number = (uint16_t)read_varint(reader)};
    place.kind = read_u8(reader);
    if (place.kind >= PLACE_KINDS) {
        reader_fail(reader);
    } else if (place.kind >= PLACE_AT_EXPRESSION) {
        struct bytes expression = read_bytes(reader, read_varint(reader));
        place.expression = expression.data;
        place.expression_size = (uint32_t)expression.size;
    } else if (place.kind >= PLACE_AT_OFFSET) {
        uint64_t folded = read_varint(reader);
        place.offset = (int64_t)(folded >> 1 ^ (0 - (folded & 1)));
    }
    return place;
}

/* The places follow the rules, and a copy of the column, for the expressions, follows them. */
static bool decode_rules(struct reader *column, struct unwind_rule *rules, size_t count,
                         size_t places_left)
{
    struct place *places = (struct place *)(rules + count);
    struct bytes bytes = read_bytes(column, reader_left(column));
    bytes.data = memcpy(places + places_left, bytes.data, bytes.size);
    struct reader reader = reader_at(bytes, 0, false);
    for (size_t i = 0; i < count; i++) {
        struct unwind_rule *rule = &rules[i];
        rule->flags = (uint8_t)read_varint(&reader);
        rule->return_register = (uint16_t)read_varint(&reader);
        uint64_t registers = read_varint(&reader);
        if (registers > MIN(places_left, RULE_MAX_REGISTERS))
            return false;
        rule->cfa = read_place(&reader);
        rule->registers = places;
        rule->register_count = (uint16_t)registers;
        for (places_left -= registers; registers; registers--)
            *places++ = read_place(&reader);
    }
    return columns_consumed(&reader, 1);
}

static bool decode_rows(struct reader *columns, struct unwind_block *block, size_t rule_count,
                        uint32_t *followers)
{
    uint64_t offset = 0;
    size_t rows = 0;
    for (uint32_t function = 0, used = 0; function < block->function_count; function++) {
        uint64_t more = read_varint(&columns[ROWS]);
        if (more >= block->row_count - rows ||
            __builtin_add_overflow(offset, read_varint(&columns[GAP]), &offset))
            return false;
        block->functions[function].start = offset;
        for (uint64_t left = more + 1, before = 0; left--;) {
            uint64_t code = read_varint(&columns[RULE]);
            uint64_t length = read_varint(&columns[left ? LENGTH : LAST_LENGTH]);
            used += code == NEW_RULE;
            uint64_t number = code == NEW_RULE ? used
                              : code           ? code - BY_NUMBER + 1
                                               : followers[before];
            if (!number || number > rule_count || !length || length > UINT64_MAX - offset)
                return false;
            block->rows[rows++] = (struct unwind_row){offset, (uint32_t)number - 1, function};
            followers[before] = (uint32_t)number;
            before = number;
            offset += length;
        }
        block->functions[function].end = offset;
    }
    return rows == block->row_count && !block->rows[0].offset;
}

enum fault unwind_block_decode(struct reader *columns, void **ret, size_t *ret_size)
{
    uint64_t machine = read_varint(&columns[COUNTS]), functions = read_varint(&columns[COUNTS]);
    uint64_t rows = read_varint(&columns[COUNTS]), rules = read_varint(&columns[COUNTS]);
    uint64_t places = read_varint(&columns[COUNTS]), rule_bytes = reader_left(&columns[RULES]);
    if (!functions || functions > rows || rows > reader_left(&columns[RULE]) || !rules ||
        rules > rule_bytes / 5 || places > rule_bytes / 2)
        return FAULT_CORRUPT;

    size_t size = sizeof(struct unwind_block) + rows * sizeof(struct unwind_row) +
                  functions * sizeof(struct unwind_function) + rules * sizeof(struct unwind_rule) +
                  places * sizeof(struct place) + rule_bytes;
    struct unwind_block *block = malloc(size);
    uint32_t *followers = array_create(rules + 1, sizeof(*followers));
    enum fault fault = block && followers ? FAULT_NONE : FAULT_NOMEM;
    if (!fault) {
        *block = (struct unwind_block){(uint16_t)machine, rows, functions,
                                       .rows = (struct unwind_row *)(block + 1)};
        block->functions = (struct unwind_function *)(block->rows + rows);
        block->rules = (struct unwind_rule *)(block->functions + functions);
        if (!decode_rules(&columns[RULES], block->rules, rules, places) ||
            !decode_rows(columns, block, rules, followers) || !columns_consumed(columns, COLUMNS))
            fault = FAULT_CORRUPT;
    }
    free(followers);
    if (fault) {
        free(block);
        return fault;
    }
    *ret = block;
    *ret_size = size;
    return FAULT_NONE;
}
