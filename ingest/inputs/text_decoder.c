#include "ingest/inputs/text_decoder.h"

#include <errno.h>
#include <stdlib.h>

#include "schema/base/vec.h"
#include "schema/base/words.h"

static const char utf8_mark[] = "\xef\xbb\xbf", replacement[] = "\xef\xbf\xbd";

bool is_utf16(struct bytes head)
{
    return take_prefix(&head, "\xff\xfe") || take_prefix(&head, "\xfe\xff");
}

/* iconv reads the mark of UTF-16 itself, but has no one name for that and UTF-8. */
static bool begin(struct text_decoder *decoder, struct bytes *input, struct error *error)
{
    decoder->has_begun = true;
    if (!is_utf16(*input)) {
        take_prefix(input, utf8_mark);
        return true;
    }
    decoder->converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)decoder->converter == -1)
        return fail(error, FAULT_IO, "cannot decode UTF-16: %s", strerror(errno));
    decoder->converts = true;
    return true;
}

/* Leaves in `input` the start of a character that is cut. */
static void convert(iconv_t converter, struct bytes *input, bool is_last, struct buffer *out)
{
    while (input->size && buffer_reserve(out, 2 * input->size)) {
        char *from = (char *)input->data, *to = (char *)out->data + out->size;
        size_t room = out->capacity - out->size;
        size_t result = iconv(converter, &from, &input->size, &to, &room);
        input->data = (uint8_t *)from;
        out->size = out->capacity - room;
        if (result != SIZE_MAX || (errno == EINVAL && !is_last))
            return;
        put_text(out, replacement);
        *input = text_from(*input, MIN(input->size, sizeof(uint16_t)));
    }
}

bool text_decode(struct text_decoder *decoder, struct bytes more, bool is_last, struct buffer *out,
                 struct error *error)
{
    struct buffer *held = &decoder->held;
    put_bytes(held, more.data, more.size);
    if (held->failed)
        return fail_nomem(error);
    struct bytes input = buffer_bytes(held);
    if (!input.size)
        return true;
    if (!decoder->has_begun) {
        bool may_be_cut_mark = input.size < strlen(utf8_mark) && !is_ascii(input);
        if (may_be_cut_mark && !is_last)
            return true;
        if (!begin(decoder, &input, error))
            return false;
    }
    if (decoder->converts) {
        convert(decoder->converter, &input, is_last, out);
    } else {
        put_bytes(out, input.data, input.size);
        input.size = 0;
    }
    buffer_keep(held, input);
    if (out->failed)
        return fail_nomem(error);
    return true;
}

void text_decoder_clear(struct text_decoder *decoder)
{
    if (decoder->converts)
        iconv_close(decoder->converter);
    free(decoder->held.data);
    *decoder = (struct text_decoder){0};
}

bool text_decode_all(struct bytes file, struct buffer *out, struct error *error)
{
    struct text_decoder decoder = {0};
    bool ok = text_decode(&decoder, file, true, out, error);
    text_decoder_clear(&decoder);
    return ok;
}
