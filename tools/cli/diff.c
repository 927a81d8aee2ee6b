/* symlite diff */
#include <inttypes.h>

#include "ext/query/archives.h"
#include "tools/cli/archives.h"
#include "tools/output/text.h"
#include "tools/report/growth.h"

static const char *const unit_words[] = {
    [GROWTH_FUNCTIONS] = "function", [GROWTH_VARIABLES] = "variable", [GROWTH_FILES] = "file"};

struct diff {
    const char *archive;
    char **names; /* of the old build and the new */
    enum growth_unit unit;
    size_t limit;
    bool json;
};

struct holdings {
    const struct build_id *id;
    int64_t contents;
};

static bool add_contents(void *context, struct archive *archive, struct error *error)
{
    struct holdings *holdings = context;
    struct build_record record;
    if (!catalog_read(archive, holdings->id, &record, error))
        return false;
    holdings->contents |= record_total(&record).contents;
    return true;
}

/* What only one of the builds can show would look like growth. */
static bool check_holdings(const struct diff *diff, struct symlite *handle,
                           const struct build_id *ids, struct error *error)
{
    const int64_t symbols = CONTENTS_MINI_SYMTAB | CONTENTS_KALLSYMS | CONTENTS_GO_TABLE;
    bool has_symbols[BUILD_PAIR];
    for (int side = 0; side < BUILD_PAIR; side++) {
        struct holdings holdings = {.id = &ids[side]};
        if (!archives_visit(handle->engine, &ids[side], add_contents, &holdings, error))
            return false;
        if (diff->unit == GROWTH_FILES && !(holdings.contents & CONTENTS_LINES))
            return fail(error, FAULT_NOT_FOUND,
                        "%s: build '%s' has no source lines: ingest its debug file, or compare by "
                        "function",
                        diff->archive, diff->names[side]);
        has_symbols[side] = holdings.contents & symbols;
    }
    if (diff->unit == GROWTH_FILES || (has_symbols[OLD_BUILD] && has_symbols[NEW_BUILD]))
        return true;
    if (has_symbols[OLD_BUILD] != has_symbols[NEW_BUILD])
        return fail(error, FAULT_NOT_FOUND,
                    "%s: build '%s' has only its exported names: ingest its debug file",
                    diff->archive, diff->names[has_symbols[OLD_BUILD] ? NEW_BUILD : OLD_BUILD]);
    say("note: both builds are stripped, so only their exported names are compared");
    return true;
}

static int64_t growth_of(const struct growth_row *row)
{
    return row->bytes[NEW_BUILD] - row->bytes[OLD_BUILD];
}

static int compare_growth(const void *left, const void *right)
{
    const struct growth_row *a = left, *b = right;
    return COMPARE(growth_of(b), growth_of(a)) ?: strcmp(a->names[NEW_BUILD], b->names[NEW_BUILD]);
}

static int compare_change(const void *left, const void *right)
{
    return COMPARE(llabs(growth_of(right)), llabs(growth_of(left))) ?: compare_growth(left, right);
}

/* Leave the rows to show, in their order, and give how many have changed. */
static size_t choose_rows(struct growth *growth, size_t limit)
{
    size_t changed = 0;
    for (size_t i = 0; i < growth->rows.count; i++)
        if (growth_of(&growth->rows.items[i]))
            growth->rows.items[changed++] = growth->rows.items[i];
    growth->rows.count = changed;
    vec_sort(&growth->rows, compare_change);
    growth->rows.count = MIN(changed, limit);
    vec_sort(&growth->rows, compare_growth);
    return changed;
}

static void put_json(struct buffer *out, const struct diff *diff, const struct growth *growth)
{
    struct json json;
    json_begin_rows(&json, out);
    for (size_t i = 0; i < growth->rows.count; i++) {
        const struct growth_row *row = &growth->rows.items[i];
        json_open_row(&json);
        json_string(&json, "name", row->names[NEW_BUILD]);
        if (diff->unit == GROWTH_FILES)
            json_string(&json, "old_name", row->bytes[OLD_BUILD] ? row->names[OLD_BUILD] : NULL);
        json_signed(&json, "old", row->bytes[OLD_BUILD]);
        json_signed(&json, "new", row->bytes[NEW_BUILD]);
        json_signed(&json, "growth", growth_of(row));
        json_close_object(&json);
    }
    json_end_rows(&json);
}

