/* Fetching from debuginfod servers: the only code here that uses the network. */
#include <elfutils/debuginfod.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "ingest/elf/companions.h"
#include "ingest/elf/identity.h"
#include "ingest/elf/open.h"
#include "ingest/inputs/gather.h"
#include "ingest/inputs/library.h"
#include "schema/base/path.h"

/* clang-format off */
#define LIBDEBUGINFOD(F) \
    F(debuginfod_begin) F(debuginfod_end) F(debuginfod_find_debuginfo) \
    F(debuginfod_find_executable) F(debuginfod_set_progressfn) F(debuginfod_set_verbose_fd) \
    F(debuginfod_set_user_data) F(debuginfod_get_user_data) F(debuginfod_get_headers)
/* clang-format on */

static struct {
    LIBDEBUGINFOD(LIBRARY_FIELD)
} lib;

struct fetch {
    struct input_set *set;
    debuginfod_client *client;
    const char *servers;
    char name[BUILD_ID_HEX_SIZE + 32]; /* of the file in hand */
    bool has_image;                    /* the last file kept has its code */
};

static int show_progress(debuginfod_client *client, long done, long total)
{
    const struct fetch *fetch = lib.debuginfod_get_user_data(client);
    const struct gather_events *events = &fetch->set->events;
    events->progress(events->context, fetch->name, "downloading", (uint64_t)MAX(done, 0),
                     (uint64_t)MAX(total, 0));
    return 0;
}

/* The client gives ENOENT for any HTTP error, and the last server's result if there are several.
 * Only its log tells whether each of them really said 404. */
static bool log_shows_trouble(int log, const char *servers, struct error *error)
{
    char text[16 << 10];
    ssize_t size = pread(log, text, sizeof(text) - 1, 0);
    text[MAX(size, 0)] = 0;
    char *rest = text;
    for (char *line; (line = strsep(&rest, "\n"));) {
        bool is_result = !strncmp(line, "url ", 4) && !strstr(line, "/buildid/");
        if (is_result && !strstr(line, "error: 404") && !strstr(line, "Couldn't open file")) {
            error_set(error, FAULT_IO, "the server is down or failing (%s): %s", servers,
                      line + 4 + strspn(line + 4, "0123456789 "));
            return true;
        }
    }
    return false;
}

/* A server says where the file came from, which is the best path that there is. */
static bool record_origin(const struct fetch *fetch, struct input *input)
{
    static const char field[] = "x-debuginfod-file:";
    const char *path = strcasestr(lib.debuginfod_get_headers(fetch->client) ?: "", field);
    if (!path)
        return true;
    path += sizeof(field) - 1;
    struct bytes text = bytes_trim((struct bytes){(const uint8_t *)path, strcspn(path, "\r\n")});
    return !text.size || strings_add(&input->paths, "%.*s", (int)text.size, text.data);
}

/* Keep the download if it is the build that was asked for, and say which dwz file it needs. */
static bool keep(struct fetch *fetch, int descriptor, const struct build_id *id,
                 struct build_id *ret_shared, struct error *error)
{
    struct input *input;
    struct elf_file *file = NULL;
    if (!input_add_scratch(fetch->set, fetch->name, &input, error))
        return false;
    lseek(descriptor, 0, SEEK_SET); /* a fresh download stands at its end */
    bool ok = input_append_file(fetch->set, descriptor, UINT64_MAX, error) &&
              (record_origin(fetch, input) || fail_nomem(error)) &&
              input_open(fetch->set, input, &file, error);
    if (ok && !bytes_equal(elf_gnu_build_id(file), build_id_bytes(id)))
        ok = fail(error, FAULT_CORRUPT, "the server sent a file with another build id");
    fetch->has_image = ok && !elf_is_debug_only(file);
    if (ok)
        companion_shared_id(file, ret_shared);
    else
        input_drop_last(fetch->set);
    elf_file_close(file);
    return ok;
}

/* The builds of one package share a dwz file. */
static bool is_fetched(const struct fetch *fetch)
{
    for (size_t i = 0; i < fetch->set->inputs.count; i++) {
        const struct input *input = &fetch->set->inputs.items[i];
        if (!input->location && !strcmp(input->name, fetch->name))
            return true;
    }
    return false;
}

