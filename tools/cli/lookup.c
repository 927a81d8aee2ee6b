/* symlite lookup */
#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "ext/query/addresses.h"
#include "tools/cli/address_list.h"
#include "tools/cli/mapped_lookup.h"
#include "tools/output/frames.h"
#include "tools/output/text.h"

enum { READ_SIZE = 4 << 20, WRITE_SIZE = 60 << 10 };

struct lookups {
    struct symlite *handle;
    struct symlite_build_id build;
    const char *maps; /* if set, it takes the place of the build */
    struct mapped_lookup mapped;
    VEC(struct placed_address) placed; /* for each address, with a map */
    bool json, mangled;
    bool failed;
    struct buffer out;
    struct json rows;
};

static void print_text(struct lookups *lookups, uint64_t address,
                       const struct symlite_frame *frames, size_t count)
{
    struct buffer *out = &lookups->out;
    put_hex(out, address);
    put_text(out, count ? " " : " ??\n");
    for (size_t i = 0; i < count; i++) {
        if (i)
            put_text(out, "    inlined into ");
        put_frame_text(out, &frames[i]);
        put_u8(out, '\n');
    }
}

static void print_json(struct lookups *lookups, uint64_t address,
                       const struct placed_address *placed, const struct symlite_frame *frames,
                       size_t count)
{
    json_open_row(&lookups->rows);
    json_hex(&lookups->rows, "address", address);
    if (placed) {
        json_string(&lookups->rows, "module",
                    placed->listed && *placed->listed->mapping.path ? placed->listed->mapping.path
                                                                    : NULL);
        json_string(&lookups->rows, "build_id", placed->hex_id);
        if (placed->has_address)
            json_hex(&lookups->rows, "addr", placed->address);
        else
            json_null(&lookups->rows, "addr");
    }
    json_frames(&lookups->rows, "frames", frames, count);
    json_close_object(&lookups->rows);
}

/* A request that failed is left out, so that damage never reads as an unknown address. */
static bool print_batch(struct lookups *lookups, const uint64_t *addresses, size_t count,
                        const struct symlite_result *result)
{
    for (size_t i = 0, request = 0, failures = 0; i < count; i++) {
        const struct placed_address *placed = lookups->maps ? &lookups->placed.items[i] : NULL;
        struct symlite_range range = {0};
        if (!placed || placed->has_address)
            range = result->ranges[request++];
        if (failures < result->error_count && result->errors[failures].request + 1 == request) {
            if (!failures++)
                say("%s (no answer for 0x%llx%s)", result->errors->message,
                    (unsigned long long)addresses[i], result->error_count > 1 ? " and others" : "");
            continue;
        }
        if (lookups->json)
            print_json(lookups, addresses[i], placed, result->frames + range.offset, range.count);
        else
            print_text(lookups, addresses[i], result->frames + range.offset, range.count);
        if (lookups->out.size >= WRITE_SIZE && !buffer_write(&lookups->out, stdout))
            return false;
    }
    return buffer_write(&lookups->out, stdout);
}

static bool place_addresses(struct lookups *lookups, const uint64_t *addresses, size_t count)
{
    struct error error;
    need_memory(vec_reserve(&lookups->placed, count));
    for (size_t i = 0; i < count; i++)
        if (!mapped_lookup_place(&lookups->mapped, addresses[i], &lookups->placed.items[i], &error))
            return !say_error(&error);
    return true;
}

