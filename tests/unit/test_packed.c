/* Packed blocks give back what went into them, whole and a piece or an entry at a time. */
#include "tests/unit/unit.h"

#include "schema/blocks/code_writer.h"
#include "schema/blocks/entry_writer.h"

enum { ROUNDS = 60, ROWS = 700, SITES = 4096, COMMON_CALLEES = 50 };

static struct codebook *book;
static struct packed_writer out;
static symbol_counts counts, all_counts;
static uint8_t dictionary[DICTIONARY_MAX_SIZE];
static uint32_t callees[COMMON_CALLEES];

/* Any byte but NUL, or if `is_plain` one of few, so that copies are found. */
static void random_text(uint8_t *ret, size_t size, bool is_plain)
{
    for (size_t i = 0; i < size; i++)
        ret[i] = is_plain ? (uint8_t) "ab_1Z"[random_below(5)] : 1 + random_below(255);
}

static int drop_book(void **state)
{
    (void)state;
    packed_writer_clear(&out);
    packing_destroy((struct packing *)out.packing);
    free(book);
    out = (struct packed_writer){0};
    book = NULL;
    return 0;
}

/* Its codes suit the round before, and so often not this one. */
static void change_book(void)
{
    static const size_t sizes[] = {0, 1, 4, 256, 257, 5000, DICTIONARY_MAX_SIZE};
    drop_book(NULL);
    size_t size = sizes[random_below(COUNT_OF(sizes))];
    random_text(dictionary, size, false);
    for (size_t i = 0; i < COMMON_CALLEES; i++)
        callees[i] = random_below(NO_CALLEE);
    book = codebook_create((struct bytes){dictionary, size}, callees, COMMON_CALLEES, &size);
    code_lengths lengths;
    code_lengths_fit(counts, lengths);
    assert_true(codebook_set_lengths(book, lengths));
    for (size_t code = 0; code < CODES; code++)
        for (size_t symbol = 0; symbol < SYMBOLS; symbol++)
            all_counts[code][symbol] += counts[code][symbol];
    out = (struct packed_writer){packing_create(book), .counts = memset(counts, 0, sizeof(counts))};
}

static void assert_codes_were_used(enum code first, enum code end)
{
    for (enum code code = first; code < end; code++)
        assert_memory_not_equal(all_counts[code], (uint64_t[SYMBOLS]){0}, sizeof(*all_counts));
}

/* Frees the stored bytes. */
static struct packed_block *reopen(struct buffer stored, bool has_entries)
{
    struct packed_block *block;
    size_t size;
    assert_true(packed_block_is_sound(buffer_bytes(&stored)));
    assert_false(packed_block_open(book, buffer_bytes(&stored), has_entries, &block, &size));
    stored.data[random_below(stored.size)] ^= 1 << random_below(8);
    assert_false(packed_block_is_sound(buffer_bytes(&stored)));
    free(stored.data);
    return block;
}

TEST(numbers_of_every_width_in_any_codes)
{
    for (int round = 0; round < ROUNDS; round++) {
        for (size_t symbol = 0; symbol < SYMBOLS; symbol++)
            counts[CODE_HEADER][symbol] = random_below(1 + round % 9) ? 0 : random_number(40);
        change_book();
        uint64_t values[3 * 64];
        for (unsigned i = 0; i < COUNT_OF(values); i++) {
            uint64_t least = UINT64_C(1) << i / 3;
            values[i] = (uint64_t[]){least, (least - 1) << 1 | 1, random_number(64)}[i % 3];
            put_number(&out, CODE_HEADER, values[i]);
        }
        size_t end = bits_written(&out.bits);
        bits_flush(&out.bits);
        struct bit_reader reader = {out.bits.bytes.data, out.bits.bytes.size, 0};
        for (size_t i = 0; i < COUNT_OF(values); i++)
            assert_int_equal(read_number(&reader, book, CODE_HEADER), values[i]);
        assert_int_equal(reader.position, end);
    }
}

struct plain_row {
    uint64_t start, length, offset;
    bool starts_part;
    uint32_t function, depth, sites[INLINE_MAX_DEPTH]; /* a gap has depth 0 */
};

