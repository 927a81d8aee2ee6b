/* Text from users and from binaries. The first byte says which parser gets the rest. */
#include "tools/output/text.h"

#include <libgen.h>

#include "schema/base/build_id.h"
#include "schema/base/memory_map.h"
#include "schema/names/demangle.h"
#include "tests/fuzz/harness.h"
#include "tools/cli/address_list.h"
#include "tools/cli/cli.h"
#include "tools/output/json.h"

static struct archive *host;

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc;
    char *program = strdup(**argv);
    char *sql = sqlite3_mprintf("ATTACH '%q/seeds/archive/layers' AS symbols", dirname(program));
    host = host_open();
    require(sqlite3_exec(host->db, sql, NULL, NULL, NULL) == SQLITE_OK);
    sqlite3_free(sql);
    free(program);
    return 0;
}

/* In place of the command's own, which print and exit. */
void say(const char *format, ...)
{
    (void)format;
}

void exit_for_memory(void)
{
    abort();
}

static struct address_list read_list(struct bytes text, size_t cut)
{
    struct address_list list = {.name = "input"};
    struct error error;
    require(address_list_feed(&list, (struct bytes){text.data, cut}, false, &error));
    require(
        address_list_feed(&list, (struct bytes){text.data + cut, text.size - cut}, true, &error));
    return list;
}

static void try_address_list(struct bytes text)
{
    struct address_list whole = read_list(text, 0), halves = read_list(text, text.size / 2);
    require(whole.bad_words == halves.bad_words && whole.addresses.count == halves.addresses.count);
    for (size_t i = 0; i < whole.addresses.count; i++)
        require(whole.addresses.items[i] == halves.addresses.items[i]);
    address_list_clear(&whole);
    address_list_clear(&halves);
}

static void try_build_id(struct bytes text)
{
    struct build_id id, again;
    char hex[BUILD_ID_HEX_SIZE];
    if (build_id_parse(text, &id) && id.size) {
        require(build_id_parse(bytes_of_string(build_id_format(&id, hex)), &again));
        require(bytes_equal(build_id_bytes(&id), build_id_bytes(&again)));
    }
    drain(host, "SELECT sym_status(CAST(?1 AS BLOB), 0x1001), sym_status(?1, 0x1001)", text);
}

static void try_memory_map(struct bytes text)
{
    struct memory_map map = {0};
    struct error error;
    bool ok = memory_map_parse(text, &map, &error);
    for (size_t i = 0; ok && i < map.all.count; i++)
        require(memory_map_at(&map, map.all.items[i].mapping.end - 1) == &map.all.items[i]);
    memory_map_clear(&map);
}

/* Whatever a name is, what is written for it has no control characters. */
static void try_writing(const char *text)
{
    struct buffer out = {0};
    put_terminal_text(&out, text);
    struct json json;
    json_begin(&json, &out, JSON_IN_SCRIPT);
    json_string(&json, NULL, text);
    require(harmless_size(buffer_bytes(&out)) == out.size);
    for (size_t i = 0; i < out.size; i++)
        require(out.data[i] >= ' ');
    json_end(&json);
    free(out.data);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!size)
        return 0;
    struct bytes text = {data + 1, size - 1};
    char *string = strndup((const char *)text.data, text.size), *demangled = NULL;
    switch (data[0]) {
    case 'a':
        drain(host, "SELECT * FROM symbolize('" SEED_ID "', ?1)", text);
        break;
    case 'b':
        try_build_id(text);
        break;
    case 'l':
        try_address_list(text);
        break;
    case 'm':
        try_memory_map(text);
        break;
    case 'n':
        require(drain(host, "SELECT sym_from_name('" SEED_ID "', ?1)", text));
        break;
    case 'w':
        try_writing(string);
        break;
    default:
        require(!demangle(string, DEMANGLE_FULL, &demangled));
    }
    free(demangled);
    free(string);
    return 0;
}
