/* What Linux on x86 logs of a program that a fault kills:
 *
 *     app[7]: segfault at 0 ip 55d4 sp 7ffe error 6 in NAME[OFFSET,START+SIZE]
 *     traps: app[7] general protection fault ip:55d4 sp:7ffe error:0 in NAME[START+SIZE]
 *
 * START and SIZE are of the mapping. Newer kernels add the file offset. */
#include "tools/filter/formats/formats.h"

static bool take_range(struct bytes text, struct log_frame *frame)
{
    uint64_t first, size;
    if (!take_hex(&text, &first))
        return false;
    bool has_offset = take_prefix(&text, ",");
    frame->range = (struct file_mapping){first, .is_code = true};
    if ((has_offset && !take_hex(&text, &frame->range.start)) || !take_prefix(&text, "+") ||
        !take_hex(&text, &size) || !take_prefix(&text, "]"))
        return false;
    uint64_t distance = frame->run_time_address - frame->range.start;
    frame->range.end = frame->range.start + size;
    frame->range.offset = has_offset ? first - distance : 0;
    frame->origin = has_offset ? FROM_FILE : FROM_CODE;
    frame->value = has_offset ? first : distance;
    return distance < size && frame->value >= distance;
}

bool read_segfault(struct log *log, struct bytes line)
{
    /* int3 is the one trap that leaves the address of the next instruction. */
    struct log_frame frame = {.is_return = text_has(line, " trap int3 ")};
    if (!(take_through(&line, "segfault at ", NULL) && take_through(&line, " ip ", NULL)) &&
        !(take_through(&line, "traps: ", NULL) && take_through(&line, " ip:", NULL)))
        return false;
    if (!take_hex(&line, &frame.run_time_address) || !take_through(&line, " in ", NULL))
        return false;
    /* The name may have brackets of its own. */
    for (struct bytes rest = line; take_through(&rest, "[", NULL);) {
        frame.module = text_before(line, line.size - rest.size - 1);
        if (frame.module.size && take_range(rest, &frame)) {
            annotate(log->annotator, &frame);
            return true;
        }
    }
    return false;
}
