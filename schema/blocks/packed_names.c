#include "schema/blocks/packed_names.h"

/* A token is one of these, a copy after which the name ends, or a byte. */
enum token { END, COPY_AGAIN, COPY_NEAR, COPY_DICTIONARY, LAST_COPY = 3, FIRST_BYTE = 8 };

static inline unsigned class_of_byte(uint8_t byte)
{
    if ((uint8_t)(byte - 'a') < 26)
        return TEXT_LOWER;
    if ((uint8_t)(byte - '0') < 10)
        return TEXT_DIGIT;
    return byte == '_' ? TEXT_BAR : TEXT_OTHER;
}

struct name_reader {
    struct bit_reader bits;
    const struct codebook *book;
    uint8_t *piece, *at, *limit;
    uint64_t distance;
};

/* Most copies are short and of any size, which memcpy() pays for with a branch that it cannot
 * foresee. This may read and write COPY_SLACK bytes too many. */
static inline uint8_t *copy_roughly(uint8_t *to, const uint8_t *from, size_t size)
{
    size_t done = 0;
    do {
        uint8_t chunk[COPY_SLACK];
        memcpy(chunk, from + done, sizeof(chunk));
        memcpy(to + done, chunk, sizeof(chunk));
    } while ((done += COPY_SLACK) < size);
    return to + size;
}

static inline bool read_copy(struct name_reader *reader, unsigned kind)
{
    const struct codebook *book = reader->book;
    uint64_t size = read_number(&reader->bits, book, CODE_COPY_SIZE + kind - COPY_AGAIN);
    if (!size || size > (size_t)(reader->limit - reader->at))
        return false;
    if (kind == COPY_DICTIONARY) {
        uint64_t start = read_bits(&reader->bits, book->dictionary_bits);
        if (start + size > book->dictionary.size)
            return false;
        reader->at = copy_roughly(reader->at, book->dictionary.data + start, size);
        return true;
    }
    if (kind == COPY_NEAR)
        reader->distance = read_number(&reader->bits, book, CODE_DISTANCE);
    if (!reader->distance || reader->distance > (size_t)(reader->at - reader->piece))
        return false;
    const uint8_t *from = reader->at - reader->distance;
    if (size <= reader->distance)
        copy_roughly(reader->at, from, size);
    else
        for (size_t i = 0; i < size; i++)
            reader->at[i] = from[i];
    reader->at += size;
    return true;
}

static inline bool read_tokens(struct name_reader *reader)
{
    for (unsigned class = TEXT_START;;) {
        uint64_t token = read_number(&reader->bits, reader->book, CODE_TEXT + class);
        if (token >= FIRST_BYTE) {
            if (token >= 256 + FIRST_BYTE || reader->at == reader->limit)
                return false;
            class = class_of_byte(*reader->at++ = (uint8_t)token);
            continue;
        }
        if (token == END)
            return true;
        bool is_last = token > COPY_DICTIONARY;
        unsigned kind = (unsigned)token - (is_last ? LAST_COPY : 0);
        if (kind > COPY_DICTIONARY || !read_copy(reader, kind))
            return false;
        if (is_last)
            return true;
        class = TEXT_COPY;
    }
}

enum fault read_packed_name(struct bit_reader *bits, const struct codebook *book,
                            struct name_window *window)
{
    struct buffer *text = &window->text;
    if (!buffer_reserve(text, TEXT_MAX_SIZE + COPY_SLACK))
        return FAULT_NOMEM;
    uint8_t *name = text->data + text->size;
    size_t last_size = text->size - window->last; /* with its NUL */
    struct name_reader reader = {
        *bits, book, text->data + window->piece, name, name + TEXT_MAX_SIZE, last_size};
    if (last_size) {
        uint64_t shared = read_number(&reader.bits, book, CODE_SHARED);
        if (shared >= last_size)
            return FAULT_CORRUPT;
        reader.at = copy_roughly(name, text->data + window->last, shared);
    }
    if (!read_tokens(&reader) || bits_overrun(&reader.bits))
        return FAULT_CORRUPT;
    *reader.at++ = 0;
    window->last = text->size;
    text->size = (size_t)(reader.at - text->data);
    bits->position = reader.bits.position;
    return FAULT_NONE;
}

size_t common_prefix(const uint8_t *a, const uint8_t *b, size_t limit)
{
    size_t size = 0;
    for (uint64_t left, right; size + sizeof(left) <= limit; size += sizeof(left)) {
        memcpy(&left, a + size, sizeof(left));
        memcpy(&right, b + size, sizeof(right));
        if (left != right)
            return size + (size_t)__builtin_ctzll(le64toh(left ^ right)) / 8;
    }
    while (size < limit && a[size] == b[size])
        size++;
    return size;
}

void name_writer_start_piece(struct name_writer *writer)
{
    buffer_reset(&writer->window.text);
    name_window_start_piece(&writer->window);
    memset(writer->newest, 0, sizeof(writer->newest));
}

