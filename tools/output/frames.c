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

void json_frames(struct json *json, const char *key, const struct symlite_frame *frames,
                 size_t count)
{
    json_open_array(json, key);
    for (size_t i = 0; i < count; i++) {
        const struct symlite_frame *frame = &frames[i];
        json_open_object(json, NULL);
        json_unsigned(json, "depth", i);
        json_string(json, "function", frame->function);
        json_string(json, "linkage_name", frame->linkage_name);
        json_string(json, "file", frame->file);
        json_optional(json, "line", frame->line, frame->line);
        json_optional(json, "col", frame->column, frame->column);
        json_optional(json, "discriminator", frame->discriminator, frame->file || frame->line);
        json_bool(json, "inlined", frame->inlined);
        json_optional(json, "function_offset", frame->function_offset,
                      !frame->inlined && frame->function);
        json_optional(json, "decl_line", frame->decl_line, frame->decl_line);
        json_close_object(json);
    }
    json_close_array(json);
}
