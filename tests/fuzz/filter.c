/* The log filter. An input is a log, whose first byte is also the size of the pieces that it is fed
 * in a second time. The archive, which filter_seeds.py puts beside the seeds, is that of their
 * logs. */
#include "tools/filter/filter.h"

#include <stdio.h>

#include "tests/fuzz/harness.h"

int LLVMFuzzerInitialize(const int *argc, char ***argv);

static struct finder finder;
static struct saved_map saved;

int LLVMFuzzerInitialize(const int *argc, char ***argv)
{
    (void)argc;
    const char *program = (*argv)[0], *slash = strrchr(program, '/');
    static char path[4096];
    snprintf(path, sizeof(path), "%.*sseeds/filter.db", slash ? (int)(slash + 1 - program) : 0,
             program);
    struct error error;
    finder.archive = path;
    require(finder_open(&finder, &error));
    const char *map = "7f0000001000-7f0000002000 r-xp 1000 00:00 0 /bin/prog";
    require(memory_map_parse(bytes_of_string(map), &saved.map, &error));
    return 0;
}

static void collect(void *out, struct bytes text)
{
    put_bytes(out, text.data, text.size);
}

/* No log may make a sound archive fail. */
static void on_failure(void *out, const struct error *error)
{
    (void)out;
    unmet(error->message, __FILE__, __LINE__);
}

static struct buffer filtered(struct bytes log, size_t piece_size)
{
    struct buffer out = {0};
    struct filter_options options = {&finder, log.size % 3 ? NULL : &saved, .context = &out,
                                     .write = collect, .failed = on_failure};
    struct filter *filter = filter_create(&options);
    require(filter);
    for (size_t at = 0; at < log.size; at += piece_size) {
        size_t size = MIN(piece_size, log.size - at);
        uint8_t *piece = exact_copy((struct bytes){log.data + at, size});
        filter_feed(filter, (struct bytes){piece, size});
        require(out.size >= at + size || filter_is_holding(filter));
        free(piece);
    }
    filter_end_log(filter, false);
    strings summary = {0};
    require(filter_summary(filter, &summary));
    strings_clear(&summary);
    filter_destroy(filter);
    return out;
}

/* Whether the log's bytes are all in the output, in order. */
static bool comes_through(struct bytes log, struct bytes out)
{
    size_t found = 0;
    for (size_t i = 0; i < out.size && found < log.size; i++)
        found += out.data[i] == log.data[found];
    return found == log.size;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!size)
        return 0;
    struct bytes log = {data, size};
    finder.trusts_paths = size % 2;
    struct buffer whole = filtered(log, size), in_pieces = filtered(log, (size_t)data[0] + 1);
    require(bytes_equal(buffer_bytes(&whole), buffer_bytes(&in_pieces)));
    require(comes_through(log, buffer_bytes(&whole)));
    free(whole.data);
    free(in_pieces.data);
    return 0;
}
