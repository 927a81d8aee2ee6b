#include "schema/blocks/entry_writer.h"

#include "schema/base/hash.h"
#include "schema/base/intern.h"

/* A lookup decodes half a piece on average, and a piece's first entry costs about twice the rest.
 */
enum { PIECE_MIN_ENTRIES = 8, PIECE_MAX_ENTRIES = 20, PIECE_SITES = 80 };

/* The groups of sites that a block has so far, by their bits. */
struct known_groups {
    struct intern bits;
    VEC(size_t) starts;
};

struct encoder {
    struct packed_writer *out;
    const struct function *last, *last_with_symbols; /* the second may be NULL */
    struct recent_callees recent;
    uint32_t own, callee;
    const struct site *model, *model_end;
    unsigned after;
    struct known_groups *groups;
};

static bool is_callee(const struct common_callee *common, uint32_t number)
{
    return common->number == number;
}

static void put_choice(struct encoder *encoder, unsigned code, uint32_t callee, uint32_t taken)
{
    enum { NEAREST = 24, NEAR = 64, FAR = 8192 };
    struct packed_writer *out = encoder->out;
    uint32_t from_taken = taken == NO_CALLEE ? UINT32_MAX : zigzag(callee - taken);
    if (from_taken < NEAREST) {
        put_symbol(out, code, NEAR_TAKEN + from_taken);
        note_callee(&encoder->recent, callee);
        return;
    }
    for (uint32_t i = 0; i < RECENT_CALLEES; i++) {
        if (recent_callee(&encoder->recent, i) == callee) {
            put_symbol(out, code, i);
            return;
        }
    }
    unsigned choice = FROM_LAST;
    uint32_t value = zigzag(callee - encoder->callee), from_own = zigzag(callee - encoder->own);
    if (from_own < MIN(value, FAR)) {
        choice = FROM_OWN;
        value = from_own;
    }
    if (from_taken < MIN(value, FAR)) {
        choice = FROM_TAKEN;
        value = from_taken;
    }
    const struct common_callee *common =
        hash_table_find(&out->packing->callees, hash_mix(0, callee), is_callee, callee);
    if (common && value >= NEAR) {
        choice = FROM_COMMON;
        value = common->rank;
    }
    put_symbol(out, code, choice);
    put_number(out, CODE_CALLEE_VALUE + choice - FROM_TAKEN, value);
    note_callee(&encoder->recent, callee);
}

static void put_callee(struct encoder *encoder, uint32_t callee, uint32_t taken)
{
    if (callee == NO_CALLEE)
        return;
    put_choice(encoder, CODE_CALLEE + (unsigned)(taken != NO_CALLEE), callee, taken);
    encoder->callee = callee;
}

/* But for which function is called. */
static bool are_alike(const struct site *a, const struct site *b)
{
    return a->line == b->line && a->column == b->column && a->file == b->file &&
           a->discriminator == b->discriminator &&
           (a->callee == NO_CALLEE) == (b->callee == NO_CALLEE);
}

static bool put_taken_site(struct encoder *encoder, const struct site *site)
{
    for (size_t i = 0; i < HEAD_FILE && i < (size_t)(encoder->model_end - encoder->model); i++) {
        if (!are_alike(&encoder->model[i], site))
            continue;
        put_symbol(encoder->out, CODE_HEAD + encoder->after, i);
        put_callee(encoder, site->callee, encoder->model[i].callee);
        encoder->model += i + 1;
        encoder->after = AFTER_TAKEN_SITE;
        return true;
    }
    return false;
}

static void put_site(struct encoder *encoder, const struct site *site, struct site before,
                     bool is_first)
{
    struct packed_writer *out = encoder->out;
    bool has_model = encoder->after >= AFTER_OWN_SITE, moves = is_first;
    if (site->file != before.file) {
        put_symbol(out, CODE_HEAD + encoder->after, HEAD_FILE);
        put_number(out, CODE_NEW_FILE, zigzag(site->file - before.file));
        put_number(out, CODE_NEW_LINE, site->line);
        before.line = site->line;
        moves = true;
    }
    uint64_t lines = is_first ? zigzag(site->line - before.line) : site->line - before.line;
    unsigned is_call = site->callee != NO_CALLEE, has_discriminator = site->discriminator != 0;
    put_number(out, CODE_HEAD + encoder->after,
               HEAD_LINE +
                   (lines << 2 | is_call * IS_CALL | has_discriminator * HAS_DISCRIMINATOR));
    moves |= lines != 0;
    if (moves)
        put_number(out, CODE_COLUMN + is_call + 2U * is_first, site->column);
    else
        put_number(out, CODE_COLUMN_STEP + has_discriminator, site->column - before.column);
    if (has_discriminator)
        put_number(out, CODE_DISCRIMINATOR, site->discriminator);
    put_callee(encoder, site->callee, NO_CALLEE);
    encoder->after = moves ? AFTER_NEW_LINE : AFTER_SAME_LINE;
    if (!has_model)
        return;
    encoder->after = AFTER_OWN_SITE;
    while (encoder->model < encoder->model_end && encoder->model->line < site->line)
        encoder->model++;
}

