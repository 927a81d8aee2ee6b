#include "ext/sql/values.h"

#include <unistr.h>

enum { QUOTED_MAX_SIZE = 80 };

#define BY_PATH "(SELECT build_id FROM sym_builds WHERE path LIKE '%%/FILE_NAME')"

/* How much of a text a message quotes. Hosts reject a message that has half a UTF-8 character. */
static int quoted_size(struct bytes text)
{
    size_t size = MIN(text.size, QUOTED_MAX_SIZE);
    const uint8_t *bad = u8_check(text.data, size);
    return (int)(bad ? (size_t)(bad - text.data) : size);
}

bool value_read(sqlite3_value *value, struct value *ret, struct error *error)
{
    *ret = (struct value){.type = sqlite3_value_type(value)};
    if (ret->type == SQLITE_INTEGER) {
        ret->integer = sqlite3_value_int64(value);
    } else if (ret->type == SQLITE_FLOAT) {
        ret->real = sqlite3_value_double(value);
    } else if (ret->type != SQLITE_NULL) {
        bool is_text = ret->type == SQLITE_TEXT;
        const uint8_t *data = is_text ? sqlite3_value_text(value) : sqlite3_value_blob(value);
        size_t size = (size_t)sqlite3_value_bytes(value);
        if (!data && (is_text || size))
            return fail_nomem(error);
        ret->bytes = (struct bytes){data ? data : (const uint8_t *)"", size};
    }
    return true;
}

bool value_to_key(const struct value *value, struct build_key *ret, struct error *error)
{
    if (value->type == SQLITE_BLOB)
        build_id_set(&ret->id, value->bytes);
    else if (value->type != SQLITE_TEXT)
        return fail(error, FAULT_INVALID,
                    "a build id cannot be a number: write it as quoted hex text or as a blob, and "
                    "keep it in a TEXT or BLOB column");
    else if (!build_id_parse(value->bytes, &ret->id))
        return fail(error, FAULT_INVALID,
                    "'%.*s' is not a build id: write hex digits, a blob, or a Go build id; for a "
                    "file, " BY_PATH,
                    quoted_size(value->bytes), value->bytes.data);
    build_key_finish(ret);
    return true;
}

static bool note_known(struct engine *engine, struct build *build, void *context,
                       struct error *error)
{
    (void)engine, (void)error;
    *(bool *)context = build->layer_count > 0;
    return true;
}

bool value_to_build(struct engine *engine, const struct value *value, struct build_key *ret,
                    struct error *error)
{
    if (!value_to_key(value, ret, error))
        return false;
    if (value->type != SQLITE_TEXT || !memchr(value->bytes.data, '/', value->bytes.size) ||
        build_id_has_go_form(&ret->id))
        return true;
    /* Go's linker takes any text as the id, so this may still be one. */
    bool is_known;
    if (!engine_read(engine, ret, note_known, &is_known, error))
        return false;
    if (is_known)
        return true;
    return fail(error, FAULT_INVALID, "'%.*s' is a path, not a build id: write the id, or " BY_PATH,
                quoted_size(value->bytes), value->bytes.data);
}

bool value_to_address(const struct value *value, uint64_t *ret, struct error *error)
{
    if (value->type == SQLITE_INTEGER) {
        *ret = (uint64_t)value->integer;
        return true;
    }
    if (value->type == SQLITE_FLOAT)
        return fail(error, FAULT_INVALID,
                    "the address %.17g is a REAL, which may have lost bits: write an integer "
                    "(negative from 2^63 up) or hex text such as '0xffffffff81000000'",
                    value->real);
    if (value->type != SQLITE_TEXT)
        return fail(error, FAULT_INVALID,
                    "an address cannot be a blob: write an integer or hex text such as '0x401000'");
    struct bytes text = bytes_trim(value->bytes);
    if (hex_strip_prefix(&text) && hex_parse_u64(text, ret))
        return true;
    return fail(error, FAULT_INVALID,
                "the text '%.*s' is not an address: write an integer, or up to 16 hex digits after "
                "0x, such as '0x401000' ('0x' || addr for hex, CAST(addr AS INTEGER) for decimal)",
                quoted_size(value->bytes), value->bytes.data);
}

void result_value(sqlite3_context *context, const struct value *value)
{
    const char *data = value->bytes.size ? (const char *)value->bytes.data : "";
    if (value->type == SQLITE_INTEGER)
        sqlite3_result_int64(context, value->integer);
    else if (value->type == SQLITE_FLOAT)
        sqlite3_result_double(context, value->real);
    else if (value->type == SQLITE_TEXT)
        sqlite3_result_text(context, data, (int)value->bytes.size, SQLITE_TRANSIENT);
    else if (value->type == SQLITE_BLOB)
        sqlite3_result_blob(context, data, (int)value->bytes.size, SQLITE_TRANSIENT);
}

/* Python fails a whole query over one byte that is not UTF-8, as in a Latin-1 directory name. */
void result_known_text(sqlite3_context *context, struct bytes text)
{
    struct buffer repaired = {0};
    if (!is_ascii(text)) {
        put_valid_utf8(&repaired, text.data);
        put_u8(&repaired, 0);
        text.data = repaired.data;
    }
    if (repaired.failed)
        sqlite3_result_error_nomem(context);
    else if (text.size) /* Given no size, SQLite copies the NUL too, and need not add it later. */
        sqlite3_result_text(context, (const char *)text.data, -1, SQLITE_TRANSIENT);
    free(repaired.data);
}

void result_known_number(sqlite3_context *context, uint32_t number)
{
    if (number)
        sqlite3_result_int64(context, number);
}

static void return_text(void *data)
{
    item_release((struct item *)((char *)data - offsetof(struct text, data)));
}

void result_cached_text(sqlite3_context *context, struct text *text)
{
    if (!text || !text->size)
        return;
    if (!text->is_ascii && u8_check((const uint8_t *)text->data, text->size)) {
        result_known_text(context, text_bytes(text));
        return;
    }
    item_hold(&text->item);
    sqlite3_result_text(context, text->data, (int)text->size, return_text);
}

void result_demangled(sqlite3_context *context, struct engine *engine, struct text *name)
{
    struct text *shown = name_shown(engine, name);
    if (shown)
        result_cached_text(context, shown);
    else
        sqlite3_result_error_nomem(context);
}

int fault_to_sqlite(enum fault fault)
{
    /* Plain SQLITE_CORRUPT would make the host distrust its own database. */
    if (fault == FAULT_CORRUPT)
        return SQLITE_CORRUPT_VTAB;
    if (fault == FAULT_INTERRUPTED)
        return SQLITE_INTERRUPT;
    return fault == FAULT_NOMEM ? SQLITE_NOMEM : SQLITE_ERROR;
}

void result_failure(sqlite3_context *context, const struct error *error)
{
    if (error->fault == FAULT_NOMEM) {
        sqlite3_result_error_nomem(context);
        return;
    }
    sqlite3_result_error(context, error->message, -1);
    sqlite3_result_error_code(context, fault_to_sqlite(error->fault));
}
