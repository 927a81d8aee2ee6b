#include "tools/cli/address_list.h"

#include <unistr.h>

#include "schema/base/words.h"
#include "tools/cli/cli.h"

enum { MAX_REPORTED = 10, MAX_WORD_SIZE = 48, MAX_NAME_SIZE = 4096 };

/* WinDbg writes ffff8000`12345678, source code 0x1234_5678, and objdump a colon after it. */
static bool parse_word(struct bytes word, uint64_t *ret)
{
    if (word.size >= MAX_WORD_SIZE)
        return false;
    struct bytes text = word;
    hex_strip_prefix(&text);
    if (hex_parse_u64(text, ret))
        return true;
    uint8_t digits[MAX_WORD_SIZE];
    text = (struct bytes){digits, 0};
    word.size -= word.data[word.size - 1] == ':';
    for (size_t i = 0; i < word.size; i++)
        if (word.data[i] != '`' && (word.data[i] != '_' || !i))
            digits[text.size++] = word.data[i];
    hex_strip_prefix(&text);
    return hex_parse_u64(text, ret);
}

static void report_word(struct address_list *list, struct bytes word)
{
    if (list->bad_words++ >= MAX_REPORTED)
        return;
    char shown[MAX_WORD_SIZE + 1] = "";
    for (size_t i = 0; i < MIN(word.size, MAX_WORD_SIZE); i++)
        shown[i] = (char)(word.data[i] ?: '?');
    const char *cause = "is not an address: write up to 16 hex digits, with or without 0x";
    if (list->resolve && text_has(word, "+"))
        cause = "is not an address: no function or section has that name, or several do";
    if (list->name)
        say("%s, line %zu: '%s' %s", list->name, list->line + 1, shown, cause);
    else
        say("'%s' %s", shown, cause);
}

static void add_word(struct address_list *list, struct bytes word)
{
    uint64_t address;
    bool may_be_name = list->resolve && word.size < MAX_NAME_SIZE && text_has(word, "+");
    if (parse_word(word, &address) || (may_be_name && list->resolve(list->context, word, &address)))
        need_memory(vec_push(&list->addresses, address));
    else if (!text_is(word, "```")) /* a Markdown fence */
        report_word(list, word);
}

/* What web pages and editors leave in text. */
static size_t invisible_size(struct bytes text)
{
    enum { NO_BREAK = 0xa0, ZERO_WIDTH = 0x200b, NARROW_NO_BREAK = 0x202f, ORDER_MARK = 0xfeff };
    ucs4_t character;
    int size = u8_mbtoucr(&character, text.data, text.size);
    bool is_invisible = character == NO_BREAK || character == ZERO_WIDTH ||
                        character == NARROW_NO_BREAK || character == ORDER_MARK;
    return is_invisible ? (size_t)size : 0;
}

/* Of the one that `text` starts with, or 0. */
static inline size_t separator_size(struct bytes text)
{
    static const bool separates[0x80] = {
        ['\t' ... '\r'] = true, ['\x1a'] = true, [' '] = true, [','] = true, [';'] = true,
        ['"'] = true,           ['\''] = true,   ['['] = true, [']'] = true, ['('] = true,
        [')'] = true,           ['<'] = true,    ['>'] = true, ['{'] = true, ['}'] = true,
        ['|'] = true,           ['#'] = true};
    return text.data[0] < 0x80 ? separates[text.data[0]] : invisible_size(text);
}

/* Take a word, a comment or a separator. False if it may go on in text that is yet to come. */
static bool take_item(struct address_list *list, struct bytes *text, bool is_last)
{
    size_t size = 0;
    while (size < text->size && !separator_size(text_from(*text, size)))
        size++;
    if (size == text->size && !is_last)
        return false;
    if (size) {
        add_word(list, text_before(*text, size));
        *text = text_from(*text, size);
        return true;
    }
    uint8_t first = text->data[0];
    if (first != '#' && first != '\r') {
        list->line += first == '\n';
        *text = text_from(*text, separator_size(*text));
        return true;
    }
    struct bytes comment;
    if (!take_line(text, is_last, &comment))
        return false;
    list->line++;
    return true;
}

/* Keep what is unfinished. Of a long word or comment, the start says what it is, and the last two
 * bytes may begin what ends it. */
static void keep_unfinished(struct buffer *text, struct bytes rest)
{
    enum { TAIL_SIZE = 2, KEPT_SIZE = MAX_NAME_SIZE + 1 + TAIL_SIZE };
    buffer_keep(text, rest);
    if (text->size <= KEPT_SIZE)
        return;
    text->data[MAX_NAME_SIZE] = '?';
    memmove(text->data + KEPT_SIZE - TAIL_SIZE, text->data + text->size - TAIL_SIZE, TAIL_SIZE);
    text->size = KEPT_SIZE;
}

bool address_list_feed(struct address_list *list, struct bytes more, bool is_last,
                       struct error *error)
{
    if (!text_decode(&list->decoder, more, is_last, &list->text, error))
        return false;
    struct bytes text = buffer_bytes(&list->text);
    while (text.size && take_item(list, &text, is_last))
        continue;
    keep_unfinished(&list->text, text);
    return true;
}

bool address_list_add_argument(struct address_list *list, const char *argument, struct error *error)
{
    struct bytes text = bytes_of_string(argument);
    uint64_t address;
    if (!list->resolve || !text.size || parse_word(text, &address) ||
        !list->resolve(list->context, text, &address))
        return address_list_feed(list, text, true, error);
    return vec_push(&list->addresses, address) || fail_nomem(error);
}

void address_list_clear(struct address_list *list)
{
    free(list->addresses.items);
    free(list->text.data);
    text_decoder_clear(&list->decoder);
}
