#include "tools/filter/formats/log.h"

void log_add_module(struct log *log, log_modules *modules, uint64_t number, struct bytes name,
                    const struct build_id *id)
{
    if (modules->count == MAX_REMEMBERED)
        return;
    char *copy = strndup((const char *)name.data, MIN(name.size, MAX_NAME));
    if (!copy || !vec_push(modules, (struct log_module){number, copy, .id = *id})) {
        free(copy);
        annotator_out_of_memory(log->annotator);
    }
}

void log_modules_clear(log_modules *modules)
{
    for (size_t i = 0; i < modules->count; i++)
        free(modules->items[i].name);
    free(modules->items);
    *modules = (log_modules){0};
}

void log_forget(struct log *log)
{
    log_modules_clear(&log->coredump.modules);
    log_modules_clear(&log->markup.modules);
    log_modules_clear(&log->valgrind.modules);
    free(log->markup.mappings.items);
    *log = (struct log){.annotator = log->annotator};
}

void log_annotate_mapped(struct log *log, struct log_frame *frame)
{
    const struct saved_map *saved = log->annotator->options->map;
    frame->listed =
        saved ? memory_map_at(&saved->map, frame->run_time_address - frame->is_return) : NULL;
    const struct mapping *mapping = frame->listed ? &frame->listed->mapping : NULL;
    if (!mapping || mapping->permissions[2] == '-' || !mapping->path[0] ||
        (mapping->path[0] == '[' && !frame->listed->build_id))
        return;
    frame->module = bytes_of_string(mapping->path);
    frame->id = listed_build_id(frame->listed);
    frame->origin = FROM_FILE;
    frame->range = saved_map_clues(saved, frame->listed).range;
    frame->value = frame->run_time_address - mapping->start + mapping->offset;
    annotate(log->annotator, frame);
}

bool parse_hex_id(struct bytes text, struct build_id *ret)
{
    for (size_t i = 0; i < text.size; i++)
        if (hex_digit(text.data[i]) < 0)
            return false;
    return text.size && build_id_parse(text, ret) && ret->size;
}

bool take_build_id(struct bytes *line, struct build_id *ret)
{
    struct bytes rest, id;
    if (!take_from_last(line, "(BuildId", &rest))
        return true;
    *line = bytes_trim(*line);
    return take_prefix(&rest, ":") && take_through(&rest, ")", &id) &&
           parse_hex_id(bytes_trim(id), ret);
}
