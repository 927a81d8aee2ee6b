#include "ext/query/column_values.h"

#include <unistr.h>

#include "ext/engine/engine.h"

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
        return real_to_address(value->real, ret) ||
               fail(error, FAULT_INVALID,
                    "the address %.17g is a REAL that is not whole, or may have lost bits: write "
                    "an integer "
                    "(negative from 2^63 up) or hex text such as '0xffffffff81000000'",
                    value->real);
    if (value->type != SQLITE_TEXT)
        return fail(error, FAULT_INVALID,
                    "an address cannot be a blob: write an integer or hex text such as '0x401000'");
    struct bytes text = bytes_trim(value->bytes);
    if (hex_strip_prefix(&text) && hex_parse_u64(text, ret))
        return true;
    return fail(
        error, FAULT_INVALID,
        "the text '%.*s' is not an address: write an integer, or up to 16 hex digits after "
        "0x, such as '0x401000' (sym_address(addr) for hex, CAST(addr AS INTEGER) for decimal)",
        quoted_size(value->bytes), value->bytes.data);
}

bool text_to_address(struct bytes text, uint64_t *ret, struct error *error)
{
    struct bytes digits = bytes_trim(text);
    hex_strip_prefix(&digits);
    return hex_parse_u64(digits, ret) ||
           fail(error, FAULT_INVALID,
                "'%.*s' is not an address: write up to 16 hex digits, with or without 0x",
                quoted_size(text), text.data);
}

bool value_to_stack(const struct value *value, address_stack *ret, struct error *error)
{
    uint64_t address;
    ret->count = 0;
    if (value->type == SQLITE_TEXT)
        return stack_from_text(value->bytes, ret, error);
    if (value->type == SQLITE_BLOB)
        return stack_from_blob(value->bytes, ret, error);
    return value_to_address(value, &address, error) &&
           (vec_push(ret, address) || fail_nomem(error));
}

bool value_to_map(struct engine *engine, const struct value *value, struct process_map **map,
                  struct error *error)
{
    process_map_release(*map);
    *map = NULL;
    if (value->type != SQLITE_TEXT && value->type != SQLITE_BLOB)
        return fail(
            error, FAULT_INVALID,
            "the map must be the text of 'symlite maps' or of /proc/PID/maps, not a number");
    if (process_map_open(engine, value->bytes, map, error))
        return true;
    if (error->fault == FAULT_INVALID)
        error_prefix(error, "the map");
    return false;
}
