/* sym_builds: a row for each build, however many archives hold it. */
#include <time.h>

#include "ext/query/inventory.h"
#include "ext/sql/functions.h"

enum {
    BUILD_ID,
    PATH,
    ARCH,
    HAS_LINES,
    HAS_UNWIND,
    HAS_SEGMENTS,
    BYTES,
    ARCHIVE,
    LABELS,
    ADDED,
    COLUMNS
};

struct builds_cursor {
    struct cursor base;
    struct inventory inventory;
    bool listed; /* once, though a join starts the cursor again for each outer row */
    size_t first;
};

static int compare_id(const void *wanted, const void *entry)
{
    return bytes_compare(*(const struct bytes *)wanted,
                         bytes_of_string(((const struct inventory_entry *)entry)->hex_id));
}

static bool start(struct cursor *base, struct error *error)
{
    struct builds_cursor *cursor = (struct builds_cursor *)base;
    const struct inventory *inventory = &cursor->inventory;
    cursor->inventory.lists_damaged = true;
    if (!cursor->listed && !inventory_take(base->engine, &cursor->inventory, error))
        return false;
    cursor->listed = true;
    cursor->first = 0;
    base->row_count = inventory->entries.count;

    const struct value *wanted = &base->inputs[0].value;
    if (wanted->type == SQLITE_TEXT && base->row_count) {
        const struct inventory_entry *entries = inventory->entries.items;
        const struct inventory_entry *found =
            bsearch(&wanted->bytes, entries, base->row_count, sizeof(*entries), compare_id);
        cursor->first = found ? (size_t)(found - entries) : 0;
        base->row_count = found != NULL;
    }
    return true;
}

static uint64_t identity(const struct cursor *base)
{
    return ((const struct builds_cursor *)base)->first + base->row;
}

static void result_date(sqlite3_context *context, int64_t seconds)
{
    time_t time = (time_t)seconds;
    struct tm parts;
    char text[32];
    if (gmtime_r(&time, &parts) && strftime(text, sizeof(text), "%F %T", &parts))
        result_known_text(context, bytes_of_string(text));
}

static int append_json(sqlite3_stmt *quote, const char *label, struct buffer *out)
{
    sqlite3_bind_text(quote, 1, label, -1, SQLITE_STATIC);
    const unsigned char *json =
        sqlite3_step(quote) == SQLITE_ROW ? sqlite3_column_text(quote, 0) : NULL;
    put_text(out, json ? (const char *)json : "");
    return sqlite3_reset(quote) ?: json ? SQLITE_OK : SQLITE_NOMEM;
}

static void result_labels(sqlite3_context *context, const strings *labels)
{
    sqlite3_stmt *quote = NULL;
    int code = SQLITE_OK;
    if (labels->count)
        code = sqlite3_prepare_v2(sqlite3_context_db_handle(context), "SELECT json_quote(?)", -1,
                                  &quote, NULL);
    struct buffer array = {0};
    put_u8(&array, '[');
    for (size_t i = 0; code == SQLITE_OK && i < labels->count; i++) {
        put_text(&array, i ? "," : "");
        code = append_json(quote, labels->items[i], &array);
    }
    put_bytes(&array, "]", sizeof("]"));
    sqlite3_finalize(quote);
    if (code != SQLITE_OK || array.failed)
        sqlite3_result_error_code(context, code ?: SQLITE_NOMEM);
    else
        result_known_text(context, (struct bytes){array.data, array.size - 1});
    free(array.data);
}

static void column(struct cursor *base, sqlite3_context *context, int index)
{
    const struct builds_cursor *cursor = (struct builds_cursor *)base;
    const struct inventory_entry *entry = &cursor->inventory.entries.items[identity(base)];
    if (entry->is_damaged && index != BUILD_ID && index != PATH && index != ARCHIVE)
        return;
    switch (index) {
    case BUILD_ID:
        result_known_text(context, bytes_of_string(entry->hex_id));
        break;
    case PATH:
        if (entry->paths.count)
            result_known_text(context, bytes_of_string(entry->paths.items[0]));
        break;
    case ARCH:
        result_known_text(context, bytes_of_string(entry->arch));
        break;
    case HAS_LINES:
        sqlite3_result_int(context, (entry->total.contents & CONTENTS_LINES) != 0);
        break;
    case HAS_UNWIND:
        sqlite3_result_int(context, (entry->total.contents & CONTENTS_UNWIND) != 0);
        break;
    case HAS_SEGMENTS:
        sqlite3_result_int(context, (entry->total.contents & CONTENTS_SEGMENTS) != 0);
        break;
    case BYTES:
        sqlite3_result_int64(context, entry->total.bytes);
        break;
    case LABELS:
        result_labels(context, &entry->labels);
        break;
    case ADDED:
        result_date(context, entry->added);
        break;
    default:
        result_known_text(context,
                          bytes_of_string(cursor->inventory.archives.items[entry->archive]));
    }
}

static void clear(struct cursor *base)
{
    inventory_clear(&((struct builds_cursor *)base)->inventory);
}

static const struct hint hints[] = {{BUILD_ID, SQLITE_INDEX_CONSTRAINT_EQ}};

const struct table_type builds_table = {
    .name = "sym_builds",
    .declaration = "CREATE TABLE x(build_id TEXT, path TEXT, arch TEXT, has_lines INTEGER,"
                   " has_unwind INTEGER, has_segments INTEGER, bytes INTEGER, archive TEXT,"
                   " labels TEXT, added TEXT)",
    .column_count = COLUMNS,
    .hints = hints,
    .hint_count = COUNT_OF(hints),
    .typical_rows = 100,
    .cursor_size = sizeof(struct builds_cursor),
    .start = start,
    .column = column,
    .identity = identity,
    .clear = clear,
};
