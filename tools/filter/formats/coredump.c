/* What systemd-coredump writes to the journal:
 *
 *     Module NAME with build-id ID         Found module NAME with build-id: ID
 *     Module NAME from PACKAGE, build-id=ID
 *     #1  0x00007f12 FUNCTION (NAME + 0x1234)
 *
 * The offset counts from the module's first page. Frame 0, and one that a signal interrupted, are
 * exact; the others are return addresses. */
#include "tools/filter/formats/formats.h"

static bool read_module(struct log *log, struct bytes line)
{
    struct bytes digits, name;
    struct build_id id;
    if (!take_from_last(&line, " build-id", &digits) ||
        !(take_through(&line, "Module ", NULL) || take_through(&line, "Found module ", NULL)) ||
        !(take_suffix(&line, " with") || take_suffix(&line, ",")))
        return false;
    if (!take_prefix(&digits, "="))
        take_prefix(&digits, ":");
    take_suffix(&digits, ".");
    if (!parse_hex_id(bytes_trim(digits), &id))
        return false;
    if (log->coredump.in_stacks)
        log_modules_clear(&log->coredump.modules);
    log->coredump.in_stacks = false;
    if (!take_through(&line, " from ", &name))
        name = line;
    log_add_module(log, &log->coredump.modules, 0, name, &id);
    return true;
}

/* A module line may have the path where the frame has only the file name. False if two fit. */
static bool find_id(const log_modules *modules, struct bytes name, struct build_id *ret)
{
    for (int whole = 1; whole >= 0 && !ret->size; whole--)
        for (size_t i = 0; i < modules->count; i++) {
            const struct log_module *module = &modules->items[i];
            struct bytes listed = bytes_of_string(module->name);
            if (whole ? !bytes_equal(listed, name)
                      : !bytes_equal(last_part(listed, '/'), last_part(name, '/')))
                continue;
            if (ret->size && !bytes_equal(build_id_bytes(ret), build_id_bytes(&module->id)))
                return false;
            *ret = module->id;
        }
    return true;
}

static bool read_frame(struct log *log, struct bytes line)
{
    struct log_frame frame = {.origin = FROM_FIRST_PAGE, .minds_signals = true};
    struct bytes offset;
    uint64_t number;
    if (!take_frame_number(&line, &number) || !take_prefix(&line, "0x") ||
        !take_hex(&line, &frame.run_time_address) || !take_last_group(&line, &frame.module) ||
        !take_from_last(&frame.module, " + 0x", &offset) || !hex_parse_u64(offset, &frame.value))
        return false;
    log->coredump.in_stacks = true;
    frame.is_return = frame.continues_stack = number > 0;
    line = bytes_trim(line);
    if (!text_is(line, "n/a"))
        frame.function = line;
    bool is_unique = find_id(&log->coredump.modules, frame.module, &frame.id);
    take_suffix(&frame.module, " (deleted)");
    if (is_unique && frame.module.size && !text_is(frame.module, "n/a"))
        annotate(log->annotator, &frame);
    return true;
}

bool read_coredump(struct log *log, struct bytes line)
{
    if (read_frame(log, line) || read_module(log, line))
        return true;
    if (!text_has(line, " of user ") || !text_has(line, "dumped core"))
        return false;
    log_modules_clear(&log->coredump.modules);
    return true;
}