static struct symlite_result *symbolize(const struct lookups *lookups, const uint64_t *addresses,
                                        size_t address_count)
{
    struct symlite_request *requests = array_create(address_count, sizeof(*requests));
    need_memory(requests);
    size_t count = 0;
    for (size_t i = 0; i < address_count; i++) {
        const struct placed_address *placed = lookups->maps ? &lookups->placed.items[i] : NULL;
        if (!placed)
            requests[count++] =
                (struct symlite_request){lookups->build.data, lookups->build.size, addresses[i]};
        else if (placed->has_address)
            requests[count++] = (struct symlite_request){placed->key->id.data, placed->key->id.size,
                                                         placed->address};
    }
    uint32_t flags = 0;
    if (!lookups->json)
        flags = lookups->mangled ? SYMLITE_NO_FUNCTION : SYMLITE_NO_LINKAGE_NAME;
    struct symlite_result *result;
    need_memory(!symlite_symbolize(lookups->handle, requests, count, flags, &result));
    free(requests);
    return result;
}

/* Answer the addresses read so far, and forget them. */
static bool answer(struct lookups *lookups, struct address_list *list)
{
    if (!list->addresses.count)
        return true;
    const uint64_t *addresses = list->addresses.items;
    if (lookups->maps && !place_addresses(lookups, addresses, list->addresses.count))
        return false;
    struct symlite_result *result = symbolize(lookups, addresses, list->addresses.count);
    bool ok = print_batch(lookups, addresses, list->addresses.count, result);
    need_memory(!lookups->out.failed);
    lookups->failed |= result->error_count > 0;
    symlite_result_free(result);
    list->addresses.count = 0;
    return ok;
}

/* A pipe gives a large input a little at a time, and large batches are much quicker. */
static bool more_is_coming(size_t last_read, const struct address_list *list)
{
    enum { BULK_SIZE = 4096, BATCH_SIZE = 200 << 10, PATIENCE_MS = 5 };
    return last_read >= BULK_SIZE && list->addresses.count < BATCH_SIZE &&
           poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, PATIENCE_MS) > 0;
}

/* Whatever has come is answered at once: all of a file, or a line from a terminal. */
static bool answer_standard_input(struct lookups *lookups, struct address_list *list)
{
    static uint8_t text[READ_SIZE];
    list->name = "standard input";
    for (;;) {
        ssize_t size = TEMP_FAILURE_RETRY(read(STDIN_FILENO, text, READ_SIZE));
        if (size < 0) {
            say("standard input: %m");
            return false;
        }
        struct error error;
        if (!address_list_feed(list, (struct bytes){text, (size_t)size}, !size, &error)) {
            say("standard input: %s", error.message);
            return false;
        }
        if (more_is_coming((size_t)size, list))
            continue;
        if (!answer(lookups, list))
            return false;
        if (!size)
            return true;
    }
}

static bool read_arguments(struct address_list *list, char **words, int count)
{
    struct error error;
    for (int i = 0; i < count; i++) {
        if (!address_list_add_argument(list, words[i], &error)) {
            say_error(&error);
            return false;
        }
    }
    return true;
}

static bool open_build(struct lookups *lookups, const char *archive, const char *build)
{
    static const struct symlite_options options = {sizeof(options), .flags = SYMLITE_IGNORE_PATH};
    enum symlite_status status = symlite_open(archive, &options, &lookups->handle);
    if (!status)
        status = symlite_find_build(lookups->handle, build, 0, &lookups->build);
    if (status == SYMLITE_UNKNOWN_BUILD || status == SYMLITE_AMBIGUOUS)
        say("%s: %s", archive, symlite_error_message());
    else if (status)
        say("%s", symlite_error_message());
    return !status;
}

static bool open_map(struct lookups *lookups, const char *archive)
{
    struct error error;
    if (!mapped_lookup_open(&lookups->mapped, archive, lookups->maps, &error))
        return !say_error(&error);
    lookups->handle = lookups->mapped.finder_flags.finder.handle;
    return true;
}

static bool resolve_name(void *context, struct bytes word, uint64_t *ret)
{
    struct lookups *lookups = context;
    struct build_key key;
    build_id_set(&key.id, (struct bytes){lookups->build.data, lookups->build.size});
    build_key_finish(&key);
    struct maybe_address found = {0};
    struct error error;
    if (!address_from_name(lookups->handle->engine, &key, word, &found, &error))
        lookups->failed = say_error(&error);
    *ret = found.address;
    return found.known;
}

