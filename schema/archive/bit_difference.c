#include "schema/archive/bit_difference.h"

#include "schema/base/vec.h"
#include "schema/blocks/bits.h"
#include "schema/blocks/block.h"

enum { LITERAL, SHIFT, COPY, FIELDS };
enum { ORDER_BITS = 4, SIZE_ORDER = 3, STEP_BITS = 56 };

enum {
    /* The base is indexed by the KEY_BITS bits at every STRIDE bits. */
    KEY_BITS = 16,
    STRIDE = 4,
    BUCKET_BITS = 14,
    MOST_PROBES = 12,
    /* About what an edit takes besides its literal bits and its shift. */
    EDIT_BITS = 13,
};

struct edit {
    uint32_t fields[FIELDS]; /* as they are stored */
};

struct match {
    size_t at, from, length; /* in the block, in the base */
    int64_t gain;
};

struct matcher {
    struct bytes base, block;
    uint32_t *buckets, *earlier; /* chains of positions in strides, plus 1 */
    size_t done, base_done;      /* where the last copy ended */
    VEC(struct edit) edits;
};

static inline uint64_t bits_at(struct bytes bytes, size_t position)
{
    return peek_bits(&(struct bit_reader){bytes.data, bytes.size, position});
}

static inline unsigned width_of(uint64_t value)
{
    return 64 - (unsigned)__builtin_clzll(value);
}

static inline uint32_t bucket_of(uint64_t bits)
{
    return (uint32_t)(bits >> (64 - KEY_BITS)) * 0x9e3779b1 >> (32 - BUCKET_BITS);
}

static bool index_base(struct matcher *matcher)
{
    size_t count = 8 * matcher->base.size / STRIDE;
    matcher->buckets = array_create((1 << BUCKET_BITS) + count, sizeof(uint32_t));
    if (!matcher->buckets)
        return false;
    matcher->earlier = matcher->buckets + (1 << BUCKET_BITS);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t *bucket = &matcher->buckets[bucket_of(bits_at(matcher->base, (size_t)i * STRIDE))];
        matcher->earlier[i] = *bucket;
        *bucket = i + 1;
    }
    return true;
}

static size_t equal_after(const struct matcher *matcher, size_t at, size_t from)
{
    size_t most = MIN(8 * matcher->block.size - at, 8 * matcher->base.size - from), length = 0;
    for (unsigned equal = STEP_BITS; equal == STEP_BITS && length < most; length += equal) {
        uint64_t unlike =
            bits_at(matcher->block, at + length) ^ bits_at(matcher->base, from + length);
        equal = (unsigned)__builtin_clzll(unlike | UINT64_C(1) << (63 - STEP_BITS));
    }
    return MIN(length, most);
}

static size_t equal_before(const struct matcher *matcher, size_t at, size_t from)
{
    size_t most = MIN(MIN(at - matcher->done, from), STEP_BITS);
    if (!most)
        return 0;
    uint64_t unlike = bits_at(matcher->block, at - most) ^ bits_at(matcher->base, from - most);
    return (size_t)__builtin_ctzll(unlike >> (64 - most) | UINT64_C(1) << most);
}

static uint32_t shift_of(const struct matcher *matcher, size_t at, size_t from)
{
    return zigzag((uint32_t)(from - (matcher->base_done + at - matcher->done)));
}

static inline void try_match(const struct matcher *matcher, size_t at, size_t from,
                             struct match *best)
{
    if ((bits_at(matcher->block, at) ^ bits_at(matcher->base, from)) >> (64 - KEY_BITS))
        return;
    if (best->length && at - from == best->at - best->from)
        return;
    size_t before = equal_before(matcher, at, from);
    size_t length = before + equal_after(matcher, at, from);
    /* A far copy is mostly followed by a shift back. */
    unsigned width = width_of(shift_of(matcher, at, from) + UINT64_C(1));
    int64_t gain = (int64_t)length - EDIT_BITS - (width > 7 ? 4 * width - 14 : 2 * width);
    if (gain > best->gain)
        *best = (struct match){at - before, from - before, length, gain};
}

/* The first copy that pays, or a better one that starts just after it. Its length is 0 if there is
 * none. */
static struct match next_match(const struct matcher *matcher)
{
    struct match best = {.at = 8 * matcher->block.size};
    size_t end = best.at;
    for (size_t at = matcher->done; at < end; at++) {
        bool had_none = !best.length;
        size_t in_step = matcher->base_done + at - matcher->done;
        if (in_step < 8 * matcher->base.size)
            try_match(matcher, at, in_step, &best);
        uint32_t link = matcher->buckets[bucket_of(bits_at(matcher->block, at))];
        for (unsigned i = 0; link && i < MOST_PROBES; i++, link = matcher->earlier[link - 1])
            try_match(matcher, at, (size_t)(link - 1) * STRIDE, &best);
        if (had_none && best.length)
            end = MIN(end, at + 3 * (size_t)STRIDE);
    }
    return best;
}

static bool find_edits(struct matcher *matcher)
{
    while (matcher->done < 8 * matcher->block.size) {
        struct match match = next_match(matcher);
        struct edit edit = {{[LITERAL] = (uint32_t)(match.at - matcher->done)}};
        if (match.length) {
            edit.fields[SHIFT] = shift_of(matcher, match.at, match.from);
            edit.fields[COPY] = (uint32_t)match.length - 1;
        }
        if (!vec_push(&matcher->edits, edit))
            return false;
        matcher->done = match.at + match.length;
        matcher->base_done = match.from + match.length;
    }
    return true;
}

