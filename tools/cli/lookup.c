/* symlite lookup */
#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "ext/include/symlite.h"
#include "tools/cli/address_list.h"
#include "tools/cli/cli.h"
#include "tools/cli/halves.h"
#include "tools/output/frames.h"
#include "tools/output/text.h"

enum { READ_SIZE = 4 << 20, WRITE_SIZE = 60 << 10 };

struct lookups {
    struct halves halves;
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

/* How far the printing of one half has come. */
struct place_in_half {
    size_t request, failures;
    bool plain;
};

/* A request that failed is left out, so that damage never reads as an unknown address. */
static bool print_batch(struct lookups *lookups, const uint64_t *addresses, size_t count)
{
    struct place_in_half places[2] = {0};
    for (size_t i = 0; i <= half_of(&lookups->halves, UINT64_MAX); i++) {
        const struct symlite_result *result = lookups->halves.of[i].result;
        places[i].plain = (lookups->json ? is_plain_text : is_printable_ascii)(
            (struct bytes){(const uint8_t *)result->strings, result->strings_size});
    }
    const char *problem = NULL;
    uint64_t first_failed = 0;
    for (size_t i = 0; i < count; i++) {
        size_t half = half_of(&lookups->halves, addresses[i]);
        const struct symlite_result *result = lookups->halves.of[half].result;
        struct place_in_half *place = &places[half];
        size_t request = place->request++;
        if (place->failures < result->error_count &&
            result->errors[place->failures].request == request) {
            first_failed = problem ? first_failed : addresses[i];
            problem = problem ?: result->errors[place->failures].message;
            place->failures++;
            continue;
        }
        fetch_ahead(result, request);
        struct symlite_range range = result->ranges[request];
        lookups->style.plain = place->plain;
        (lookups->json ? print_json : print_text)(lookups, addresses[i],
                                                  result->frames + range.offset, range.count);
        if (lookups->out.size >= WRITE_SIZE && !buffer_write(&lookups->out, stdout))
            return false;
    }
    bool ok = buffer_write(&lookups->out, stdout) && !fflush(stdout);
    if (problem)
        say("%s (no answer for 0x%llx%s)", problem, (unsigned long long)first_failed,
            places[0].failures + places[1].failures > 1 ? " and others" : "");
    lookups->failed |= problem != NULL;
    return ok;
}

/* Answer the addresses read so far, and forget them. */
static bool answer(struct lookups *lookups, struct address_list *list)
{
    size_t count = list->addresses.count;
    if (!list->addresses.items)
        return true;
    uint32_t flags = lookups->style.mangled ? SYMLITE_NO_FUNCTION : SYMLITE_NO_LINKAGE_NAME;
    need_memory(halves_symbolize(&lookups->halves, list->addresses.items, count,
                                 lookups->json ? 0 : flags));
    bool ok = print_batch(lookups, list->addresses.items, count);
    need_memory(!lookups->out.failed);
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
    uint8_t *text = malloc(READ_SIZE);
    need_memory(text);
    list->source = "standard input";
    bool ok = true;
    for (ssize_t size; ok && (size = read(STDIN_FILENO, text, READ_SIZE));) {
        if (size > 0) {
            address_list_feed(list, (struct bytes){text, (size_t)size});
            ok = more_is_coming((size_t)size, list) || answer(lookups, list);
        } else if (errno != EINTR) {
            say("standard input: %m");
            ok = false;
        }
    }
    free(text);
    address_list_end(list);
    return ok && (!list->addresses.count || answer(lookups, list));
}

static bool open_build(struct halves *halves, const char *archive, const char *build)
{
    static const struct symlite_options options = {sizeof(options), .flags = SYMLITE_IGNORE_PATH};
    halves->archive = archive;
    halves->options = &options;
    enum symlite_status status = symlite_open(archive, &options, &halves->of[0].handle);
    if (!status)
        status = symlite_find_build(halves->of[0].handle, build, 0, &halves->build);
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
    bool ok = open_build(&lookups.halves, argv[optind], argv[optind + 1]);
    if (ok) {
        setvbuf(stdout, NULL, _IONBF, 0);
        put_text(&lookups.out, lookups.json ? "[" : "");
        ok = from_input ? answer_standard_input(&lookups, &list) : answer(&lookups, &list);
        put_text(&lookups.out, lookups.json ? "\n]\n" : "");
        ok = buffer_write(&lookups.out, stdout) && ok;
    }
    halves_clear(&lookups.halves);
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
