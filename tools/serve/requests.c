#include "tools/serve/requests.h"

#include <unistd.h>

#include "ext/query/status.h"
#include "tools/output/text.h"
#include "tools/serve/batch_reply.h"

enum { REPLY_BLOCK_SIZE = 64 << 10 };

struct request {
    struct service *service;
    struct MHD_Connection *connection;
    struct client *client;
    struct route route;
    struct batch batch;
    bool has_failed; /* the batch has, and the rest of it is passed over */
    size_t body_size;
    struct error error;
    struct symlite_result *result;
    struct reply reply;
};

static bool add_header(struct MHD_Response *response, const char *name, const char *value)
{
    return http.MHD_add_response_header(response, name, value) == MHD_YES;
}

/* Takes over the response, which may be NULL. */
static enum MHD_Result send_response(struct request *request, unsigned status, const char *type,
                                     struct MHD_Response *response)
{
    if (!response)
        return MHD_NO;
    bool ok = add_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type) &&
              add_header(response, "X-Content-Type-Options", "nosniff") &&
              (!request->service->is_stopping ||
               add_header(response, MHD_HTTP_HEADER_CONNECTION, "close")) &&
              (status != MHD_HTTP_METHOD_NOT_ALLOWED ||
               add_header(response, MHD_HTTP_HEADER_ALLOW,
                          request->route.kind == ROUTE_SYMBOLIZE ? "POST" : "GET, HEAD")) &&
              http.MHD_queue_response(request->connection, status, response) == MHD_YES;
    http.MHD_destroy_response(response);
    return ok ? MHD_YES : MHD_NO;
}

static enum MHD_Result send_text(struct request *request, unsigned status, const char *text)
{
    struct buffer shown = {0};
    put_terminal_text(&shown, text);
    put_u8(&shown, '\n');
    struct MHD_Response *response =
        shown.failed
            ? NULL
            : http.MHD_create_response_from_buffer(shown.size, shown.data, MHD_RESPMEM_MUST_COPY);
    free(shown.data);
    return send_response(request, status, "text/plain; charset=utf-8", response);
}

static enum MHD_Result send_failure(struct request *request)
{
    if (request->error.fault == FAULT_NOT_FOUND)
        return send_text(request, MHD_HTTP_NOT_FOUND, request->error.message);
    request->service->files.say("%s", request->error.message);
    return send_text(request, MHD_HTTP_INTERNAL_SERVER_ERROR, request->error.message);
}

static enum MHD_Result send_busy(struct request *request)
{
    return send_text(request, MHD_HTTP_SERVICE_UNAVAILABLE, "the server is too busy; try again");
}

static enum MHD_Result send_file(struct request *request, const struct build_outline *build)
{
    int descriptor;
    uint64_t size;
    if (!file_cache_get(&request->service->files, request->route.kind, build, &descriptor, &size,
                        &request->error))
        return send_failure(request);
    char digits[NUMBER_TEXT_SIZE + 1];
    snprintf(digits, sizeof(digits), "%llu", (unsigned long long)size);
    struct MHD_Response *response =
        http.MHD_create_response_from_fd_at_offset64(size, descriptor, 0);
    if (!response)
        close(descriptor);
    else if (request->route.kind == ROUTE_DEBUG_FILE)
        add_header(response, "X-DEBUGINFOD-SIZE", digits);
    return send_response(request, MHD_HTTP_OK, "application/octet-stream", response);
}

static enum MHD_Result answer_with_file(struct request *request)
{
    struct service *service = request->service;
    struct symlite *handle = pool_take(&service->pool, service->clients.seconds);
    if (!handle)
        return send_busy(request);
    struct build_outline build;
    bool ok = outline_read(handle->engine, &request->route.id, &build, &request->error);
    pool_give_back(&service->pool, handle, 0);
    enum MHD_Result result = ok ? send_file(request, &build) : send_failure(request);
    outline_clear(&build);
    return result;
}

static size_t size_of_result(const struct symlite_result *result)
{
    return result ? result->strings_size + result->frame_count * sizeof(*result->frames) +
                        result->range_count * sizeof(*result->ranges)
                  : 0;
}

static ssize_t read_reply(void *context, uint64_t position, char *ret, size_t size)
{
    (void)position;
    ptrdiff_t given = reply_read(context, ret, size);
    return given > 0 ? given
           : given   ? MHD_CONTENT_READER_END_WITH_ERROR
                     : MHD_CONTENT_READER_END_OF_STREAM;
}