static void parse_options(struct lookups *lookups, const struct verb *verb, int argc, char **argv)
{
    static const struct option options[] = {{"json", no_argument, NULL, 'J'},
                                            {"no-demangle", no_argument, NULL, 'M'},
                                            {"maps", required_argument, NULL, 'm'},
                                            {"module", required_argument, NULL, OPTION_MODULE},
                                            {"trust-paths", no_argument, NULL, OPTION_TRUST_PATHS},
                                            HELP_OPTION,
                                            {0}};
    bool needs_map = false;
    for (int option; (option = next_option(verb, argc, argv, ":h", options)) != -1;) {
        if (finder_flags_option(&lookups->mapped.finder_flags, verb, option))
            needs_map = true;
        else if (option == 'm')
            lookups->maps = optarg;
        else
            *(option == 'J' ? &lookups->json : &lookups->mangled) = true;
    }
    if (argc - optind < (lookups->maps ? 1 : 2))
        usage_error(verb, "lookup needs an archive and a build, or with --maps only an archive");
    if (needs_map && !lookups->maps)
        usage_error(verb, "--module and --trust-paths are for --maps");
}

static int run(const struct verb *verb, int argc, char **argv)
{
    struct lookups lookups = {0};
    parse_options(&lookups, verb, argc, argv);
    struct address_list list = {.resolve = lookups.maps ? NULL : resolve_name, &lookups};
    int first = optind + (lookups.maps ? 1 : 2);
    bool from_input = argc == first || (argc == first + 1 && !strcmp(argv[first], "-"));
    bool ok = lookups.maps ? open_map(&lookups, argv[optind])
                           : open_build(&lookups, argv[optind], argv[optind + 1]);
    ok = ok && (from_input || read_arguments(&list, argv + first, argc - first));
    if (ok) {
        setvbuf(stdout, NULL, _IONBF, 0);
        if (lookups.json)
            json_begin_rows(&lookups.rows, &lookups.out);
        ok = from_input ? answer_standard_input(&lookups, &list) : answer(&lookups, &list);
        if (lookups.json)
            json_end_rows(&lookups.rows);
        ok = buffer_write(&lookups.out, stdout) && ok;
    }
    lookups.maps ? mapped_lookup_close(&lookups.mapped) : symlite_close(lookups.handle);
    free(lookups.placed.items);
    free(lookups.out.data);
    address_list_clear(&list);
    if (list.bad_words)
        return from_input ? EXIT_FAILURE : EXIT_USAGE;
    return ok && !lookups.failed ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct verb lookup_verb = {
    "lookup", "turn addresses into functions, source lines and inlined calls",
    "usage: symlite lookup [OPTION...] ARCHIVE BUILD [ADDR...]\n"
    "       symlite lookup [OPTION...] --maps FILE ARCHIVE [ADDR...]\n\n"
    "Prints the frames of each address, innermost first, or ?? if it is unknown. Without an\n"
    "ADDR, reads them from standard input. ARCHIVE may be a directory of archives.\n\n"
    "BUILD is a build id, a unique prefix of one, or a recorded path or file name.\n"
    "ADDR is an ELF virtual address, always in hex, with or without 0x; or NAME+OFFSET.\n\n"
    "  --json               one array, with an object for each address\n"
    "  --no-demangle        show names as they are in the binary\n"
    "  --maps FILE          the addresses are of the process whose memory map this is\n"
    "  --module PATH=BUILD  the build of a module that has no id there; may be repeated\n"
    "  --trust-paths        take the only build at such a module's path, without evidence\n\n"
    "Examples:\n"
    "  symlite lookup symbols.db libc.so.6 0x9a2f0 9a31c\n"
    "  symlite lookup --json symbols.db 93ac61ec < addresses.txt\n",
    run};
