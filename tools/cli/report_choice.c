#include "tools/cli/report_choice.h"

#include "schema/traces/trace_tables.h"
#include "tools/cli/cli.h"
#include "tools/output/text.h"

/* The texts of a query's rows, one after the other; NULL becomes "". ?1 is the input's recording,
 * and ?2 its event. */
static bool read_texts(const struct report_input *input, const char *sql, strings *ret,
                       struct error *error)
{
    sqlite3_stmt *rows = trace_db_prepare(input->trace.db, sql, error);
    if (!rows)
        return false;
    sqlite3_bind_int64(rows, 1, input->recording);
    sqlite3_bind_text(rows, 2, input->event, -1, SQLITE_STATIC);
    int code;
    while ((code = sqlite3_step(rows)) == SQLITE_ROW)
        for (int i = 0; i < sqlite3_column_count(rows); i++)
            need_memory(strings_add(ret, "%s", (const char *)sqlite3_column_text(rows, i) ?: ""));
    bool ok = code == SQLITE_DONE || trace_db_failed(input->trace.db, error);
    sqlite3_finalize(rows);
    return ok;
}

static void put_listed(struct buffer *list, const char *text)
{
    put_format(list, "%s%s", list->size ? ", " : "", text);
    need_memory(!list->failed);
}

#define LISTED(list) (int)(list).size, (list).size ? (const char *)(list).data : ""

bool choose_recording(struct report_input *input, const char *wanted, struct error *error)
{
    strings rows = {0};
    struct buffer all = {0};
    size_t fitting = 0;
    bool ok =
        read_texts(input, "SELECT id, path FROM recordings WHERE id > 0 ORDER BY id", &rows, error);
    for (size_t i = 0; i + 1 < rows.count; i += 2) {
        const char *number = rows.items[i], *path = rows.items[i + 1];
        put_listed(&all, number);
        put_format(&all, " (%s)", path);
        bool is_numbered = !strcmp(wanted, number);
        if (!is_numbered && strcmp(wanted, path) != 0 && strcmp(wanted, basename(path)) != 0)
            continue;
        input->recording = strtoll(number, NULL, 10);
        fitting = is_numbered ? 1 : fitting + 1;
        if (is_numbered)
            break;
    }
    if (ok && fitting != 1)
        ok = fail(error, FAULT_NOT_FOUND, "%s: it has %s '%s'; its numbers are: %.*s", input->path,
                  fitting ? "several recordings" : "no recording", wanted, LISTED(all));
    strings_clear(&rows);
    free(all.data);
    return ok;
}

enum { EVENT_NAME, EVENT_UNIT, EVENT_IS_USED, EVENT_COLUMNS };

/* Without perf's modifiers, as in cycles:uP and cpu/cycles/u. */
static size_t bare_size(const char *name)
{
    const char *colon = strrchr(name, ':'), *slash = strrchr(name, '/');
    const char *end = slash && (!colon || slash > colon) ? slash + 1 : colon;
    const char *modifiers = end == colon && colon ? colon + 1 : end;
    return end && !modifiers[strspn(modifiers, "ukhIGHpPSDWeb")] ? (size_t)(end - name)
                                                                 : strlen(name);
}

/* How many events go by that name, which may be NULL. An exact fit hides the others. */
static size_t find_event(const strings *events, const char *name, bool ignores_modifiers,
                         size_t *ret)
{
    size_t count = 0, size = !name ? 0 : ignores_modifiers ? bare_size(name) : strlen(name);
    for (size_t i = 0; name && i < events->count; i += EVENT_COLUMNS) {
        const char *known = events->items[i];
        if (!strcmp(known, name)) {
            *ret = i;
            return 1;
        }
        if (bare_size(known) == size && !strncmp(known, name, size) && !count++)
            *ret = i;
    }
    return count;
}

bool choose_event(struct report_input *input, const char *wanted, const char *like,
                  struct error *error)
{
    strings events = {0};
    struct buffer others = {0};
    bool ok = read_texts(
        input,
        "SELECT ifnull(name, ''), iif(min(ifnull(unit, '')) = max(unit), max(unit), NULL),"
        " max(id IN (SELECT event_id FROM samples) OR id IN (SELECT event_id FROM ranges)) AS used"
        " FROM events WHERE ?1 IN (0, recording_id) GROUP BY 1 ORDER BY used DESC, min(id)",
        &events, error);
    size_t chosen = 0, fitting = ok ? find_event(&events, wanted ?: like, !wanted, &chosen) : 0;
    for (size_t i = 0; ok && i < events.count; i += EVENT_COLUMNS)
        if (wanted || (i != chosen && !strcmp(events.items[i + EVENT_IS_USED], "1")))
            put_listed(&others, events.items[i]);
    if (ok && wanted && fitting != 1)
        ok = fail(error, FAULT_NOT_FOUND, "%s: it has %s '%s'; it has: %.*s", input->path,
                  fitting ? "more than one event" : "no event", wanted, LISTED(others));
    if (ok && events.count) {
        const char *unit = events.items[chosen + EVENT_UNIT];
        need_memory((input->event = strdup(events.items[chosen])) &&
                    (!*unit || (input->unit = strdup(unit))));
        if (!wanted && like && !fitting)
            say("warning: %s: it has no event '%s', so its %s is compared", input->path, like,
                input->event);
        else if (!wanted && !like && others.size)
            say("%s: showing %s; --event chooses another: %.*s", input->path, input->event,
                LISTED(others));
    }
    strings_clear(&events);
    free(others.data);
    return ok;
}

#define SHOWN_RECORDINGS                                                                           \
    "(SELECT recording_id FROM events WHERE name = ?2 AND ?1 IN (0, recording_id))"

bool say_what_is_merged(const struct report_input *input, const struct profile_filter *filter,
                        struct error *error)
{
    strings counts = {0};
    bool ok = read_texts(
        input,
        "SELECT (SELECT nullif(count(DISTINCT recording_id), 1) FROM " SHOWN_RECORDINGS "),"
        " (SELECT count(DISTINCT name) FROM threads WHERE id IN (SELECT max(id) FROM threads"
        "  WHERE pid = tid AND recording_id IN " SHOWN_RECORDINGS " GROUP BY recording_id, pid))",
        &counts, error);
    const struct slicing *slicing = &filter->slicing;
    long recordings = counts.count ? strtol(counts.items[0], NULL, 10) : 0,
         programs = counts.count ? strtol(counts.items[1], NULL, 10) : 0;
    if (recordings > 1 && !slicing_divides_by(slicing, SLICE_RECORDING))
        say("%s: adding up %ld recordings; --recording chooses one, and --by recording parts them",
            input->path, recordings);
    if (programs > 1 && filter->is_readable && !slicing_needs_threads(slicing))
        say("%s: adding up %ld programs; --process chooses one, and --by process parts them",
            input->path, programs);
    strings_clear(&counts);
    return ok;
}
