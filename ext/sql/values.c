#include "ext/sql/values.h"

#include <unistr.h>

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