static struct plain_row rows[ROWS];

static void change_stack(struct plain_row *row)
{
    uint32_t deepest = random_below(30) ? MIN(row->depth + 2, 12) : INLINE_MAX_DEPTH;
    uint32_t kept = random_below(row->depth + 1);
    row->depth = random_below(4) ? 1 + random_below(deepest) : deepest;
    for (uint32_t k = kept; k < row->depth; k++)
        row->sites[k] = random_number(32);
}

/* Often it is like an earlier one, alone or as part of a run. */
static void make_row(size_t index, size_t *source)
{
    struct plain_row *row = &rows[index], *last = row - 1;
    if (index && !random_below(12))
        *source = random_below(2) ? 0 : 1 + random_below(index);
    if (*source) {
        *row = rows[(*source)++ - 1];
    } else {
        *row = index ? rows[index - 1 - random_below(MIN(index, 16))] : (struct plain_row){0};
        row->length = 1 + random_number(20);
        row->starts_part = !random_below(6);
        row->offset = random_below(2) ? 0 : random_number(64);
        if (random_below(3))
            change_stack(row);
        if (!random_below(20))
            row->depth = 0;
    }
    row->start = index ? last->start + last->length : 0;
    row->starts_part |= !index || !last->depth;
    row->function = row->starts_part ? random_number(32) : last->function;
    if (!row->starts_part)
        row->offset = last->offset + last->length;
}

static struct packed_block *write_rows(size_t count)
{
    struct code_writer writer = {0};
    for (const struct plain_row *row = rows; row < rows + count; row++) {
        if (!row->depth) {
            code_writer_gap(&writer, row->length);
            continue;
        }
        if (row->starts_part)
            code_writer_part(&writer, row->function, row->offset);
        code_writer_row(&writer, row->length, row->sites, row->depth);
    }
    struct buffer stored;
    assert_false(code_writer_finish(&writer, &out, &stored));
    code_writer_clear(&writer);
    return reopen(stored, false);
}

/* `decoded` begins at `origin`. */
static void assert_has_row(const void *decoded, uint64_t origin, const struct plain_row *row)
{
    uint64_t first = row->start - origin, last = first + row->length - 1;
    uint32_t number = code_block_seek(decoded, first);
    assert_int_equal(code_block_seek(decoded, last), number);
    struct code_span span;
    struct code_stack stack;
    assert_int_equal(code_block_row(decoded, number, &span, &stack), row->depth > 0);
    assert_true(span.first == first && span.last == last);
    if (!row->depth)
        return;
    assert_int_equal(stack.function, row->function);
    assert_int_equal(stack.function_offset, row->offset);
    assert_int_equal(stack.depth, row->depth);
    for (uint32_t k = 0; k < row->depth; k++)
        assert_int_equal(stack.sites[row->depth - 1 - k], row->sites[k]);
}

static void assert_rows_come_back(size_t count)
{
    struct packed_block *block = write_rows(count);
    struct code_builder builder = {0};
    void *whole, *part;
    size_t size;
    assert_false(packed_code_decode(block, book, &builder, &whole, &size));
    assert_int_equal(code_block_seek(whole, UINT64_MAX), count);
    for (const struct plain_row *row = rows; row < rows + count; row++) {
        assert_has_row(whole, 0, row);
        uint32_t piece = packed_block_piece(block, row->start + row->length - 1);
        uint64_t origin = block->pieces[piece].first;
        uint64_t last = random_below(4) ? row->start - origin : UINT64_MAX;
        assert_false(packed_code_decode_piece(block, book, piece, last, &builder, &part, &size));
        assert_has_row(part, origin, row);
        free(part);
    }
    code_builder_clear(&builder);
    free(whole);
    free(block);
}

TEST(code_blocks)
{
    for (int round = 0; round < ROUNDS; round++) {
        change_book();
        size_t count = round ? 1 + random_below(ROWS) : 1;
        for (size_t i = 0, source = 0; i < count; i++)
            make_row(i, &source);
        /* The last row may start at the end of 4 GiB, and reach to the end of all addresses. */
        if (round % 3 == 1 && count > 1) {
            struct plain_row *row = &rows[count - 1];
            row[-1].length = UINT32_MAX - row[-1].start;
            row->start = UINT32_MAX;
            row->length = UINT64_MAX - UINT32_MAX;
            row->starts_part = true;
        }
        assert_rows_come_back(count);
    }
    assert_codes_were_used(CODE_OP, CODE_SHARED);
}

