#include "tools/output/json.h"

#include <unistr.h>
#include <yajl/yajl_gen.h>

#include "schema/base/words.h"
#include "tools/output/text.h"

static size_t unescaped_size(const struct json *json, struct bytes text)
{
    const uint8_t *bracket = NULL;
    if (json->style == JSON_IN_SCRIPT)
        bracket = memchr(text.data, '<', text.size);
    if (bracket)
        text.size = (size_t)(bracket - text.data);
    return harmless_size(text);
}

/* yajl escapes only what JSON demands, and hands over the rest of a string as it is. */
static void put_escaped(const struct json *json, struct bytes text)
{
    for (;;) {
        size_t size = unescaped_size(json, text);
        put_bytes(json->out, text.data, size);
        if (size == text.size)
            return;
        ucs4_t character;
        int length = u8_mbtoucr(&character, text.data + size, text.size - size);
        put_format(json->out, "\\u%04x", character);
        size += length > 0 ? (size_t)length : 1;
        text = text_from(text, size);
    }
}

static void put_output(void *context, const char *text, size_t size)
{
    const struct json *json = context;
    /* Any line break in a string is escaped by now, so this one is indentation. */
    if (json->is_escaping && !(size == 1 && *text == '\n'))
        put_escaped(json, (struct bytes){(const uint8_t *)text, size});
    else if (size == 1)
        put_u8(json->out, (uint8_t)*text);
    else
        put_bytes(json->out, text, size);
}

void json_begin(struct json *json, struct buffer *out, enum json_style style)
{
    *json = (struct json){yajl_gen_alloc(NULL), out, .style = style};
    if (!json->writer) {
        out->failed = true;
        return;
    }
    yajl_gen_config(json->writer, yajl_gen_print_callback, put_output, json);
    yajl_gen_config(json->writer, yajl_gen_beautify, style == JSON_INDENTED);
    yajl_gen_config(json->writer, yajl_gen_indent_string, "  ");
}

void json_end(struct json *json)
{
    if (!json->writer)
        return;
    if (json->style != JSON_INDENTED) /* there yajl has ended the line */
        put_u8(json->out, '\n');
    yajl_gen_free(json->writer);
    json->writer = NULL;
}

/* yajl has no style between one line and a line for every value. */
static void break_line_before_bracket(struct buffer *out)
{
    if (out->failed)
        return;
    uint8_t bracket = out->data[out->size - 1];
    out->data[out->size - 1] = '\n';
    put_u8(out, bracket);
}

void json_begin_rows(struct json *json, struct buffer *out)
{
    json_begin(json, out, JSON_COMPACT);
    json_open_array(json, NULL);
}

void json_end_rows(struct json *json)
{
    json_close_array(json);
    break_line_before_bracket(json->out);
    json_end(json);
}

void json_open_row(struct json *json)
{
    json_open_object(json, NULL);
    break_line_before_bracket(json->out);
}

/* False if there is no writer for the value. */
static bool put_key(struct json *json, const char *key)
{
    if (!json->writer)
        return false;
    if (key)
        yajl_gen_string(json->writer, (const uint8_t *)key, strlen(key));
    return true;
}

void json_open_object(struct json *json, const char *key)
{
    if (put_key(json, key))
        yajl_gen_map_open(json->writer);
}

void json_close_object(struct json *json)
{
    if (json->writer)
        yajl_gen_map_close(json->writer);
}

void json_open_array(struct json *json, const char *key)
{
    if (put_key(json, key))
        yajl_gen_array_open(json->writer);
}

void json_close_array(struct json *json)
{
    if (json->writer)
        yajl_gen_array_close(json->writer);
}

void json_raw(struct json *json, const char *key, struct bytes value)
{
    /* yajl takes a number's text unchecked. */
    if (put_key(json, key))
        yajl_gen_number(json->writer, (const char *)value.data, value.size);
}

void json_empty_array(struct json *json, const char *key)
{
    json_raw(json, key, bytes_of_string("[]"));
}

void put_json_string(struct buffer *out, const char *text)
{
    struct bytes plain = {(const uint8_t *)text, text ? strcspn(text, "\"\\") : 0};
    if (text && !text[plain.size] && harmless_size(plain) == plain.size) {
        put_u8(out, '"');
        put_bytes(out, plain.data, plain.size);
        put_u8(out, '"');
        return;
    }
    struct json json;
    json_begin(&json, out, JSON_COMPACT);
    json_string(&json, NULL, text);
    if (json.writer)
        yajl_gen_free(json.writer);
}

void json_string(struct json *json, const char *key, const char *text)
{
    if (!text) {
        json_null(json, key);
        return;
    }
    if (!put_key(json, key))
        return;
    struct bytes bytes = bytes_of_string(text);
    json->is_escaping = unescaped_size(json, bytes) < bytes.size;
    yajl_gen_string(json->writer, bytes.data, bytes.size);
    json->is_escaping = false;
}

void json_hex(struct json *json, const char *key, uint64_t number)
{
    char memory[NUMBER_TEXT_SIZE];
    struct bytes text = format_hex(number, memory);
    if (put_key(json, key))
        yajl_gen_string(json->writer, text.data, text.size);
}

void json_signed(struct json *json, const char *key, int64_t number)
{
    if (put_key(json, key))
        yajl_gen_integer(json->writer, number);
}

void json_unsigned(struct json *json, const char *key, uint64_t number)
{
    char memory[NUMBER_TEXT_SIZE];
    struct bytes text = format_decimal(number, memory);
    if (put_key(json, key))
        yajl_gen_number(json->writer, (const char *)text.data, text.size);
}

void json_real(struct json *json, const char *key, double number)
{
    if (put_key(json, key))
        yajl_gen_double(json->writer, number);
}

void json_optional(struct json *json, const char *key, uint64_t number, bool is_known)
{
    if (is_known)
        json_unsigned(json, key, number);
    else
        json_null(json, key);
}

void json_bool(struct json *json, const char *key, bool value)
{
    if (put_key(json, key))
        yajl_gen_bool(json->writer, value);
}

void json_null(struct json *json, const char *key)
{
    if (put_key(json, key))
        yajl_gen_null(json->writer);
}