static unsigned best_order(const struct matcher *matcher, unsigned field)
{
    unsigned best = 0;
    size_t least = SIZE_MAX;
    for (unsigned order = 0; order < 1 << ORDER_BITS; order++) {
        size_t bits = 0;
        for (size_t i = 0; i < matcher->edits.count; i++)
            bits += 2 * width_of(matcher->edits.items[i].fields[field] + (1U << order)) - order;
        if (bits < least) {
            least = bits;
            best = order;
        }
    }
    return best;
}

static void put_ordered(struct bit_writer *writer, uint32_t value, unsigned order)
{
    value += 1U << order;
    put_bits(writer, 0, width_of(value) - order - 1);
    put_bits(writer, value, width_of(value));
}

static void put_edits(const struct matcher *matcher, struct bit_writer *writer)
{
    unsigned orders[FIELDS];
    for (unsigned field = 0; field < FIELDS; field++) {
        orders[field] = best_order(matcher, field);
        put_bits(writer, orders[field], ORDER_BITS);
    }
    put_ordered(writer, zigzag((uint32_t)(matcher->block.size - matcher->base.size)), SIZE_ORDER);
    struct bit_reader block = {matcher->block.data, matcher->block.size, 0};
    for (size_t i = 0; i < matcher->edits.count; i++) {
        const uint32_t *fields = matcher->edits.items[i].fields;
        put_ordered(writer, fields[LITERAL], orders[LITERAL]);
        copy_bits(writer, &block, fields[LITERAL]);
        if (block.position == 8 * block.size)
            break;
        put_ordered(writer, fields[SHIFT], orders[SHIFT]);
        put_ordered(writer, fields[COPY], orders[COPY]);
        block.position += fields[COPY] + (size_t)1;
    }
    bits_flush(writer);
}

bool bit_difference_make(struct bytes base, struct bytes block, struct buffer *ret)
{
    struct matcher matcher = {base, .block = block};
    struct bit_writer writer = {.bytes = *ret};
    bool ok = index_base(&matcher) && find_edits(&matcher);
    if (ok)
        put_edits(&matcher, &writer);
    *ret = writer.bytes;
    free(matcher.buckets);
    free(matcher.edits.items);
    return ok && !ret->failed;
}

static inline uint32_t read_ordered(struct bit_reader *reader, unsigned order)
{
    unsigned zeros = (unsigned)__builtin_clzll(peek_bits(reader) | 1);
    if (zeros + order > 31) {
        bits_fail(reader);
        return 0;
    }
    reader->position += zeros;
    return (uint32_t)read_bits(reader, zeros + order + 1) - (1U << order);
}

/* Copy bits that lie inside `source` to bit `at` of `out`. Up to 15 bytes after them are spoiled.
 */
static inline void append_bits(uint8_t *out, size_t at, struct bytes source, size_t from,
                               size_t count)
{
    unsigned kept = at % 8;
    out += at / 8;
    uint64_t word = (uint64_t)(*out & 0xff00 >> kept) << 56 | bits_at(source, from) >> kept;
    word = htobe64(word);
    memcpy(out, &word, sizeof(word));
    if (count + kept <= STEP_BITS)
        return;

    size_t end = from + count;
    from += STEP_BITS - kept;
    out += STEP_BITS / 8;
    unsigned shift = from % 8;
    for (size_t last = MIN(end, 8 * (source.size - MIN(source.size, 8))); from < last; from += 64) {
        const uint8_t *in = source.data + from / 8;
        memcpy(&word, in, sizeof(word));
        word = htobe64(be64toh(word) << shift | (uint64_t)(in[8] >> (8 - shift)));
        memcpy(out, &word, sizeof(word));
        out += sizeof(word);
    }
    for (; from < end; from += 8)
        *out++ = (uint8_t)(bits_at(source, from) >> 56);
}

static bool apply_edits(struct bytes base, struct bit_reader reader, const unsigned orders[FIELDS],
                        uint8_t *out, size_t total)
{
    struct bytes edits = {reader.data, reader.size};
    uint32_t from = 0;
    for (size_t at = 0; at < total;) {
        uint32_t count = read_ordered(&reader, orders[LITERAL]);
        if (count > total - at || reader.position + count > 8 * edits.size)
            return false;
        append_bits(out, at, edits, reader.position, count);
        reader.position += count;
        at += count;
        if (at == total)
            break;
        from += count + unzigzag(read_ordered(&reader, orders[SHIFT]));
        count = read_ordered(&reader, orders[COPY]) + 1;
        if (count > total - at || (uint64_t)from + count > 8 * base.size)
            return false;
        append_bits(out, at, base, from, count);
        from += count;
        at += count;
    }
    return (reader.position + 7) / 8 == edits.size;
}

enum fault bit_difference_apply(struct bytes base, struct bytes edits, struct buffer *ret)
{
    enum { SPOILED = 16 };
    struct bit_reader reader = {edits.data, edits.size, 0};
    unsigned orders[FIELDS];
    for (unsigned field = 0; field < FIELDS; field++)
        orders[field] = (unsigned)read_bits(&reader, ORDER_BITS);
    size_t size = (uint32_t)base.size + unzigzag(read_ordered(&reader, SIZE_ORDER));
    buffer_reset(ret);
    if (!size || size > BLOCK_MAX_SIZE || base.size > BLOCK_MAX_SIZE)
        return FAULT_CORRUPT;
    if (!buffer_reserve(ret, size + SPOILED))
        return FAULT_NOMEM;
    ret->data[0] = 0;
    if (!apply_edits(base, reader, orders, ret->data, 8 * size))
        return FAULT_CORRUPT;
    ret->size = size;
    return FAULT_NONE;
}
