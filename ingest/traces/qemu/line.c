#include "ingest/traces/qemu/line.h"

#include <ctype.h>

/* One more than the value of each hex digit. Nearly all of a log is such digits. */
static const uint8_t DIGITS[256] = {
    ['0'] = 1, 2,  3,  4,  5,  6,          7,  8,  9,  10, ['a'] = 11,
    12,        13, 14, 15, 16, ['A'] = 11, 12, 13, 14, 15, 16,
};

static inline bool take(struct reader *reader, const char *text)
{
    size_t size = strlen(text);
    if (reader_left(reader) < size || memcmp(reader->at, text, size) != 0)
        return false;
    reader->at += size;
    return true;
}

static size_t skip_spaces(struct reader *reader)
{
    size_t count = 0;
    while (take(reader, " "))
        count++;
    return count;
}

/* Gives how many there were. */
static inline size_t take_digits(struct reader *reader, uint64_t *ret)
{
    const uint8_t *start = reader->at, *at = start;
    uint64_t value = 0;
    for (; at < reader->end && DIGITS[*at]; at++)
        value = value << 4 | (DIGITS[*at] - 1U);
    reader->at = at;
    *ret = value;
    return (size_t)(at - start);
}

static inline bool take_hex(struct reader *reader, uint64_t *ret)
{
    take(reader, "0x");
    size_t count = take_digits(reader, ret);
    return count && count <= 16;
}

static bool take_symbol(struct reader *reader, struct qemu_line *line)
{
    const uint8_t *bracket = memchr(reader->at, ']', reader_left(reader));
    if (!bracket)
        return false;
    reader->at = bracket + 1;
    skip_spaces(reader);
    line->symbol = read_bytes(reader, reader_left(reader));
    return true;
}

/* The CPU is decimal, but only has to be told from the others. */
static enum qemu_line_kind parse_execution(struct reader *reader, struct qemu_line *line)
{
    uint64_t base;
    if (!take_digits(reader, &line->cpu) || !take(reader, ": "))
        return QEMU_OTHER;
    bool ok = take_hex(reader, &line->host) && take(reader, " [") && take_hex(reader, &base) &&
              take(reader, "/") && take_hex(reader, &line->address) && take(reader, "/") &&
              take_symbol(reader, line);
    return ok ? QEMU_EXECUTION : QEMU_DAMAGED;
}

/* Bytes come in groups with one space between, and two or more before the mnemonic. Some
 * disassemblers print none, and have mnemonics that look like them: "ba  0x1000", "addc  %g1". */
static size_t count_bytes(struct reader *reader)
{
    size_t size = 0, gap;
    do {
        uint64_t value;
        size_t digits = take_digits(reader, &value);
        if (!digits || digits % 2)
            return 0;
        size += digits / 2;
        gap = skip_spaces(reader);
    } while (gap == 1);
    if (!reader_left(reader))
        return size;
    return gap && (isalpha(*reader->at) || *reader->at == '.') ? size : 0;
}

static enum qemu_line_kind parse_rest(struct reader *reader, struct qemu_line *line)
{
    if (take(reader, "0x")) {
        if (!take_hex(reader, &line->address) || !take(reader, ":"))
            return QEMU_OTHER;
        skip_spaces(reader);
        line->size = count_bytes(reader);
        return QEMU_INSTRUCTION;
    }
    if (take(reader, "OBJD-T: ")) {
        line->size = count_bytes(reader);
        return QEMU_DUMP;
    }
    if (take(reader, "IN:"))
        return QEMU_LISTING;
    if (take(reader, "Stopped execution of TB chain before ")) {
        bool ok =
            take_hex(reader, &line->host) && take(reader, " [") && take_hex(reader, &line->address);
        return ok ? QEMU_STOPPED : QEMU_DAMAGED;
    }
    if (take(reader, "Linking TBs "))
        return QEMU_LINK;
    bool is_start = take(reader, "start_code ");
    if (is_start || take(reader, "end_code ")) {
        skip_spaces(reader);
        if (!take_hex(reader, &line->address))
            return QEMU_OTHER;
        return is_start ? QEMU_START_CODE : QEMU_END_CODE;
    }
    if (take(reader, "host mmap_min_addr=") || take(reader, "Locating guest address space") ||
        take(reader, "page layout changed following"))
        return QEMU_PAGES;
    return reader_left(reader) ? QEMU_OTHER : QEMU_BLANK;
}

struct qemu_line qemu_line_parse(struct bytes text)
{
    struct reader reader = reader_at(text, 0, false);
    while (reader.end > reader.at && reader.end[-1] == ' ')
        reader.end--;
    struct qemu_line line = {0};
    line.kind =
        take(&reader, "Trace ") ? parse_execution(&reader, &line) : parse_rest(&reader, &line);
    return line;
}
