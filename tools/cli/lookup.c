/* symlite lookup */
#include <errno.h>
#include <unistd.h>

#include "ext/symlite.h"
#include "tools/cli/address_list.h"
#include "tools/cli/cli.h"
#include "tools/frames.h"
#include "tools/text.h"

enum { READ_SIZE = 4 << 20, WRITE_SIZE = 60 << 10 };

struct lookups {
    struct symlite *handle;
    struct symlite_build_id build;
    bool json;
    struct frame_style style;
    bool failed;
    size_t printed;
    struct buffer out;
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
        put_frame_text(out, &frames[i], lookups->style);
        put_u8(out, '\n');
    }
}

static void print_json(struct lookups *lookups, uint64_t address,
                       const struct symlite_frame *frames, size_t count)
{
    struct buffer *out = &lookups->out;
    put_text(out, lookups->printed++ ? ",\n{\"address\":\"" : "\n{\"address\":\"");
    put_hex(out, address);
    put_text(out, "\",\"frames\":");
    put_frames_json(out, frames, count, lookups->style);
    put_u8(out, '}');
}

/* The frames lie in the order of their addresses, not of the requests. */
static void fetch_ahead(const struct symlite_result *result, size_t request)
{
    enum { FRAMES_AHEAD = 8, NAMES_AHEAD = 4 };
    if (request + FRAMES_AHEAD >= result->range_count)
        return;
    struct symlite_range far = result->ranges[request + FRAMES_AHEAD],
                         near = result->ranges[request + NAMES_AHEAD];
    for (uint32_t i = 0; i <= far.count; i++)
        __builtin_prefetch(&result->frames[far.offset + i]);
    for (uint32_t i = 0; i < near.count; i++)
        __builtin_prefetch(result->frames[near.offset + i].function);
}

/* A request that failed is left out, so that damage never reads as an unknown address. */
static bool print_batch(struct lookups *lookups, const uint64_t *addresses,
                        const struct symlite_result *result)
{
    lookups->style.plain = (lookups->json ? is_plain_text : is_printable_ascii)(
        (struct bytes){(const uint8_t *)result->strings, result->strings_size});
    size_t failures = 0;
    for (size_t i = 0; i < result->range_count; i++) {
        if (failures < result->error_count && result->errors[failures].request == i) {
            failures++;
            continue;
        }
        fetch_ahead(result, i);
        const struct symlite_range *range = &result->ranges[i];
        (lookups->json ? print_json : print_text)(lookups, addresses[i],
                                                  result->frames + range->offset, range->count);
        if (lookups->out.size >= WRITE_SIZE && !buffer_write(&lookups->out, stdout))
            return false;
    }
    bool ok = buffer_write(&lookups->out, stdout) && !fflush(stdout);
    if (failures)
        say("%s (no answer for 0x%llx%s)", result->errors[0].message,
            (unsigned long long)addresses[result->errors[0].request],
            failures > 1 ? " and others" : "");
    lookups->failed |= failures > 0;
    return ok;
}

/* Answer the addresses read so far, and forget them. */
static bool answer(struct lookups *lookups, struct address_list *list)
{
    size_t count = list->addresses.count;
    if (!list->addresses.items)
        return true;
    struct symlite_request *requests = array_create(count, sizeof(*requests));
    need_memory(requests);
    for (size_t i = 0; i < count; i++)
        requests[i] = (struct symlite_request){lookups->build.data, lookups->build.size,
                                               list->addresses.items[i]};
    uint32_t flags = lookups->style.mangled ? SYMLITE_NO_FUNCTION : SYMLITE_NO_LINKAGE_NAME;
    struct symlite_result *result = NULL;
    need_memory(
        !symlite_symbolize(lookups->handle, requests, count, lookups->json ? 0 : flags, &result));
    free(requests);
    bool ok = print_batch(lookups, list->addresses.items, result);
    need_memory(!lookups->out.failed);
    symlite_result_free(result);
    list->addresses.count = 0;
    return ok;
}