static bool fetch_file(struct fetch *fetch, const struct build_id *id, bool executable,
                       struct build_id *ret_shared, struct error *error)
{
    char hex[BUILD_ID_HEX_SIZE];
    snprintf(fetch->name, sizeof(fetch->name), "%s%s", build_id_format(id, hex),
             executable ? "" : ".debug");
    fetch->has_image = false;
    if (is_fetched(fetch))
        return true;
    int log = memfd_create("debuginfod", MFD_CLOEXEC);
    lib.debuginfod_set_verbose_fd(fetch->client, log);
    int result = (executable ? lib.debuginfod_find_executable : lib.debuginfod_find_debuginfo)(
        fetch->client, id->data, (int)id->size, NULL);
    bool ok = result >= 0 && keep(fetch, result, id, ret_shared, error);
    if (result >= 0)
        close(result);
    else if (result != -ENOENT)
        error_set(error, FAULT_IO, "the server is down or cannot be reached (%s): %s",
                  fetch->servers, strerror(-result));
    else if (!log_shows_trouble(log, fetch->servers, error))
        error_set(error, FAULT_NOT_FOUND, "not found: no server has this build (%s)",
                  fetch->servers);
    lib.debuginfod_set_verbose_fd(fetch->client, -1);
    if (log >= 0)
        close(log);
    return ok;
}

/* Either the debug file or the binary will do. Ingest warns of a dwz file that no server has. */
static bool fetch_build(struct fetch *fetch, const struct build_id *id, struct error *error)
{
    struct build_id shared = {0}, unused;
    bool has_debug = fetch_file(fetch, id, false, &shared, error);
    if (!has_debug && error->fault != FAULT_NOT_FOUND)
        return false;
    if (!fetch->has_image && !fetch_file(fetch, id, true, has_debug ? &unused : &shared, error)) {
        if (!has_debug)
            return false;
        if (error->fault != FAULT_NOT_FOUND) {
            error_prefix(error, "%s: only its debug file came", fetch->name);
            fetch->set->events.warn(fetch->set->events.context, error->message);
        }
    }
    return !shared.size || fetch_file(fetch, &shared, false, &unused, error) ||
           error->fault == FAULT_NOT_FOUND;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *position)
{
    (void)status, (void)type, (void)position;
    remove(path);
    return 0;
}

/* The client gets a cache of its own. The user's would keep a second copy of everything, and for
 * ten minutes answer "not found" without asking. */
static bool fetch_with_private_cache(struct fetch *fetch, const struct build_id *id,
                                     struct error *error)
{
    strings texts = {0};
    const char *users = getenv(DEBUGINFOD_CACHE_PATH_ENV_VAR);
    if (!strings_add(&texts, "%s/symlite-XXXXXX", temporary_directory()) ||
        !strings_add(&texts, "%s", users ?: "")) {
        strings_clear(&texts);
        return fail_nomem(error);
    }
    char *cache = texts.items[0];
    bool ok = mkdtemp(cache) || fail(error, FAULT_IO, "%s: %s", cache, strerror(errno));
    if (ok) {
        ok = setenv(DEBUGINFOD_CACHE_PATH_ENV_VAR, cache, 1) ? fail_nomem(error)
                                                             : fetch_build(fetch, id, error);
        users ? setenv(DEBUGINFOD_CACHE_PATH_ENV_VAR, texts.items[1], 1)
              : unsetenv(DEBUGINFOD_CACHE_PATH_ENV_VAR);
        nftw(cache, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    }
    strings_clear(&texts);
    return ok;
}

void gather_debuginfod(struct input_set *set, const struct build_id *id)
{
    static const char *const names[] = {LIBDEBUGINFOD(LIBRARY_NAME) NULL};
    struct fetch fetch = {set, .servers = getenv(DEBUGINFOD_URLS_ENV_VAR)};
    struct error error;
    bool ok = (fetch.servers && fetch.servers[strspn(fetch.servers, " ")]) ||
              fail(&error, FAULT_INVALID, "no server to ask: set DEBUGINFOD_URLS");
    ok = ok && library_load("libdebuginfod.so.1", "libdebuginfod1", names, &lib, &error) &&
         ((fetch.client = lib.debuginfod_begin()) || fail_nomem(&error));
    if (ok) {
        lib.debuginfod_set_user_data(fetch.client, &fetch);
        lib.debuginfod_set_progressfn(fetch.client, show_progress);
        ok = fetch_with_private_cache(&fetch, id, &error);
        lib.debuginfod_end(fetch.client);
    }
    char hex[BUILD_ID_HEX_SIZE];
    if (!ok)
        gather_failed(set, build_id_format(id, hex), &error);
}