struct copy {
    unsigned kind;
    size_t size, source;
    int64_t gain; /* in bits, by a guess that is the same for any codebook */
};

static inline void consider(struct copy *best, unsigned kind, size_t size, size_t source,
                            int64_t bits)
{
    enum { BITS_PER_BYTE = 5, COPY_BITS = 8 };
    int64_t gain = (int64_t)size * BITS_PER_BYTE - COPY_BITS - bits;
    if (gain > best->gain)
        *best = (struct copy){kind, size, source, gain};
}

static struct copy find_copy(const struct name_writer *writer, const struct packing *packing,
                             size_t at, size_t distance)
{
    enum { TRIES = 12 };
    const uint8_t *text = writer->window.text.data, *wanted = text + at;
    size_t left = writer->window.text.size - 1 - at;
    struct copy best = {0};
    if (distance)
        consider(&best, COPY_AGAIN, common_prefix(wanted - distance, wanted, left), distance, 1);
    if (left < SHORTEST_COPY || best.size == left)
        return best;
    uint32_t from = writer->newest[text_hash(wanted, NAME_HASH_BITS)];
    for (int i = 0; from && i < TRIES && best.size < left; i++) {
        size_t back = at - --from;
        consider(&best, COPY_NEAR, common_prefix(text + from, wanted, left), back,
                 64 - __builtin_clzll(back));
        from = writer->older.items[from];
    }
    struct bytes dictionary = packing->book->dictionary;
    from = packing->newest[text_hash(wanted, DICTIONARY_HASH_BITS)];
    for (int i = 0; from && i < TRIES && best.size < left; i++) {
        from--;
        size_t limit = MIN(left, dictionary.size - from);
        consider(&best, COPY_DICTIONARY, common_prefix(dictionary.data + from, wanted, limit), from,
                 packing->book->dictionary_bits);
        from = packing->older[from];
    }
    return best;
}

static void index_text(struct name_writer *writer, size_t from, size_t end)
{
    for (size_t at = from; at < end && at + SHORTEST_COPY < writer->window.text.size; at++) {
        uint32_t *newest =
            &writer->newest[text_hash(writer->window.text.data + at, NAME_HASH_BITS)];
        writer->older.items[at] = *newest;
        *newest = (uint32_t)at + 1;
    }
}

static void put_copy(struct packed_writer *out, unsigned class, struct copy copy, bool is_last)
{
    put_symbol(out, CODE_TEXT + class, copy.kind + (is_last ? LAST_COPY : 0));
    put_number(out, CODE_COPY_SIZE + copy.kind - COPY_AGAIN, copy.size);
    if (copy.kind == COPY_NEAR)
        put_number(out, CODE_DISTANCE, copy.source);
    else if (copy.kind == COPY_DICTIONARY)
        put_bits(&out->bits, copy.source, out->packing->book->dictionary_bits);
}

/* From `at` to the window's end. */
static void put_tokens(struct name_writer *writer, struct packed_writer *out, size_t at,
                       size_t distance)
{
    enum { GOOD_SIZE = 32, BYTE_BITS = 4 };
    size_t end = writer->window.text.size - 1;
    unsigned class = TEXT_START;
    struct copy copy = find_copy(writer, out->packing, at, distance);
    while (at < end) {
        index_text(writer, at, at + 1);
        /* A byte first may lead to a better copy. */
        struct copy later = {0};
        if (copy.size < MIN(GOOD_SIZE, end - at))
            later = find_copy(writer, out->packing, at + 1, distance);
        if (!copy.size || later.gain > copy.gain + BYTE_BITS) {
            uint8_t byte = writer->window.text.data[at++];
            put_number(out, CODE_TEXT + class, byte < FIRST_BYTE ? 256U + byte : byte);
            class = class_of_byte(byte);
            copy = later;
            continue;
        }
        index_text(writer, at + 1, at + copy.size);
        at += copy.size;
        put_copy(out, class, copy, at == end);
        if (at == end)
            return;
        if (copy.kind == COPY_NEAR)
            distance = copy.source;
        class = TEXT_COPY;
        copy = find_copy(writer, out->packing, at, distance);
    }
    put_symbol(out, CODE_TEXT + class, END);
}

void put_packed_name(struct name_writer *writer, struct packed_writer *out, struct bytes name)
{
    struct name_window *window = &writer->window;
    size_t start = window->text.size, last_size = start - window->last, shared = 0;
    put_bytes(&window->text, name.data, name.size);
    put_u8(&window->text, 0);
    if (window->text.failed || !vec_reserve(&writer->older, window->text.size)) {
        out->failed = true;
        return;
    }
    if (last_size) {
        shared = common_prefix(window->text.data + window->last, name.data,
                               MIN(last_size - 1, name.size));
        put_number(out, CODE_SHARED, shared);
    }
    window->last = start;
    put_tokens(writer, out, start + shared, last_size);
}

void name_writer_clear(struct name_writer *writer)
{
    free(writer->window.text.data);
    free(writer->older.items);
}
