#include "tools/cli/address_list.h"

#include "tools/cli/cli.h"

enum { MAX_REPORTED = 10, BYTE_ORDER_MARK = 0xfeff, NO_BREAK_SPACE = 0xa0 };

/* WinDbg writes ffff8000`12345678, source code 0x1234_5678, and objdump a colon after it. */
static bool parse_word(const char *word, size_t size, uint64_t *ret)
{
    uint8_t digits[ADDRESS_WORD_SIZE];
    struct bytes text = {digits, 0};
    size -= word[size - 1] == ':';
    for (size_t i = 0; i < size; i++)
        if (word[i] != '`' && (word[i] != '_' || !i))
            digits[text.size++] = (uint8_t)word[i];
    hex_strip_prefix(&text);
    return hex_parse_u64(text, ret);
}

void address_list_end(struct address_list *list)
{
    size_t size = list->word_size;
    uint64_t address;
    list->word_size = 0;
    if (!size || (size == 3 && !memcmp(list->word, "```", 3))) /* a Markdown fence */
        return;
    if (size < ADDRESS_WORD_SIZE && parse_word(list->word, size, &address)) {
        need_memory(vec_push(&list->addresses, address));
    } else if (list->bad_words++ < MAX_REPORTED) {
        const char *cause = "is not an address: write up to 16 hex digits, with or without 0x";
        if (list->source)
            say("%s, line %zu: '%.*s' %s", list->source, list->line + 1, (int)size, list->word,
                cause);
        else
            say("'%.*s' %s", (int)size, list->word, cause);
    }
}

/* What web pages and editors leave in UTF-8 text: no-break spaces, and byte order marks. */
static void drop_invisible_end(struct address_list *list)
{
    static const char *const marks[] = {"\xef\xbb\xbf", "\xc2\xa0", "\xe2\x80\x8b", "\xe2\x80\xaf"};
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        size_t size = strlen(marks[i]);
        if (list->word_size >= size &&
            !memcmp(list->word + list->word_size - size, marks[i], size)) {
            list->word_size -= size;
            address_list_end(list);
        }
    }
}

static void take(struct address_list *list, uint8_t byte)
{
    static const char separators[] = " \t\r\n\v\f\x1a,;\"'[]()<>{}|#";
    if (hex_digit(byte) < 0 && memchr(separators, byte, sizeof(separators) - 1)) {
        address_list_end(list);
        list->line += byte == '\n';
        list->in_comment = byte == '#' || (list->in_comment && byte != '\n' && byte != '\r');
    } else if (!list->in_comment && list->word_size < ADDRESS_WORD_SIZE) {
        list->word[list->word_size++] = (char)(byte ?: '?');
        if (byte >= 0x80)
            drop_invisible_end(list);
    }
}

/* Take the lines at the start that hold an address and nothing else, and give their size. */
static size_t take_plain_lines(struct address_list *list, struct bytes text)
{
    enum { MAX_LINE = 19 };
    size_t taken = 0;
    while (text.size - taken >= MAX_LINE) {
        const uint8_t *line = text.data + taken,
                      *first = line + (line[0] == '0' && line[1] == 'x' ? 2 : 0);
        uint64_t address = 0;
        size_t count = 0;
        for (; count < 16 && hex_digit(first[count]) >= 0; count++)
            address = address << 4 | (uint64_t)((first[count] & 15) + (first[count] >> 6) * 9);
        if (!count || first[count] != '\n')
            break;
        need_memory(vec_push(&list->addresses, address));
        list->line++;
        taken += (size_t)(first - line) + count + 1;
    }
    list->offset += taken;
    return taken;
}

void address_list_feed(struct address_list *list, struct bytes text)
{
    for (size_t i = 0; i < text.size; i++, list->offset++) {
        if (list->encoding == BYTES && !list->word_size && !list->in_comment &&
            (i += take_plain_lines(list, (struct bytes){text.data + i, text.size - i})) ==
                text.size)
            break;
        uint8_t byte = text.data[i];
        if (!list->offset && byte >= 0xfe)
            list->encoding = byte == 0xff ? UTF16_LITTLE : UTF16_BIG;
        if (list->encoding == BYTES) {
            take(list, byte);
        } else if (list->offset % 2 == 0) {
            list->held = byte;
        } else {
            int unit =
                list->encoding == UTF16_LITTLE ? byte << 8 | list->held : list->held << 8 | byte;
            if (unit == BYTE_ORDER_MARK || unit == NO_BREAK_SPACE)
                unit = ' ';
            take(list, unit < 0x80 ? (uint8_t)unit : '?');
        }
    }
}
