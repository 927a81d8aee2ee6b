#include "tools/output/frames.h"

#include "tools/output/text.h"

static void put_shown(struct buffer *out, const char *text, struct frame_style style)
{
    if (style.plain || !text)
        put_text(out, text ?: "??");
    else
        put_terminal_text(out, text);
}

void put_frame_text(struct buffer *out, const struct symlite_frame *frame, struct frame_style style)
{
    put_shown(out, style.mangled ? frame->linkage_name : frame->function, style);
    if (frame->file || frame->line) {
        put_text(out, " at ");
        put_shown(out, frame->file, style);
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

static void put_string_field(struct buffer *out, const char *key, const char *text,
                             struct frame_style style)
{
    put_text(out, key);
    if (!style.plain || !text) {
        put_json_string(out, text);
        return;
    }
    put_u8(out, '"');
    put_text(out, text);
    put_u8(out, '"');
}

static void put_number_field(struct buffer *out, const char *key, uint64_t number, bool known)
{
    put_text(out, key);
    known ? put_decimal(out, number) : put_text(out, "null");
}

void put_frames_json(struct buffer *out, const struct symlite_frame *frames, size_t count,
                     struct frame_style style)
{
    put_u8(out, '[');
    for (size_t i = 0; i < count; i++) {
        const struct symlite_frame *frame = &frames[i];
        put_number_field(out, i ? ",{\"depth\":" : "{\"depth\":", i, true);
        put_string_field(out, ",\"function\":", frame->function, style);
        put_string_field(out, ",\"linkage_name\":", frame->linkage_name, style);
        put_string_field(out, ",\"file\":", frame->file, style);
        put_number_field(out, ",\"line\":", frame->line, frame->line);
        put_number_field(out, ",\"col\":", frame->column, frame->column);
        put_number_field(out, ",\"discriminator\":", frame->discriminator,
                         frame->file || frame->line);
        put_text(out, frame->inlined ? ",\"inlined\":true" : ",\"inlined\":false");
        put_number_field(out, ",\"function_offset\":", frame->function_offset,
                         !frame->inlined && frame->function);
        put_number_field(out, ",\"decl_line\":", frame->decl_line, frame->decl_line);
        put_u8(out, '}');
    }
    put_u8(out, ']');
}
