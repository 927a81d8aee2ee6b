/* symlite list */
#include <time.h>

#include "ext/query/inventory.h"
#include "tools/cli/archives.h"
#include "tools/output/json.h"
#include "tools/output/text.h"

static const struct {
    int64_t contents;
    const char *word, *key;
} holdings[] = {
    {CONTENTS_LINES, "lines", "has_lines"},
    {CONTENTS_MINI_SYMTAB | CONTENTS_KALLSYMS, "symbols", "has_symbols"},
    {CONTENTS_SEGMENTS, "segments", "has_segments"},
    {CONTENTS_UNWIND, "unwind", "has_unwind"},
};

static const char *format_time(int64_t seconds, const char *format, char ret[32])
{
    time_t time = (time_t)seconds;
    struct tm parts;
    return gmtime_r(&time, &parts) && strftime(ret, 32, format, &parts) ? ret : "?";
}

static void put_json_list(struct json *json, const char *key, const strings *list)
{
    json_open_array(json, key);
    for (size_t i = 0; i < list->count; i++)
        json_string(json, NULL, list->items[i]);
    json_close_array(json);
}

static void put_json_entry(struct json *json, const struct inventory_entry *entry,
                           const char *archive)
{
    char added[32];
    json_open_row(json);
    json_string(json, "build_id", entry->hex_id);
    json_string(json, "go_build_id", entry->go_id);
    json_string(json, "path", entry->paths.count ? entry->paths.items[0] : NULL);
    put_json_list(json, "paths", &entry->paths);
    put_json_list(json, "labels", &entry->labels);
    json_string(json, "arch", entry->arch);
    for (size_t i = 0; i < COUNT_OF(holdings); i++)
        json_bool(json, holdings[i].key, entry->total.contents & holdings[i].contents);
    json_signed(json, "missing", entry->total.missing);
    json_signed(json, "bytes", entry->own_bytes);
    json_signed(json, "bytes_alone", entry->total.bytes);
    json_string(json, "added", format_time(entry->added, "%FT%TZ", added));
    json_string(json, "archive", archive);
    json_close_object(json);
}

enum { ID, ARCH, HOLDS, SIZE, ADDED, LABELS, PATH, COLUMNS };

static void put_cell(struct buffer *out, const struct inventory_entry *entry, int column)
{
    size_t start = out->size;
    char text[32];
    if (column == ID || column == ARCH)
        put_terminal_text(out, column == ID ? entry->hex_id : entry->arch);
    else if (column == SIZE)
        put_text(out, format_size((uint64_t)entry->own_bytes, text));
    else if (column == ADDED)
        put_text(out, format_time(entry->added, "%F", text));
    else if (column == PATH && entry->paths.count)
        put_terminal_text(out, entry->paths.items[0]);
    for (size_t i = 0; column == HOLDS && i < COUNT_OF(holdings); i++)
        if (entry->total.contents & holdings[i].contents)
            put_format(out, "%s%s%s", out->size > start ? "," : "", holdings[i].word,
                       !i && entry->total.missing ? "(partly)" : "");
    for (size_t i = 0; column == LABELS && i < entry->labels.count; i++) {
        put_text(out, i ? "," : "");
        put_terminal_text(out, entry->labels.items[i]);
    }
    put_text(out, out->size == start ? "-" : "");
}

/* A build's further paths stand under its first. */
static void put_table(struct buffer *out, const struct inventory *inventory)
{
    static const char *const titles[COLUMNS] = {"BUILD ID", "ARCH",   "HOLDS", "SIZE",
                                                "ADDED",    "LABELS", "PATH"};
    int widths[COLUMNS], indent = 0;
    size_t start = out->size;
    for (int column = 0; column < PATH; column++) {
        widths[column] = (int)strlen(titles[column]);
        for (size_t i = 0; i < inventory->entries.count; i++, out->size = start) {
            put_cell(out, &inventory->entries.items[i], column);
            widths[column] = MAX(widths[column], (int)(out->size - start));
        }
        indent += widths[column] + 2;
    }
    for (int column = 0; column < PATH; column++)
        put_format(out, "%-*s  ", widths[column], titles[column]);
    put_format(out, "%s\n", titles[PATH]);
    for (size_t i = 0; i < inventory->entries.count; i++) {
        const struct inventory_entry *entry = &inventory->entries.items[i];
        for (int column = 0; column < COLUMNS; column++) {
            start = out->size;
            put_cell(out, entry, column);
            put_format(out, "%*s",
                       column < PATH ? widths[column] + 2 - (int)(out->size - start) : 0, "");
        }
        for (size_t k = 1; k < entry->paths.count; k++) {
            put_format(out, "\n%*s", indent, "");
            put_terminal_text(out, entry->paths.items[k]);
        }
        put_u8(out, '\n');
    }
}

