/* The native frames of a JVM's hs_err file:
 *
 *     # C  [libz.so.1+0x11c1]  FUNCTION+0x2c
 *     Native frames: (J=compiled Java code, j=interpreted, Vv=VM code, C=native code)
 *     V  [libjvm.so+0x9a11c1]  FUNCTION(int)+0x2c  (file.cpp:12)
 *     j  Main.main([Ljava/lang/String;)V+0
 *
 * The offset counts from the library's first page. All but a stack's first are return addresses. */
#include "tools/filter/formats/formats.h"

/* Whether the text is a frame's kind, after any prefix. */
static bool ends_with_kind(struct bytes text)
{
    return (take_suffix(&text, "C") || take_suffix(&text, "V")) &&
           (!text.size || take_suffix(&text, " ") || take_suffix(&text, "\t"));
}

static bool take_native_frame(struct bytes line, struct log_frame *ret, bool *ret_is_headline)
{
    struct bytes before, offset;
    if (!take_through(&line, "  [", &before) || !ends_with_kind(before) ||
        !take_through(&line, "]", &ret->module) || !take_from_last(&ret->module, "+0x", &offset) ||
        !hex_parse_u64(offset, &ret->value) || !ret->module.size)
        return false;
    *ret_is_headline = text_has(before, "# ");
    if (take_from_last(&line, "+0x", &offset) && take_hex(&offset, &ret->function_offset)) {
        ret->function = bytes_trim(line);
        ret->has_function_offset = true;
    }
    return true;
}

/* Of Java's own code, or of none that is known. */
static bool is_other_frame(struct bytes line)
{
    static const char *const starts[] = {"j  ", "J ", "v  ", "A ", "C  0x"};
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        for (struct bytes rest = line, before; take_through(&rest, starts[i], &before);)
            if (!before.size || take_suffix(&before, " ") || take_suffix(&before, "\t"))
                return true;
    return false;
}

bool read_java(struct log *log, struct bytes line)
{
    struct log_frame frame = {.origin = FROM_FIRST_PAGE};
    bool is_headline = false, is_native = take_native_frame(line, &frame, &is_headline);
    if (!is_native && text_has(line, "Native frames: ")) {
        log->java.in_stack = true;
        log->java.has_top = false;
        return true;
    }
    frame.is_return = frame.continues_stack = log->java.has_top && !is_headline;
    log->java.in_stack = log->java.has_top =
        is_native ? !is_headline : log->java.in_stack && is_other_frame(line);
    if (is_native)
        annotate(log->annotator, &frame);
    return is_native;
}
