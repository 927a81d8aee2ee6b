/* LLVM's symbolizer markup:
 *
 *     {{{reset}}}    {{{module:0:NAME:elf:ID}}}    {{{mmap:START:SIZE:load:0:rx:ADDRESS}}}
 *     {{{bt:1:ADDRESS:ra}}}    {{{pc:ADDRESS}}}    {{{data:ADDRESS}}}
 *
 * Without ":pc" or ":ra", bt is a return address and pc is exact. The sanitizers depart from that:
 * their bt has no mark, and is already moved into the call. */
#include "tools/filter/formats/formats.h"

static struct bytes take_field(struct bytes *fields)
{
    struct bytes field = *fields;
    if (!take_through(fields, ":", &field))
        fields->size = 0;
    return field;
}

static bool take_number(struct bytes *fields, uint64_t *ret)
{
    return parse_integer(take_field(fields), ret);
}

static void reset(struct log *log)
{
    log_modules_clear(&log->markup.modules);
    log->markup.mappings.count = 0;
    log->markup.from_sanitizer = log->markup.sanitizer_spoke;
    log->markup.sanitizer_spoke = false;
}

static void read_module(struct log *log, struct bytes fields)
{
    uint64_t number;
    struct bytes digits;
    struct build_id id = {0};
    if (take_number(&fields, &number) && take_from_last(&fields, ":elf:", &digits) &&
        (!digits.size || parse_hex_id(take_field(&digits), &id)))
        log_add_module(log, &log->markup.modules, number, fields, &id);
}

/* The latest of a number counts, and so a mapping keeps its module when the number is used again.
 */
static void read_mapping(struct log *log, struct bytes fields)
{
    struct log_mapping mapping;
    uint64_t number;
    if (!take_number(&fields, &mapping.start) || !take_number(&fields, &mapping.size) ||
        !take_prefix(&fields, "load:") || !take_number(&fields, &number) ||
        !take_through(&fields, ":", NULL) || !take_number(&fields, &mapping.address) ||
        log->markup.mappings.count == MAX_REMEMBERED)
        return;
    for (mapping.module = log->markup.modules.count; mapping.module--;)
        if (log->markup.modules.items[mapping.module].number == number) {
            if (!vec_push(&log->markup.mappings, mapping))
                annotator_out_of_memory(log->annotator);
            return;
        }
}

static void read_address(struct log *log, struct bytes fields, struct log_frame *frame)
{
    uint64_t address;
    if (!take_number(&fields, &address))
        return;
    struct bytes mark = take_field(&fields);
    if (text_is(mark, "ra") || text_is(mark, "pc"))
        frame->is_return = text_is(mark, "ra");
    else if (mark.size)
        return;
    for (size_t i = log->markup.mappings.count; i--;) {
        const struct log_mapping *mapping = &log->markup.mappings.items[i];
        if (address - frame->is_return - mapping->start >= mapping->size)
            continue;
        const struct log_module *module = &log->markup.modules.items[mapping->module];
        frame->module = bytes_of_string(module->name);
        frame->id = module->id;
        frame->value = address - mapping->start + mapping->address;
        annotate(log->annotator, frame);
        return;
    }
}

static void read_element(struct log *log, struct bytes fields)
{
    struct bytes tag = take_field(&fields);
    uint64_t number;
    if (text_is(tag, "reset"))
        reset(log);
    else if (text_is(tag, "module"))
        read_module(log, fields);
    else if (text_is(tag, "mmap"))
        read_mapping(log, fields);
    else if (text_is(tag, "bt") && take_number(&fields, &number))
        read_address(log, fields, &(struct log_frame){.is_return = !log->markup.from_sanitizer});
    else if (text_is(tag, "pc") || text_is(tag, "data"))
        read_address(log, fields, &(struct log_frame){.is_data = text_is(tag, "data")});
}

bool read_markup(struct log *log, struct bytes line)
{
    if (text_has(line, "Sanitizer:") || text_has(line, "runtime error:"))
        log->markup.sanitizer_spoke = !text_has(line, "SUMMARY: ");
    bool found = false;
    for (struct bytes before, element; take_through(&line, "}}}", &before);)
        if (take_from_last(&before, "{{{", &element)) {
            read_element(log, element);
            found = true;
        }
    return found;
}
