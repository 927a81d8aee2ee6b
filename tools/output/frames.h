/* An address's frames as the commands show them. */
#pragma once

#include "ext/include/symlite.h"
#include "schema/base/bytes.h"

struct frame_style {
    bool mangled;
    bool plain; /* the strings are known to need no escapes */
};

/* "parse at src/a.c:12:5", without a line break. */
void put_frame_text(struct buffer *out, const struct symlite_frame *frame,
                    struct frame_style style);

/* An array of objects, whose keys are the columns of symbolize(). */
void put_frames_json(struct buffer *out, const struct symlite_frame *frames, size_t count,
                     struct frame_style style);
