#include "tests/fuzz/harness.h"

#include <stdio.h>

#include "ext/sql/functions.h"
#include "schema/base/hash.h"
#include "schema/blocks/codebook.h"

struct bytes cut_at(struct bytes *rest, const char *marker)
{
    struct bytes all = *rest;
    const uint8_t *found = all.data ? memmem(all.data, all.size, marker, strlen(marker)) : NULL;
    *rest = (struct bytes){0};
    if (!found)
        return all;
    size_t size = found - all.data;
    *rest = (struct bytes){found + strlen(marker), all.size - size - strlen(marker)};
    return (struct bytes){all.data, size};
}

uint8_t *exact_copy(struct bytes bytes)
{
    uint8_t *copy = malloc(MAX(bytes.size, 1));
    require(copy);
    return bytes.size ? memcpy(copy, bytes.data, bytes.size) : copy;
}

size_t put_codebook(struct bytes text, struct buffer *columns)
{
    struct bytes pairs = cut_at(&text, NEXT_PART);
    uint8_t lengths[sizeof(code_lengths)];
    memset(lengths, 8, sizeof(lengths));
    for (size_t i = 0, at = 0; i + 1 < pairs.size; i += 2) {
        size_t run = MIN(pairs.data[i], sizeof(lengths) - at);
        memset(lengths + at, pairs.data[i + 1], run);
        at += run;
    }
    put_bytes(columns, lengths, sizeof(lengths));
    size_t count = 1;
    for (; text.data && count < BLOCK_MAX_COLUMNS; count++) {
        struct bytes column = cut_at(&text, NEXT_PART);
        put_bytes(&columns[count], column.data, column.size);
    }
    return count;
}

void unmet(const char *condition, const char *file, int line)
{
    fprintf(stderr, "%s:%d: not true: %s\n", file, line, condition);
    abort();
}

struct engine *host_engine;

struct archive *host_open(void)
{
    sqlite3 *db;
    struct engine *engine;
    struct error error;
    require(sqlite3_open(":memory:", &db) == SQLITE_OK && engine_create(db, &engine, &error));
    require(functions_register(engine) == SQLITE_OK);
    host_engine = engine;
    engine_unref(engine);
    struct archive *host = archive_borrow(db, "main");
    require(host);
    return host;
}

void host_close(struct archive *host)
{
    sqlite3 *db = host->db;
    archive_close(host);
    require(sqlite3_close(db) == SQLITE_OK);
}

bool drain(struct archive *host, const char *sql, struct bytes text)
{
    /* Not archive_prepare(): that refuses table-valued functions. */
    sqlite3_stmt *statement;
    if (sqlite3_prepare_v2(host->db, sql, -1, &statement, NULL) != SQLITE_OK)
        return false;
    sqlite3_bind_text(statement, 1, (const char *)text.data, (int)text.size, SQLITE_STATIC);
    while (sqlite3_step(statement) == SQLITE_ROW) {
        for (int i = 0; i < sqlite3_column_count(statement); i++) {
            const void *value = sqlite3_column_blob(statement, i);
            if (value)
                hash64(value, sqlite3_column_bytes(statement, i), 0);
        }
    }
    return sqlite3_finalize(statement) == SQLITE_OK;
}

void ask_about_blocks(struct archive *host)
{
    static const char *const questions[] = {
        ("WITH RECURSIVE a(x) AS (SELECT 0x1000 UNION ALL SELECT x + 9 FROM a WHERE x < 0x10c0)"
         " SELECT * FROM a, symbolize(?1, x)"),
        "SELECT sym_from_offset(?1, 0x200), sym_status(?1, -1)",
        ("SELECT sym_from_name(?1, 'outer+0x4/0x40'), sym_from_name(?1, '.text'),"
         " sym_from_name(?1, 'sink')"),
        "SELECT * FROM sym_symbols(?1)",
        "SELECT * FROM sym_symbols(?1, 'outer') UNION ALL SELECT * FROM sym_symbols(?1, 'sink')",
        "SELECT * FROM sym_symbols(?1, 0x1050)",
        "SELECT * FROM sym_symbols(?1, 'operator()')",
        "SELECT * FROM sym_lines(?1)",
        "SELECT * FROM sym_lines(?1, 0x1009, 0x1050)",
        "SELECT * FROM sym_lines(?1) WHERE file LIKE '%.h' AND function = 'leaf'",
        ("WITH RECURSIVE a(x) AS (SELECT 0xff0 UNION ALL SELECT x + 9 FROM a WHERE x < 0x10c0)"
         " SELECT * FROM a, sym_unwind(?1, x)"),
        "SELECT * FROM sym_inlines(?1)",
        "SELECT * FROM sym_inlines(?1, 'leaf')",
    };
    /* A question that cannot even be asked would look like one about damaged input. */
    static bool checked;
    if (!checked) {
        struct engine *engine = host_engine;
        struct archive *empty = host_open();
        host_engine = engine;
        for (size_t i = 0; i < COUNT_OF(questions); i++)
            require(drain(empty, questions[i], bytes_of_string(SEED_ID)));
        host_close(empty);
        checked = true;
    }
    for (size_t i = 0; i < COUNT_OF(questions); i++)
        drain(host, questions[i], bytes_of_string(SEED_ID));
}
