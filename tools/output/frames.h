/* An address's frames as the commands show them. */
#pragma once

#include "ext/include/symlite.h"
#include "tools/output/json.h"

/* A frame's function, as the flags of its lookup spell it, or NULL. */
static inline const char *frame_name(const struct symlite_frame *frame)
{
    return frame->function ?: frame->linkage_name;
}

/* "parse at src/a.c:12:5", without a line break. */
void put_frame_text(struct buffer *out, const struct symlite_frame *frame);

/* An array of objects, whose keys are the columns of symbolize(). The style must be compact. */
void json_frames(struct json *json, const char *key, const struct symlite_frame *frames,
                 size_t count);
