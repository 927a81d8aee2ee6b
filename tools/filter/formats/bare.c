/* Frames that have only a run-time address, and so need the user's map:
 *
 *     PC: @     0x55d4 FUNCTION          @     0x55d4     32  FUNCTION          glog and absl
 *     #1  0x000055d4 in FUNCTION () from PATH                                  gdb
 *        1:     0x55d4 - FUNCTION                                              Rust
 *
 * All are return addresses, but for the program counter and where a signal interrupted the code. */
#include <ctype.h>

#include "tools/filter/formats/formats.h"

static bool take_address(struct bytes *text, struct log_frame *frame)
{
    skip_blanks(text);
    return take_prefix(text, "0x") && take_hex(text, &frame->run_time_address) &&
           (!text->size || take_prefix(text, " "));
}

static bool read_glog(struct log *log, struct bytes line, struct log_frame *frame)
{
    struct bytes before;
    if (!take_through(&line, "@ ", &before) || !take_address(&line, frame))
        return false;
    bool is_pc = take_suffix(&before, "PC: ");
    if (is_pc)
        log->bare.pc = frame->run_time_address;
    frame->is_return = frame->run_time_address != log->bare.pc;
    frame->minds_signals = true;
    frame->continues_stack = !is_pc && annotator_is_in_stack(log->annotator);
    /* absl has the frame's size before the name. */
    skip_blanks(&line);
    if (line.size && (isdigit(line.data[0]) || line.data[0] == '('))
        take_through(&line, "  ", NULL);
    skip_blanks(&line);
    if (line.size && !text_is(line, "(unknown)") && !isdigit(line.data[0]))
        frame->function = line;
    return true;
}

/* One with "at FILE:LINE" is left alone. */
static bool read_gdb(struct log *log, struct bytes line, struct log_frame *frame)
{
    uint64_t number;
    struct bytes rest;
    if (!take_frame_number(&line, &number))
        return false;
    frame->continues_stack = number > 0;
    frame->is_return = number && !log->bare.follows_signal;
    log->bare.follows_signal = text_has(line, "<signal handler called>");
    if (!take_address(&line, frame) || !take_prefix(&line, "in "))
        return false;
    if (!take_from_last(&line, " () from ", &rest) && !take_suffix(&line, " ()"))
        return false;
    if (!text_is(line, "??"))
        frame->function = line;
    return true;
}

/* Its names end in hashes, which tell nothing. */
static bool read_rust(struct bytes line, struct log_frame *frame)
{
    struct bytes before;
    uint64_t number;
    while (take_through(&line, ": ", &before)) {
        struct bytes rest = line;
        if (parse_integer(last_part(before, ' '), &number) && take_address(&rest, frame) &&
            take_prefix(&rest, "- ")) {
            frame->is_return = frame->minds_signals = true;
            frame->continues_stack = number > 0;
            return true;
        }
    }
    return false;
}

bool read_bare(struct log *log, struct bytes line)
{
    struct log_frame frame = {0};
    if (!log->annotator->options->map ||
        !(read_glog(log, line, &frame) || read_gdb(log, line, &frame) || read_rust(line, &frame)))
        return false;
    log_annotate_mapped(log, &frame);
    return true;
}