static void print_inventory(const struct inventory *inventory, bool json)
{
    struct buffer out = {0};
    if (json) {
        struct json rows;
        json_begin_rows(&rows, &out);
        for (size_t i = 0; i < inventory->entries.count; i++) {
            const struct inventory_entry *entry = &inventory->entries.items[i];
            put_json_entry(&rows, entry, inventory->archives.items[entry->archive]);
        }
        json_end_rows(&rows);
    } else {
        put_table(&out, inventory);
    }
    need_memory(!out.failed);
    buffer_write(&out, stdout);
    free(out.data);
}

static int compare_dates(const void *left, const void *right)
{
    const struct inventory_entry *a = left, *b = right;
    return COMPARE(a->added, b->added) ?: COMPARE(a->first_block, b->first_block)
                                      ?: strcmp(a->hex_id, b->hex_id);
}

/* Gives the number of labels that no build has. */
static size_t order_labelled(struct inventory *inventory, const char *archive)
{
    vec_sort(&inventory->entries, compare_dates);
    size_t unknown = 0;
    for (size_t i = 0; i < inventory->labels->count; i++) {
        strings label = {&inventory->labels->items[i], 1, 1};
        bool seen = false;
        for (size_t k = 0; !seen && k < inventory->entries.count; k++)
            seen = strings_share(&inventory->entries.items[k].labels, &label);
        if (!seen)
            say("no build in %s has the label '%s'", archive, label.items[0]);
        unknown += !seen;
    }
    return unknown;
}

static int list(const char *archive, const strings *labels, bool json)
{
    struct symlite *handle = NULL;
    strings damage = {0};
    struct inventory inventory = {
        .damage = &damage, .measures = true, .labels = labels->count ? labels : NULL};
    struct error error;
    size_t failures = 0;
    if (open_alone(archive, &handle, &error) &&
        inventory_take(handle->engine, &inventory, &error)) {
        failures = labels->count ? order_labelled(&inventory, archive) : 0;
        print_inventory(&inventory, json);
    } else {
        failures = (size_t)say_error(&error);
    }
    for (size_t i = 0; i < damage.count; i++, failures++)
        say("%s", damage.items[i]);
    strings_clear(&damage);
    inventory_clear(&inventory);
    symlite_close(handle);
    return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int run(const struct verb *verb, int argc, char **argv)
{
    static const struct option options[] = {{"label", required_argument, NULL, 'L'},
                                            {"json", no_argument, NULL, 'J'},
                                            HELP_OPTION,
                                            {0}};
    strings labels = {0};
    bool json = false;
    for (int option; (option = next_option(verb, argc, argv, ":h", options)) != -1;) {
        if (option == 'L')
            add_label(verb, &labels);
        json |= option == 'J';
    }
    if (argc - optind != 1)
        usage_error(verb, "list needs one archive");
    int status = list(argv[optind], &labels, json);
    strings_clear(&labels);
    return status;
}

const struct verb list_verb = {
    "list", "show the builds of an archive, with what each holds and costs",
    "usage: symlite list [OPTION...] ARCHIVE\n\n"
    "Shows each build with its id, size, labels and recorded paths, and what it holds:\n"
    "  lines      source lines and inlined calls\n"
    "  symbols    a full symbol table, not only the exported names\n"
    "  segments   load segments, which turn file offsets into addresses\n"
    "  unwind     unwind rules, which give a stack its callers\n"
    "The size is what removing the build would free, without what it shares with others.\n"
    "ARCHIVE may be a directory of archives.\n\n"
    "  --label LABEL   only the builds with this label, the oldest first; may be repeated\n"
    "  --json          one array, with an object for each build\n\n"
    "Examples:\n"
    "  symlite list symbols.db\n"
    "  symlite list --label nightly symbols.db\n"
    "  symlite list --json symbols.db | jq -r '.[].build_id'\n",
    run};
