/* Android's tombstones, and what `symlite stack` prints:
 *
 *     #01 pc 00000000000011c1  PATH (deleted) (offset 0x4000) (FUNCTION+17) (BuildId: ID)
 *
 * The number is the ELF address, already moved into the call. */
#include "tools/filter/formats/formats.h"

static void set_function(struct log_frame *frame, struct bytes text)
{
    struct bytes name = text, digits;
    frame->has_function_offset = true;
    if (take_from_last(&name, "+", &digits) && parse_integer(digits, &frame->function_offset))
        frame->function = name;
    else if (!text_is(text, "???"))
        frame->function = text;
}

/* Leave the path alone. A parenthesis that no blank precedes is part of it. */
static void take_remarks(struct bytes *text, struct log_frame *frame)
{
    struct bytes rest = *text, inside;
    while (take_last_group(&rest, &inside) && rest.size && rest.data[rest.size] == ' ') {
        if (!text_is(inside, "deleted") && !take_prefix(&inside, "offset 0x")) {
            if (frame->function.size)
                return;
            set_function(frame, inside);
        }
        *text = rest;
    }
}

bool read_tombstone(struct log *log, struct bytes line)
{
    struct log_frame frame = {0};
    uint64_t number;
    do {
        if (!take_frame_number(&line, &number))
            return false;
    } while (!take_prefix(&line, "pc "));
    skip_blanks(&line);
    take_prefix(&line, "0x");
    if (!take_hex(&line, &frame.value) || !(take_prefix(&line, " ") || take_prefix(&line, "\t")))
        return false;
    skip_blanks(&line);
    /* Android 9 has the offset before the path. */
    if (take_prefix(&line, "(offset 0x") && take_through(&line, ")", NULL))
        skip_blanks(&line);
    if (!take_build_id(&line, &frame.id))
        return true;
    take_remarks(&line, &frame);
    frame.module = line;
    frame.continues_stack = number > 0;
    if (frame.id.size || (line.size && line.data[0] != '<' && line.data[0] != '['))
        annotate(log->annotator, &frame);
    return true;
}
