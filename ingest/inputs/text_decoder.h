/* A text file as editors and shells save it, turned into UTF-8 with no byte order mark. It is
 * UTF-16 if its mark says so. Any other bytes stay as they are, since names need not be UTF-8. */
#pragma once

#include <iconv.h>

#include "schema/base/bytes.h"
#include "schema/base/error.h"

/* Zero it. */
struct text_decoder {
    bool has_begun, converts;
    iconv_t converter;
    struct buffer held; /* bytes that mean nothing without the next ones */
};

/* Append the text of the file's next bytes, which may be cut anywhere. Bad UTF-16 becomes U+FFFD.
 * Messages give the cause without the path. */
bool text_decode(struct text_decoder *decoder, struct bytes more, bool is_last, struct buffer *out,
                 struct error *error);
void text_decoder_clear(struct text_decoder *decoder);

/* The same for a whole file. */
bool text_decode_all(struct bytes file, struct buffer *out, struct error *error);

bool is_utf16(struct bytes head);