static void put_sites(struct encoder *encoder, const struct function *entry, bool has_model)
{
    encoder->model = encoder->model_end = encoder->last->sites;
    if (has_model && encoder->last->site_count)
        encoder->model_end += encoder->last->site_count;
    encoder->after = has_model ? AFTER_OWN_SITE : AFTER_START;
    struct site before = {.file = entry->decl_file, .line = entry->decl_line};
    for (uint32_t i = 0; i < entry->site_count; before = entry->sites[i++])
        if (!put_taken_site(encoder, &entry->sites[i]))
            put_site(encoder, &entry->sites[i], before, !i);
}

static void put_group(const struct encoder *outer, const struct function *entry, uint32_t first,
                      struct packed_writer *out)
{
    struct encoder encoder = {out, outer->last, .own = outer->own, .callee = outer->own};
    struct function group = *entry;
    group.sites += first;
    group.site_count = MIN(entry->site_count - first, SITE_GROUP);
    put_sites(&encoder, &group, false);
}

/* Where an earlier entry has the same bits, as a macro's or a template's instances do; else
 * SIZE_MAX, and the group is noted as starting `offset` after its table. */
static size_t find_group(struct encoder *encoder, struct bit_writer *group, size_t offset,
                         size_t first_own)
{
    struct known_groups *known = encoder->groups;
    put_bits(group, 1, 1);
    bits_flush(group);
    bool is_new = false;
    uint32_t number = 0;
    if (!group->bytes.failed && vec_reserve(&known->starts, known->starts.count + 1))
        number = intern_add(&known->bits, buffer_bytes(&group->bytes), &is_new);
    encoder->out->failed |= !number;
    if (is_new)
        known->starts.items[known->starts.count++] = offset;
    return number && number <= first_own ? known->starts.items[number - 1] : SIZE_MAX;
}

/* Their sizes come first, so the groups are written aside. */
static void put_groups(struct encoder *encoder, const struct function *entry)
{
    struct packed_writer *out = encoder->out, group = {out->packing, .counts = out->counts};
    struct bit_writer aside = {0};
    struct known_groups *known = encoder->groups;
    size_t table = bits_written(&out->bits), first_own = known->starts.count;
    for (uint32_t first = 0; first < entry->site_count; first += SITE_GROUP) {
        put_group(encoder, entry, first, &group);
        size_t size = bits_written(&group.bits);
        size_t start = find_group(encoder, &group.bits, bits_written(&aside), first_own);
        put_number(out, CODE_GROUP_BITS, start == SIZE_MAX ? size : 0);
        if (start != SIZE_MAX)
            put_number(out, CODE_REPEAT_BITS, table - start);
        else
            copy_bits(&aside, &(struct bit_reader){group.bits.bytes.data, group.bits.bytes.size, 0},
                      size);
        bits_reset(&group.bits);
    }
    for (size_t i = first_own; i < known->starts.count; i++)
        known->starts.items[i] += bits_written(&out->bits);
    move_bits(&out->bits, &aside);
    free(aside.bytes.data);
    packed_writer_clear(&group);
}

static void put_symbol_blocks(struct encoder *encoder, const struct function *entry)
{
    const struct function *other = encoder->last_with_symbols;
    unsigned code = CODE_SYMBOLS + (unsigned)(other == encoder->last);
    uint32_t count = entry->symbol_block_count;
    if (!count) {
        put_symbol(encoder->out, code, SYMBOLS_NONE);
        return;
    }
    encoder->last_with_symbols = entry;
    if (other && other->symbol_block_count == count &&
        !memcmp(other->symbol_blocks, entry->symbol_blocks, count * sizeof(uint32_t))) {
        put_symbol(encoder->out, code, SYMBOLS_SAME);
        return;
    }
    put_number(encoder->out, code, SYMBOLS_SAME + (uint64_t)count);
    for (uint32_t i = 0; i < count; i++)
        put_number(encoder->out, CODE_SYMBOL_BLOCK, entry->symbol_blocks[i]);
}