static struct function entries[PACKED_SLOTS];
static uint8_t names[PACKED_SLOTS][TEXT_MAX_SIZE + 1];
static struct site sites[PACKED_SLOTS][SITES];

/* Of stretches of the name before, of the dictionary, of one byte, and of new bytes. */
static void make_name(size_t index)
{
    size_t size = random_below(60) ? random_number(8) : TEXT_MAX_SIZE;
    struct bytes last = index ? function_name(&entries[index - 1]) : (struct bytes){0};
    for (size_t at = 0, count; at < size; at += count) {
        uint8_t *to = names[index] + at;
        count = 1 + random_below(size - at);
        struct bytes from = random_below(2) ? last : book->dictionary;
        size_t start = random_below(2) ? at : random_below(from.size + 1);
        if (start + count <= from.size)
            memcpy(to, from.data + start, count);
        else if (random_below(4))
            random_text(to, count, random_below(2));
        else
            memset(to, 1 + (int)random_below(255), count);
    }
    names[index][size] = 0;
    entries[index].name = (const char *)names[index];
    entries[index].name_size = size;
}

/* Mostly the same, or close. */
static uint32_t drift(uint32_t value)
{
    return random_below(2) ? value : value + unzigzag(random_number(random_below(4) ? 3 : 32));
}

static uint32_t random_callee(uint32_t like, uint32_t own)
{
    const uint32_t choices[] = {drift(like), like + random_below(5000), drift(own),
                                callees[random_below(COMMON_CALLEES)], random_number(32)};
    uint32_t callee = choices[random_below(COUNT_OF(choices))];
    return callee == NO_CALLEE ? 0 : callee;
}

/* As in an instance of a template, they may be those of `model`, with few changes or none. */
static void make_sites(struct function *entry, struct site *ret, const struct function *model)
{
    static const uint32_t edges[] = {0, SITE_GROUP, SITE_GROUP + 1, 2 * SITE_GROUP, SITES};
    bool is_same = !random_below(3), keeps_callees = is_same && random_below(2);
    entry->site_count = random_below(12) ? random_number(4) : edges[random_below(COUNT_OF(edges))];
    if (is_same)
        entry->site_count = model->site_count;
    struct site site = {.file = entry->decl_file, .line = entry->decl_line};
    for (uint32_t i = 0, k = 0; i < entry->site_count; ret[i++] = site) {
        k += is_same ? 0 : random_number(2) / 2;
        if (k < model->site_count && (is_same || random_below(4)))
            site = model->sites[k++];
        else
            site = (struct site){random_below(4) ? site.file : drift(site.file), drift(site.line),
                                 drift(site.column), random_below(3) ? 0 : random_number(32),
                                 random_below(2) || i >= SITES / 2 ? NO_CALLEE : site.callee / 2};
        if (site.callee != NO_CALLEE && !keeps_callees)
            site.callee = random_callee(site.callee, entry->number);
    }
    entry->sites = ret;
}

static void make_entries(uint32_t block, size_t count, bool has_sites)
{
    static const uint32_t symbol_blocks[300] = {0, 1, 5, 200, 70000, UINT32_MAX};
    uint32_t step = random_below(2) ? 1 : 1 + 2 * random_below(64), slot = random_below(128);
    for (size_t i = 0; i < count; i++, slot += step) {
        const struct function *last = i ? &entries[i - 1] : &(struct function){0};
        struct function *entry = &entries[i];
        *entry = (struct function){.number = block * PACKED_SLOTS + slot % PACKED_SLOTS};
        make_name(i);
        if (!has_sites)
            continue;
        entry->decl_file = random_below(2) ? last->decl_file : drift(last->decl_file);
        entry->decl_line = drift(last->decl_line);
        entry->symbol_blocks = symbol_blocks + random_below(2);
        entry->symbol_block_count = random_below(20) ? random_below(3) : random_below(299);
        make_sites(entry, sites[i], last);
    }
}