static enum MHD_Result answer_batch(struct request *request)
{
    struct service *service = request->service;
    struct batch *batch = &request->batch;
    if (request->has_failed || !batch_feed(batch, (struct bytes){0}, true, &request->error)) {
        if (request->error.fault != FAULT_INVALID)
            return send_failure(request);
        return send_text(request,
                         batch->is_too_large ? MHD_HTTP_CONTENT_TOO_LARGE : MHD_HTTP_BAD_REQUEST,
                         request->error.message);
    }
    struct symlite *handle = pool_take(&service->pool, service->clients.seconds);
    if (!handle)
        return send_busy(request);
    bool ok = succeeded(symlite_symbolize(handle, batch->requests.items, batch->requests.count, 0,
                                          &request->result),
                        &request->error);
    pool_give_back(&service->pool, handle, size_of_result(request->result));
    if (!ok)
        return send_failure(request);
    client_enter(&service->clients, request->client, CLIENT_READS);
    request->reply = (struct reply){batch, .result = request->result};
    return send_response(request, MHD_HTTP_OK, "application/json",
                         http.MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, REPLY_BLOCK_SIZE,
                                                                read_reply, &request->reply, NULL));
}

static enum MHD_Result answer(struct request *request, const char *method)
{
    enum route_kind kind = request->route.kind;
    if (!client_enter(&request->service->clients, request->client, CLIENT_WAITS))
        return MHD_NO;
    if (kind == ROUTE_NONE || kind == ROUTE_HELP)
        return send_text(
            request, kind == ROUTE_HELP ? MHD_HTTP_OK : MHD_HTTP_NOT_FOUND,
            "This symlite server has GET /buildid/ID/debuginfo, GET /ID.db and POST /symbolize.");
    if (kind == ROUTE_SYMBOLIZE)
        return strcmp(method, "POST")
                   ? send_text(request, MHD_HTTP_METHOD_NOT_ALLOWED, "this takes POST")
                   : answer_batch(request);
    if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)
        return send_text(request, MHD_HTTP_METHOD_NOT_ALLOWED,
                         "this takes GET; the server only reads");
    return answer_with_file(request);
}

static void refuse_large(struct request *request)
{
    char message[80];
    snprintf(message, sizeof(message), "a request may have at most %d bytes", BATCH_MAX_BYTES);
    client_refuse(&request->service->clients, request->client, MHD_HTTP_CONTENT_TOO_LARGE, message);
}

/* What a refused client still sends is read and dropped, until it has seen why or its time is up.
 */
static void take_body(struct request *request, struct bytes part)
{
    size_t before = request->body_size;
    request->body_size = MIN(before + part.size, BATCH_MAX_BYTES + 1);
    if (before <= BATCH_MAX_BYTES && request->body_size > BATCH_MAX_BYTES)
        refuse_large(request);
    if (request->body_size <= BATCH_MAX_BYTES && request->route.kind == ROUTE_SYMBOLIZE &&
        !request->has_failed)
        request->has_failed = !batch_feed(&request->batch, part, false, &request->error);
}

static struct client *client_of(struct MHD_Connection *connection)
{
    return http.MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)
        ->socket_context;
}

static enum MHD_Result start_request(struct service *service, struct MHD_Connection *connection,
                                     const char *path, void **state)
{
    struct client *client = client_of(connection);
    struct request *request = client ? calloc(1, sizeof(*request)) : NULL;
    if (!request)
        return MHD_NO;
    *request = (struct request){service, connection, client, .route = route_of(path)};
    *state = request;
    service->running++;
    const char *size = http.MHD_lookup_connection_value(connection, MHD_HEADER_KIND,
                                                        MHD_HTTP_HEADER_CONTENT_LENGTH);
    if (size && strtoull(size, NULL, 10) > BATCH_MAX_BYTES)
        refuse_large(request);
    if (!client_enter(&service->clients, client, CLIENT_ASKS))
        request->body_size = BATCH_MAX_BYTES + 1;
    return MHD_YES;
}

enum MHD_Result on_request(void *context, struct MHD_Connection *connection, const char *path,
                           const char *method, const char *version, const char *body,
                           size_t *body_size, void **state)
{
    (void)version;
    if (!*state)
        return start_request(context, connection, path, state);
    if (!*body_size)
        return answer(*state, method);
    take_body(*state, (struct bytes){(const uint8_t *)body, *body_size});
    *body_size = 0;
    return MHD_YES;
}

void on_request_end(void *context, struct MHD_Connection *connection, void **state,
                    enum MHD_RequestTerminationCode code)
{
    (void)connection, (void)code;
    struct service *service = context;
    struct request *request = *state;
    if (!request)
        return;
    client_enter(&service->clients, request->client, CLIENT_ASKS);
    reply_clear(&request->reply);
    pool_release(&service->pool, size_of_result(request->result));
    symlite_result_free(request->result);
    batch_clear(&request->batch);
    free(request);
    *state = NULL;
    service->running--;
}

void on_connection(void *context, struct MHD_Connection *connection, void **client,
                   enum MHD_ConnectionNotificationCode code)
{
    struct service *service = context;
    if (code == MHD_CONNECTION_NOTIFY_STARTED)
        *client =
            clients_add(&service->clients,
                        http.MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)
                            ->connect_fd);
    else
        clients_remove(&service->clients, *client);
}
