/* Sanitizer reports, as far as their frames lack a source line:
 *
 *     #1 0x55d4 in FUNCTION (PATH+0x255c) (BuildId: ID)
 *     #1 FUNCTION <null> (NAME+0x255c) (BuildId: ID)          ThreadSanitizer
 *
 * The offset is the ELF address, already moved into the call. */
#include "tools/filter/formats/formats.h"

static struct bytes function_of(struct bytes text, uint64_t *ret_address)
{
    if (take_prefix(&text, "0x") && take_hex(&text, ret_address)) {
        skip_blanks(&text);
        return take_prefix(&text, "in ") ? text : (struct bytes){0};
    }
    /* ThreadSanitizer's second word is the source, if it has one. */
    return take_suffix(&text, " <null>") && !text_is(text, "<null>") ? text : (struct bytes){0};
}

bool read_sanitizer(struct log *log, struct bytes line)
{
    struct log_frame frame = {0};
    struct bytes offset;
    uint64_t number, source_line;
    if (!take_frame_number(&line, &number) || !take_build_id(&line, &frame.id) ||
        !take_last_group(&line, &frame.module) || !take_from_last(&frame.module, "+0x", &offset) ||
        !hex_parse_u64(offset, &frame.value) || !frame.module.size)
        return false;
    /* ThreadSanitizer names the module even where it has found the source. */
    if (text_has(last_part(line, ' '), ":") && parse_integer(last_part(line, ':'), &source_line))
        return true;
    take_suffix(&frame.module, " (deleted)");
    frame.function = function_of(line, &frame.run_time_address);
    frame.continues_stack = number > 0;
    annotate(log->annotator, &frame);
    return true;
}