static bool have_like_sites(const struct function *a, const struct function *b)
{
    if (a->site_count != b->site_count || a->site_count > SITE_GROUP)
        return false;
    for (uint32_t i = 0; i < a->site_count; i++)
        if (!are_alike(&a->sites[i], &b->sites[i]))
            return false;
    return true;
}

static void put_function(struct encoder *encoder, const struct function *entry, bool is_first)
{
    struct packed_writer *out = encoder->out;
    const struct function *last = encoder->last;
    unsigned declared = DECLARED_ELSEWHERE;
    if (entry->decl_file == last->decl_file)
        declared = entry->decl_line == last->decl_line ? DECLARED_SAME : DECLARED_IN_SAME_FILE;
    bool is_same = declared == DECLARED_SAME && have_like_sites(entry, last);
    put_number(out, CODE_SHAPE + (unsigned)is_first,
               is_same ? SHAPE_SAME : 1 + declared + DECLARED_KINDS * (uint64_t)entry->site_count);
    if (declared == DECLARED_ELSEWHERE) {
        put_number(out, CODE_DECL_FILE, zigzag(entry->decl_file - last->decl_file));
        put_number(out, CODE_DECL_LINE, entry->decl_line);
    } else if (declared == DECLARED_IN_SAME_FILE) {
        put_number(out, CODE_DECL_LINE + 1, zigzag(entry->decl_line - last->decl_line));
    }
    put_symbol_blocks(encoder, entry);
    encoder->own = encoder->callee = entry->number;
    if (entry->site_count > SITE_GROUP)
        put_groups(encoder, entry);
    else if (!is_same)
        put_sites(encoder, entry, declared == DECLARED_SAME && last->site_count <= SITE_GROUP);
    for (uint32_t i = 0; is_same && i < entry->site_count; i++)
        put_callee(encoder, entry->sites[i].callee, last->sites[i].callee);
    encoder->last = entry;
}

size_t entry_shared_prefix(const struct function *entries, size_t index)
{
    struct bytes a = function_name(&entries[index - 1]), b = function_name(&entries[index]);
    return common_prefix(a.data, b.data, MIN(a.size, b.size));
}

/* Where a name has least in common with the one before. That costs least, and the cuts of two
 * builds fall in step again after a change. */
static size_t piece_end(const struct function *entries, size_t first, size_t count)
{
    size_t best = count, least = SIZE_MAX, sites = 0;
    for (size_t i = first + 1; i <= first + PIECE_MAX_ENTRIES && sites < PIECE_SITES; i++) {
        if (i == count)
            return count;
        sites += entries[i - 1].site_count > SITE_GROUP ? 2 : entries[i - 1].site_count;
        if (i < first + PIECE_MIN_ENTRIES && sites < PIECE_SITES / 2)
            continue;
        size_t shared = entry_shared_prefix(entries, i);
        if (shared <= least) {
            least = shared;
            best = i;
        }
    }
    return best;
}

enum fault entries_encode(struct name_writer *names, struct packed_writer *out,
                          const struct function *entries, size_t count, bool has_sites,
                          struct buffer *ret)
{
    size_t sites = 0;
    for (size_t i = 0; i < count; i++)
        sites += entries[i].site_count;
    if (sites > BLOCK_MAX_SITES)
        return FAULT_INVALID;
    uint8_t slots[PACKED_SLOTS];
    struct known_groups groups = {0};
    for (size_t first = 0, end; first < count; first = end) {
        end = piece_end(entries, first, count);
        struct encoder encoder = {out, .last = &(struct function){0}, .groups = &groups};
        name_writer_start_piece(names);
        for (size_t i = first; i < end; i++) {
            slots[i] = entries[i].number % PACKED_SLOTS;
            put_packed_name(names, out, function_name(&entries[i]));
            if (has_sites)
                put_function(&encoder, &entries[i], i == first);
        }
        packed_writer_end_piece(out, end - first);
    }
    intern_clear(&groups.bits);
    free(groups.starts.items);
    return packed_writer_finish(out, slots, ret);
}