/* Whatever one read gives is answered at once: all of a file, or a line from a terminal. */
static bool answer_standard_input(struct lookups *lookups, struct address_list *list)
{
    uint8_t *text = malloc(READ_SIZE);
    need_memory(text);
    list->source = "standard input";
    bool ok = true;
    for (ssize_t size; ok && (size = read(STDIN_FILENO, text, READ_SIZE));) {
        if (size > 0) {
            address_list_feed(list, (struct bytes){text, (size_t)size});
            ok = answer(lookups, list);
        } else if (errno != EINTR) {
            say("standard input: %m");
            ok = false;
        }
    }
    free(text);
    address_list_end(list);
    return ok && (!list->addresses.count || answer(lookups, list));
}

static bool open_build(struct lookups *lookups, const char *archive, const char *build)
{
    struct symlite_options options = {sizeof(options), .flags = SYMLITE_IGNORE_PATH};
    enum symlite_status status = symlite_open(archive, &options, &lookups->handle);
    if (!status)
        status = symlite_find_build(lookups->handle, build, 0, &lookups->build);
    if (status == SYMLITE_UNKNOWN_BUILD || status == SYMLITE_AMBIGUOUS)
        say("%s: %s", archive, symlite_error_message());
    else if (status)
        say("%s", symlite_error_message());
    return !status;
}

static int run(const struct verb *verb, int argc, char **argv)
{
    static const struct option options[] = {{"json", no_argument, NULL, 'J'},
                                            {"no-demangle", no_argument, NULL, 'M'},
                                            HELP_OPTION,
                                            {0}};
    struct lookups lookups = {0};
    for (int option; (option = next_option(verb, argc, argv, ":h", options)) != -1;)
        *(option == 'J' ? &lookups.json : &lookups.style.mangled) = true;
    if (argc - optind < 2)
        usage_error(verb, "lookup needs an archive and a build");

    struct address_list list = {0};
    bool from_input = argc - optind == 2 || (argc - optind == 3 && !strcmp(argv[argc - 1], "-"));
    for (int i = optind + 2; !from_input && i < argc; i++) {
        address_list_feed(&list, bytes_of_string(argv[i]));
        address_list_feed(&list, bytes_of_string("\n"));
    }
    bool ok = open_build(&lookups, argv[optind], argv[optind + 1]);
    if (ok) {
        setvbuf(stdout, NULL, _IONBF, 0);
        put_text(&lookups.out, lookups.json ? "[" : "");
        ok = from_input ? answer_standard_input(&lookups, &list) : answer(&lookups, &list);
        put_text(&lookups.out, lookups.json ? "\n]\n" : "");
        ok = buffer_write(&lookups.out, stdout) && ok;
    }
    symlite_close(lookups.handle);
    free(lookups.out.data);
    free(list.addresses.items);
    if (list.bad_words)
        return from_input ? EXIT_FAILURE : EXIT_USAGE;
    return ok && !lookups.failed ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct verb lookup_verb = {
    "lookup", "turn addresses into functions, source lines and inlined calls",
    "usage: symlite lookup [OPTION...] ARCHIVE BUILD [ADDR...]\n\n"
    "Prints the frames of each address, innermost first, or ?? if it is unknown. Without an\n"
    "ADDR, reads them from standard input. ARCHIVE may be a directory of archives.\n\n"
    "BUILD is a build id, a unique prefix of one, or a recorded path or file name.\n"
    "ADDR is an ELF virtual address, always in hex, with or without 0x.\n\n"
    "  --json          one array, with an object for each address\n"
    "  --no-demangle   show names as they are in the binary\n\n"
    "Examples:\n"
    "  symlite lookup symbols.db libc.so.6 0x9a2f0 9a31c\n"
    "  symlite lookup --json symbols.db 93ac61ec < addresses.txt\n",
    run};
