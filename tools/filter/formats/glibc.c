/* glibc's backtrace_symbols() and backtrace_symbols_fd():
 *
 *     PATH(FUNCTION+0x2c) [0x55d4]     PATH(+0x11c1) [0x55d4]     PATH() [0x4011c1]
 *
 * The second writes no blank, and no empty parentheses. All are return addresses, except where a
 * signal interrupted the code. */
#include "tools/filter/formats/formats.h"

/* Nothing marks where a path with blanks starts, so take it from the last word that can start one.
 */
static struct bytes path_of(struct log *log, struct bytes text)
{
    struct bytes word = last_part(last_part(text, ' '), '\t');
    for (size_t at = text.size; at--;) {
        struct bytes path = text_from(text, at), rest = path;
        if (at && text.data[at - 1] != ' ' && text.data[at - 1] != '\t')
            continue;
        if (take_prefix(&rest, "/") || take_prefix(&rest, "./") || take_prefix(&rest, "../"))
            return text_has(word, "/") || annotator_knows(log->annotator, path) ? path : word;
    }
    return word;
}

static bool read_function_offset(struct bytes offset_text, struct log_frame *frame)
{
    struct bytes offset;
    if (!take_from_last(&offset_text, "+", &offset) || !parse_integer(offset, &frame->value))
        return false;
    frame->function = offset_text;
    frame->origin = offset_text.size ? FROM_FUNCTION : FROM_ELF;
    return true;
}

bool read_glibc(struct log *log, struct bytes line)
{
    struct log_frame frame = {.origin = FROM_MEMORY, .is_return = true, .minds_signals = true};
    struct bytes address, offset_text = {0};
    if (!take_suffix(&line, "]") || !take_from_last(&line, "[0x", &address) ||
        !hex_parse_u64(address, &frame.run_time_address))
        return false;
    bool has_blank = take_suffix(&line, " "), has_group = take_last_group(&line, &offset_text);
    frame.value = frame.run_time_address;
    if ((has_blank && !has_group) ||
        (offset_text.size && !read_function_offset(offset_text, &frame)))
        return false;
    frame.continues_stack = annotator_is_in_stack(log->annotator);
    frame.module = path_of(log, line);
    /* Much else looks like "name[0x1234]". */
    frame.is_doubtful = !offset_text.size && !text_has(frame.module, "/");
    if (frame.module.size)
        annotate(log->annotator, &frame);
    return true;
}
