#include "tools/output/frames.h"

#include "tools/output/text.h"

void put_frame_text(struct buffer *out, const struct symlite_frame *frame)
{
    put_name_or_unknown(out, frame_name(frame));
    if (frame->file || frame->line) {
        put_text(out, " at ");
        put_name_or_unknown(out, frame->file);
    } else if (frame->function_offset) {
        put_u8(out, '+');
        put_hex(out, frame->function_offset);
    }
    if (frame->line) {
        put_u8(out, ':');
        put_decimal(out, frame->line);
    }
    if (frame->line && frame->column) {
        put_u8(out, ':');
        put_decimal(out, frame->column);
    }
}

static inline void put_number(struct buffer *out, const char *key, uint64_t number, bool is_known)
{
    put_text(out, key);
    if (is_known)
        put_decimal(out, number);
    else
        put_text(out, "null");
}

static inline void put_string(struct buffer *out, const char *key, const char *text)
{
    put_text(out, key);
    put_json_string(out, text);
}

/* Large batches are mostly these objects. Field by field through yajl, they take as long as the
 * lookups. */
void json_frames(struct json *json, const char *key, const struct symlite_frame *frames,
                 size_t count)
{
    struct buffer *out = json->out;
    json_open_array(json, key);
    for (size_t i = 0; i < count; i++) {
        const struct symlite_frame *frame = &frames[i];
        json_raw(json, NULL, bytes_of_string("{"));
        put_number(out, "\"depth\":", i, true);
        put_string(out, ",\"function\":", frame->function);
        put_string(out, ",\"linkage_name\":", frame->linkage_name);
        put_string(out, ",\"file\":", frame->file);
        put_number(out, ",\"line\":", frame->line, frame->line);
        put_number(out, ",\"col\":", frame->column, frame->column);
        put_number(out, ",\"discriminator\":", frame->discriminator, frame->file || frame->line);
        put_text(out, frame->inlined ? ",\"inlined\":true" : ",\"inlined\":false");
        put_number(out, ",\"function_offset\":", frame->function_offset,
                   !frame->inlined && frame->function);
        put_number(out, ",\"decl_line\":", frame->decl_line, frame->decl_line);
        put_u8(out, '}');
    }
    json_close_array(json);
}