static void put_table(struct buffer *out, const struct diff *diff, const struct growth *growth)
{
    static const char *const titles[] = {"FUNCTION", "VARIABLE", "FILE"};
    if (growth->rows.count)
        put_format(out, "%9s %9s %9s  %s\n", "GROWTH", "OLD", "NEW", titles[diff->unit]);
    for (size_t i = 0; i < growth->rows.count; i++) {
        const struct growth_row *row = &growth->rows.items[i];
        put_format(out, "%+9" PRId64, growth_of(row));
        for (int side = 0; side < BUILD_PAIR; side++) {
            if (row->bytes[side])
                put_format(out, " %9" PRId64, row->bytes[side]);
            else
                put_format(out, " %9s", "-");
        }
        put_text(out, "  ");
        put_terminal_text(out, row->names[NEW_BUILD]);
        put_u8(out, '\n');
    }
}

static void print_growth(const struct diff *diff, struct growth *growth)
{
    uint64_t totals[BUILD_PAIR] = {0};
    for (size_t i = 0; i < growth->rows.count; i++)
        for (int side = 0; side < BUILD_PAIR; side++)
            totals[side] += (uint64_t)growth->rows.items[i].bytes[side];
    size_t changed = choose_rows(growth, diff->limit);
    struct buffer out = {0};
    if (diff->json)
        put_json(&out, diff, growth);
    else
        put_table(&out, diff, growth);
    need_memory(!out.failed);
    buffer_write(&out, stdout);
    fflush(stdout);
    free(out.data);
    say("%zu %s%s changed in size; in all, %" PRIu64 " bytes became %" PRIu64 " (%+" PRId64 ")",
        changed, unit_words[diff->unit], plural(changed), totals[OLD_BUILD], totals[NEW_BUILD],
        (int64_t)(totals[NEW_BUILD] - totals[OLD_BUILD]));
}

static bool compare(const struct diff *diff, struct error *error)
{
    struct symlite *handle = NULL;
    build_ids ids = {0};
    struct growth growth = {0};
    bool ok = open_alone(diff->archive, &handle, error);
    for (int side = 0; ok && side < BUILD_PAIR; side++)
        ok = resolve_build(handle, diff->archive, diff->names[side], &ids, error);
    ok = ok && check_holdings(diff, handle, ids.items, error) &&
         growth_measure(handle, ids.items, diff->unit, &growth, error);
    if (ok)
        print_growth(diff, &growth);
    growth_clear(&growth);
    free(ids.items);
    symlite_close(handle);
    return ok;
}

static enum growth_unit parse_unit(const struct verb *verb, const char *word)
{
    for (size_t i = 0; i < COUNT_OF(unit_words); i++)
        if (!strcmp(word, unit_words[i]))
            return (enum growth_unit)i;
    usage_error(verb, "--by needs function, file or variable, not '%s'", word);
}

static int run(const struct verb *verb, int argc, char **argv)
{
    static const struct option options[] = {{"by", required_argument, NULL, 'B'},
                                            {"limit", required_argument, NULL, 'n'},
                                            {"json", no_argument, NULL, 'J'},
                                            HELP_OPTION,
                                            {0}};
    struct diff diff = {.limit = SIZE_MAX};
    for (int option; (option = next_option(verb, argc, argv, ":hn:", options)) != -1;) {
        if (option == 'B')
            diff.unit = parse_unit(verb, optarg);
        else if (option == 'n')
            diff.limit = option_count(verb, "-n needs a number of rows");
        diff.json |= option == 'J';
    }
    if (argc - optind != 1 + BUILD_PAIR)
        usage_error(verb, "diff needs an archive and two builds");
    diff.archive = argv[optind];
    diff.names = argv + optind + 1;
    struct error error;
    return compare(&diff, &error) ? EXIT_SUCCESS : say_error(&error);
}

const struct verb diff_verb = {
    "diff", "show what grew between two builds",
    "usage: symlite diff [OPTION...] ARCHIVE OLD NEW\n\n"
    "Lists what has changed in size between two builds, in bytes, with what grew most first.\n"
    "OLD and NEW are each a build id, a unique prefix of one, a recorded path or file name, or\n"
    "LABEL:PATH. Aliases count once, and a function includes the copies that compilers make of "
    "it.\n\n"
    "  --by function|file|variable   what a row is (default: function)\n"
    "  -n, --limit N                 only the N largest changes\n"
    "  --json                        one array, with an object for each row\n\n"
    "Examples:\n"
    "  symlite diff symbols.db v2.3:server v2.4:server\n"
    "  symlite diff --by file -n 20 symbols.db old/server new/server\n",
    run};
