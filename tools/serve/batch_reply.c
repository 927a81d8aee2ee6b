#include "tools/serve/batch_reply.h"

#include "tools/output/frames.h"

static const char *status_name(enum symlite_status status)
{
    static const char *const names[] = {[SYMLITE_NOMEM] = "nomem",
                                        [SYMLITE_IO] = "io",
                                        [SYMLITE_NOT_ARCHIVE] = "not-archive",
                                        [SYMLITE_CORRUPT] = "corrupt",
                                        [SYMLITE_NEWER_FORMAT] = "newer-format",
                                        [SYMLITE_INVALID] = "invalid",
                                        [SYMLITE_UNKNOWN_BUILD] = "unknown-build",
                                        [SYMLITE_AMBIGUOUS] = "ambiguous"};
    return (size_t)status < COUNT_OF(names) ? names[status] : "io";
}

static void put_answer(struct reply *reply)
{
    const struct symlite_result *result = reply->result;
    const struct symlite_request *request = &reply->batch->requests.items[reply->next];
    struct symlite_range range = result->ranges[reply->next];
    struct json *json = &reply->json;
    json_open_row(json);
    json_string(json, "build_id", request->build_id);
    json_hex(json, "address", request->address);
    json_frames(json, "frames", result->frames + range.offset, range.count);
    if (reply->next_error < result->error_count &&
        result->errors[reply->next_error].request == reply->next) {
        const struct symlite_error *error = &result->errors[reply->next_error++];
        json_open_object(json, "error");
        json_string(json, "status", status_name(error->status));
        json_string(json, "message", error->message);
        json_close_object(json);
    }
    json_close_object(json);
    reply->next++;
}

ptrdiff_t reply_read(struct reply *reply, char *ret, size_t size)
{
    struct buffer *out = &reply->out;
    if (reply->taken == out->size)
        out->size = reply->taken = 0;
    if (!reply->has_begun)
        json_begin_rows(&reply->json, out);
    reply->has_begun = true;
    while (!reply->taken && out->size <= size / 2 && reply->next < reply->result->range_count)
        put_answer(reply);
    if (!reply->has_ended && (reply->has_ended = reply->next == reply->result->range_count))
        json_end_rows(&reply->json);
    if (out->failed)
        return -1;
    size = MIN(size, out->size - reply->taken);
    memcpy(ret, out->data + reply->taken, size);
    reply->taken += size;
    return (ptrdiff_t)size;
}

void reply_clear(struct reply *reply)
{
    json_end(&reply->json);
    free(reply->out.data);
}
