/* symlite serve */
#include "ingest/parallel.h"
#include "tools/cli/quantities.h"
#include "tools/serve/server.h"

/* Each thread has its own part of the cache, so that by default there are few. */
enum { MOST_DEFAULT_THREADS = 4, MOST_CONNECTIONS = 1 << 16, MOST_SECONDS = 1 << 20 };

static unsigned option_between(const struct verb *verb, const char *what, unsigned most)
{
    unsigned count = option_count(verb, what);
    if (count > most)
        usage_error(verb, "%s up to %u, not '%s'", what, most, optarg);
    return count;
}

static int run(const struct verb *verb, int argc, char **argv)
{
    static const struct option options[] = {{"listen", required_argument, NULL, 'l'},
                                            {"jobs", required_argument, NULL, 'j'},
                                            {"cache", required_argument, NULL, 'c'},
                                            {"export-cache", required_argument, NULL, 'e'},
                                            {"connections", required_argument, NULL, 'n'},
                                            {"timeout", required_argument, NULL, 't'},
                                            HELP_OPTION,
                                            {0}};
    struct server_options server = {NULL,
                                    "127.0.0.1:8002",
                                    MIN(core_count(), MOST_DEFAULT_THREADS),
                                    128,
                                    30,
                                    256 << 20,
                                    1 << 30,
                                    say};
    const char *megabytes = getenv("SYMLITE_CACHE_MB");
    if (megabytes && *megabytes)
        server.cache_bytes = MIN(strtoull(megabytes, NULL, 10), SIZE_MAX >> 20) << 20;
    for (int option; (option = next_option(verb, argc, argv, ":hj:", options)) != -1;) {
        if (option == 'l')
            server.address = optarg;
        else if (option == 'j')
            server.threads = option_between(verb, "--jobs needs a number of threads", MAX_THREADS);
        else if (option == 'c')
            server.cache_bytes = (size_t)option_size(verb, "--cache");
        else if (option == 'e')
            server.file_cache_bytes = (uint64_t)option_size(verb, "--export-cache");
        else if (option == 'n')
            server.connections =
                option_between(verb, "--connections needs a number", MOST_CONNECTIONS);
        else
            server.seconds =
                option_between(verb, "--timeout needs a number of seconds", MOST_SECONDS);
    }
    if (argc - optind != 1)
        usage_error(verb, "serve needs one archive, or a directory of them");
    server.archive = argv[optind];
    struct error error;
    return server_run(&server, &error) ? EXIT_SUCCESS : say_error(&error);
}

const struct verb serve_verb = {
    "serve", "serve an archive over debuginfod and HTTP",
    "usage: symlite serve [OPTION...] ARCHIVE\n\n"
    "Serves an archive, or a directory of them, to anyone who can connect. It only reads, and "
    "sees\n"
    "new builds at once. GET /buildid/ID/debuginfo gives a build's export to debuginfod's "
    "clients,\n"
    "GET /ID.db its own archive, and POST /symbolize the frames of a JSON batch.\n\n"
    "  --listen HOST:PORT   in place of 127.0.0.1:8002; port 0 takes a free one\n"
    "  --cache SIZE         memory for blocks, names and frames (default: 256MiB)\n"
    "  --export-cache SIZE  room in TMPDIR for the files that it has made (default: 1GiB)\n"
    "  --connections N      how many may be open (default: 128)\n"
    "  --timeout N          the seconds in which a request must arrive (default: 30)\n"
    "  -j, --jobs N         batches at a time (default: one for each core, up to 4)\n\n"
    "Examples:\n"
    "  symlite serve symbols.db &\n"
    "  DEBUGINFOD_URLS=http://127.0.0.1:8002 gdb ./server core\n",
    run};
