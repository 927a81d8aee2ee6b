/* A request to the server: its path, and then its body in parts. However the body is cut, the batch
 * must be the same, and its answer must be JSON. */
#include <libgen.h>
#include <yajl/yajl_parse.h>

#include "tests/fuzz/harness.h"
#include "tools/serve/batch_reply.h"
#include "tools/serve/routes.h"

static struct symlite *handle;

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc;
    char *program = strdup(**argv),
         *path = sqlite3_mprintf("%s/seeds/archive/layers", dirname(program));
    require(!symlite_open(path, NULL, &handle));
    sqlite3_free(path);
    free(program);
    return 0;
}

static void try_path(struct bytes text)
{
    char *path = strndup((const char *)text.data, text.size), hex[BUILD_ID_HEX_SIZE];
    struct route route = route_of(path);
    if (route.kind == ROUTE_ARCHIVE || route.kind == ROUTE_DEBUG_FILE)
        require(route.id.size && strlen(build_id_format(&route.id, hex)) == 2 * route.id.size);
    free(path);
}

static void try_answer(const struct batch *batch, size_t block_size)
{
    struct symlite_result *result;
    require(!symlite_symbolize(handle, batch->requests.items, batch->requests.count, 0, &result));
    struct reply reply = {batch, .result = result};
    yajl_handle parser = yajl_alloc(NULL, NULL, NULL);
    char *block = malloc(block_size);
    for (ptrdiff_t size; (size = reply_read(&reply, block, block_size));)
        require(size > 0 && !yajl_parse(parser, (uint8_t *)block, (size_t)size));
    require(!yajl_complete_parse(parser));
    free(block);
    yajl_free(parser);
    reply_clear(&reply);
    symlite_result_free(result);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes rest = {data, size};
    try_path(cut_at(&rest, NEXT_FILE));
    struct batch whole = {0}, parted = {0};
    struct buffer body = {0};
    struct error error;
    bool ok = true;
    while (rest.data) {
        struct bytes part = cut_at(&rest, NEXT_PART);
        uint8_t *copy = exact_copy(part);
        put_bytes(&body, part.data, part.size);
        ok = ok && batch_feed(&parted, (struct bytes){copy, part.size}, false, &error);
        free(copy);
    }
    ok = ok && batch_feed(&parted, (struct bytes){0}, true, &error);
    /* Where a long value is cut decides only whether it is too long. */
    if (batch_feed(&whole, buffer_bytes(&body), true, &error) && ok) {
        require(whole.requests.count == parted.requests.count);
        for (size_t i = 0; i < whole.requests.count; i++)
            require(whole.requests.items[i].address == parted.requests.items[i].address &&
                    !strcmp(whole.requests.items[i].build_id, parted.requests.items[i].build_id));
        try_answer(&whole, 1 + size % 300);
    }
    batch_clear(&whole);
    batch_clear(&parted);
    free(body.data);
    return 0;
}
