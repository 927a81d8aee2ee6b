/* JSON, appended to a buffer as it is made. The buffer may be written out and emptied between any
 * two calls, and its `failed` tells when memory has run out.
 *
 * Each value takes its key in the open object, or NULL in an array and at the top. Strings are fit
 * for a terminal: control characters and direction overrides are escaped, and a byte that is not
 * UTF-8 becomes U+FFFD. */
#pragma once

#include "schema/base/bytes.h"

enum json_style {
    JSON_COMPACT,
    JSON_INDENTED,
    JSON_IN_SCRIPT, /* compact, and with no '<', which could end an HTML script element */
};

/* It must not move between json_begin() and json_end(). */
struct json {
    struct yajl_gen_t *writer;
    struct buffer *out;
    enum json_style style;
    bool is_escaping;
};

/* One value goes between them. The end is a line break, and frees the writer. */
void json_begin(struct json *json, struct buffer *out, enum json_style style);
void json_end(struct json *json);

/* The same for what --json prints: one array, with a line for each object. */
void json_begin_rows(struct json *json, struct buffer *out);
void json_end_rows(struct json *json);

/* Open an object on a new line. */
void json_open_row(struct json *json);

void json_open_object(struct json *json, const char *key);
void json_close_object(struct json *json);
void json_open_array(struct json *json, const char *key);
void json_close_array(struct json *json);

/* A value that is JSON already. In the compact style, the rest of it may be appended to the buffer.
 */
void json_raw(struct json *json, const char *key, struct bytes value);

/* A string, or null, for such a value. */
void put_json_string(struct buffer *out, const char *text);

/* On one line, even where the style is indented. */
void json_empty_array(struct json *json, const char *key);

/* NULL is null. */
void json_string(struct json *json, const char *key, const char *text);

/* A string with 0x, since many readers lose the low bits of a large number. */
void json_hex(struct json *json, const char *key, uint64_t number);

void json_signed(struct json *json, const char *key, int64_t number);
void json_unsigned(struct json *json, const char *key, uint64_t number);

/* It must be finite. */
void json_real(struct json *json, const char *key, double number);

/* Null unless `is_known`. */
void json_optional(struct json *json, const char *key, uint64_t number, bool is_known);

void json_bool(struct json *json, const char *key, bool value);
void json_null(struct json *json, const char *key);
