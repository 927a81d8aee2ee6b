/* Sanitizer reports, as far as their frames lack a source line:
 *
 *     #1 0x55d4 in FUNCTION (PATH+0x255c) (BuildId: ID)
 *     #1 FUNCTION <null> (NAME+0x255c) (BuildId: ID)          ThreadSanitizer
 *     SUMMARY: AddressSanitizer: KIND (PATH+0x255c) (BuildId: ID) in FUNCTION
 *
 * The offset is the ELF address, already moved into the call. */
#include "schema/base/hash.h"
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

static uint64_t hash_of_frame(const struct log_frame *frame)
{
    return hash64(frame->module.data, frame->module.size, frame->value);
}

static bool read_frame(struct log *log, struct bytes line)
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
    if (!number)
        log->sanitizer.frames[log->sanitizer.count++ % RECENT_TOP_FRAMES] =
            (struct top_frame){hash_of_frame(&frame), frame.run_time_address};
    annotate(log->annotator, &frame);
    return true;
}

/* It repeats a top frame, whose run-time address shows its process. */
static bool read_summary(struct log *log, struct bytes line)
{
    struct log_frame frame = {0};
    if (!take_through(&line, "SUMMARY: ", NULL) || !take_through(&line, "Sanitizer: ", NULL) ||
        !take_through(&line, " (", NULL) || !take_through(&line, "+0x", &frame.module) ||
        !take_hex(&line, &frame.value) || !take_prefix(&line, ")") || !frame.module.size)
        return false;
    struct bytes remarks = line;
    if (take_through(&line, " in ", &remarks))
        frame.function = line;
    if (!take_build_id(&remarks, &frame.id))
        return true;
    take_suffix(&frame.module, " (deleted)");
    for (size_t i = log->sanitizer.count;
         i && log->sanitizer.count - i < RECENT_TOP_FRAMES && !frame.run_time_address; i--)
        if (log->sanitizer.frames[(i - 1) % RECENT_TOP_FRAMES].hash == hash_of_frame(&frame))
            frame.run_time_address = log->sanitizer.frames[(i - 1) % RECENT_TOP_FRAMES].address;
    annotate(log->annotator, &frame);
    return true;
}

bool read_sanitizer(struct log *log, struct bytes line)
{
    return read_frame(log, line) || read_summary(log, line);
}
