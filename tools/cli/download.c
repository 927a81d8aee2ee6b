#include "tools/cli/download.h"

#include <curl/curl.h>
#include <strings.h>

#include "ext/include/symlite.h"
#include "ingest/inputs/library.h"
#include "schema/archive/archive.h"
#include "schema/base/words.h"
#include "tools/cli/cli.h"
#include "tools/cli/outputs.h"
#include "tools/cli/progress.h"
#include "tools/output/text.h"

/* A server may need a while before it starts, if it makes the file first. */
enum { MAX_SIZE = 1 << 30, CONNECT_SECONDS = 20, SILENT_SECONDS = 120, MAX_REDIRECTS = 10 };

#undef curl_easy_setopt
#undef curl_easy_getinfo
// clang-format off
#define LIBCURL(F) \
    F(curl_easy_init) F(curl_easy_setopt) F(curl_easy_perform) F(curl_easy_getinfo) \
    F(curl_easy_strerror) F(curl_easy_cleanup)
// clang-format on

static struct {
    LIBCURL(LIBRARY_FIELD)
} lib;

struct download {
    CURL *curl;
    char *name;
    struct buffer bytes;
    char cause[CURL_ERROR_SIZE];
};

bool is_url(const char *source)
{
    return !strncasecmp(source, "http://", 7) || !strncasecmp(source, "https://", 8);
}

static struct bytes without_query(const char *url)
{
    return (struct bytes){(const uint8_t *)url, strcspn(url, "?#")};
}

bool is_url_of_archive(const char *url)
{
    struct bytes place = without_query(strstr(url, "//") + 2);
    return memchr(place.data, '/', place.size) &&
           (take_suffix(&place, ".db") || take_suffix(&place, ".symlite"));
}

static char *url_of_build(const char *url, const struct build_id *id)
{
    struct bytes server = without_query(url);
    const char *query = url + server.size;
    char hex[BUILD_ID_HEX_SIZE];
    struct buffer whole = {0};
    take_suffix(&server, "/");
    if (is_url_of_archive(url))
        put_text(&whole, url);
    else
        put_format(&whole, "%.*s/%s.db%s", (int)server.size, url, build_id_format(id, hex), query);
    put_u8(&whole, 0);
    need_memory(!whole.failed);
    return (char *)whole.data;
}

/* A password or a signed query must not reach a log. */
static char *shown_name(const char *url)
{
    const char *host = strstr(url, "//") + 2, *at = memrchr(host, '@', strcspn(host, "/?#"));
    const char *rest = at ? at + 1 : host;
    char *name;
    need_memory(
        asprintf(&name, "%.*s%.*s", (int)(host - url), url, (int)strcspn(rest, "?#"), rest) >= 0);
    return name;
}

static size_t take_bytes(char *data, size_t one, size_t size, void *context)
{
    (void)one;
    struct download *download = context;
    curl_off_t total = 0;
    if (size > MAX_SIZE - download->bytes.size)
        return 0;
    put_bytes(&download->bytes, data, size);
    need_memory(!download->bytes.failed);
    lib.curl_easy_getinfo(download->curl, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &total);
    progress_show(basename(download->name), "downloading", download->bytes.size,
                  (uint64_t)MAX(total, 0));
    return size;
}

static CURLcode transfer(struct download *download, const char *url)
{
    CURL *curl = download->curl;
    lib.curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, download->cause);
    lib.curl_easy_setopt(curl, CURLOPT_USERAGENT, "symlite/" SYMLITE_VERSION);
    lib.curl_easy_setopt(curl, CURLOPT_ACCEPT_ENCODING, "");
    lib.curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
    lib.curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
    lib.curl_easy_setopt(curl, CURLOPT_MAXREDIRS, (long)MAX_REDIRECTS);
    lib.curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    lib.curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    lib.curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, (long)SILENT_SECONDS);
    lib.curl_easy_setopt(curl, CURLOPT_MAXFILESIZE_LARGE, (curl_off_t)MAX_SIZE);
    lib.curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, take_bytes);
    lib.curl_easy_setopt(curl, CURLOPT_WRITEDATA, download);
    const char *redirects = strncasecmp(url, "https", 5) ? "http,https" : "https";
    return lib.curl_easy_setopt(curl, CURLOPT_REDIR_PROTOCOLS_STR, redirects) ?: lib.curl_easy_setopt(curl, CURLOPT_URL, url) ?: lib.curl_easy_perform(curl);
}

static bool fetch(struct download *download, const char *url, struct error *error)
{
    static const char *const names[] = {LIBCURL(LIBRARY_NAME) NULL};
    if (!library_load("libcurl.so.4", "libcurl4", names, &lib, error))
        return false;
    need_memory((download->curl = lib.curl_easy_init()));
    CURLcode code = transfer(download, url);
    long status = 0;
    lib.curl_easy_getinfo(download->curl, CURLINFO_RESPONSE_CODE, &status);
    lib.curl_easy_cleanup(download->curl);
    if (code == CURLE_WRITE_ERROR || code == CURLE_FILESIZE_EXCEEDED)
        return fail(error, FAULT_INVALID, "%s: it is above the limit of 1 GiB", download->name);
    if (status == 404)
        return fail(error, FAULT_NOT_FOUND, "%s: not found: the server does not have it",
                    download->name);
    return !code || fail(error, FAULT_IO, "%s: cannot fetch it: %s", download->name,
                         *download->cause ? download->cause : lib.curl_easy_strerror(code));
}

bool download_archive(const char *url, const struct build_id *id, struct archive **ret,
                      struct error *error)
{
    char *whole = url_of_build(url, id);
    struct download download = {.name = shown_name(whole)};
    /* What takes a secret to fetch is private. */
    if (strcmp(whole, download.name) != 0)
        note_input(&(struct stat){.st_mode = S_IRUSR});
    bool present,
        ok = fetch(&download, whole, error) &&
             archive_open_bytes(download.name, buffer_bytes(&download.bytes), ret, error) &&
             archive_expect(*ret, &present, error);
    free(download.bytes.data);
    free(download.name);
    free(whole);
    return ok;
}