/* `got` has `count` of the sites, from `first`. */
static void assert_same_entry(const struct function *got, const struct function *entry,
                              uint32_t first, uint32_t count)
{
    assert_non_null(got);
    assert_int_equal(got->name_size, entry->name_size);
    assert_memory_equal(got->name, entry->name, entry->name_size + 1);
    assert_int_equal(got->number, entry->number);
    assert_true(got->decl_file == entry->decl_file && got->decl_line == entry->decl_line);
    assert_int_equal(got->site_count, entry->site_count);
    if (count)
        assert_memory_equal(got->sites, entry->sites + first, count * sizeof(struct site));
    assert_int_equal(got->symbol_block_count, entry->symbol_block_count);
    assert_memory_equal(got->symbol_blocks, entry->symbol_blocks,
                        entry->symbol_block_count * sizeof(uint32_t));
}

static void assert_entries_come_back(uint32_t number, size_t count, bool has_sites)
{
    static struct name_writer writer;
    static struct entry_reader reader;
    struct buffer stored;
    assert_false(entries_encode(&writer, &out, entries, count, has_sites, &stored));
    struct entry_source source = {reopen(stored, true), book, number, has_sites};
    void *whole;
    size_t size, unused = 0;
    assert_false(packed_entries_decode(source, &reader, &whole, &size));
    const struct function_block *block = whole;
    assert_int_equal(block->count, count);
    struct function got;
    for (const struct function *entry = entries; entry < entries + count; entry++) {
        assert_ptr_equal(function_block_find(block, entry->number),
                         &block->functions[entry - entries]);
        assert_same_entry(&block->functions[entry - entries], entry, 0, entry->site_count);
        uint32_t slot = entry->number % PACKED_SLOTS;
        for (uint32_t first = 0; !first || first < entry->site_count; first += SITE_GROUP) {
            assert_false(packed_entry_read(source, slot, first / SITE_GROUP, &reader, &got));
            assert_same_entry(&got, entry, first, MIN(entry->site_count - first, SITE_GROUP));
        }
    }
    for (uint32_t slot = 0; slot < PACKED_SLOTS; slot++)
        unused += packed_entry_read(source, slot, 0, &reader, &got) == FAULT_CORRUPT;
    assert_int_equal(unused, PACKED_SLOTS - count);
    free(whole);
    free((void *)source.block);
}

TEST(function_and_file_blocks)
{
    for (uint32_t round = 0; round < ROUNDS; round++) {
        change_book();
        bool has_sites = round % 4;
        size_t count = round < 4 ? round / 2 * PACKED_SLOTS : 1 + random_below(PACKED_SLOTS);
        uint32_t number = random_number(24);
        make_entries(number, count, has_sites);
        assert_entries_come_back(number, count, has_sites);
    }
    assert_codes_were_used(CODE_SHARED, CODES);
    assert_true(all_counts[CODE_GROUP_BITS][0] > 0); /* a group had the bits of an earlier one */
}

/* They would take few bits, but no decoder accepts them. */
TEST(a_block_with_too_many_sites_is_refused)
{
    enum { EACH = BLOCK_MAX_SITES / PACKED_SLOTS + SITE_GROUP };
    static struct site many[EACH];
    static struct name_writer writer;
    memset(counts, 0, sizeof(counts));
    for (size_t code = 0; code < CODES; code++)
        counts[code][0] = counts[code][HEAD_LINE + IS_CALL] = 1;
    change_book();
    for (uint32_t i = 0; i < PACKED_SLOTS; i++)
        entries[i] = (struct function){"", many, .site_count = EACH, .number = i};
    struct buffer stored;
    assert_int_equal(entries_encode(&writer, &out, entries, PACKED_SLOTS, true, &stored),
                     FAULT_INVALID);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_of_every_width_in_any_codes),
        cmocka_unit_test(code_blocks),
        cmocka_unit_test(function_and_file_blocks),
        cmocka_unit_test(a_block_with_too_many_sites_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, drop_book);
}
