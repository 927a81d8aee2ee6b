#include "tools/cli/mapped_lookup.h"

bool mapped_lookup_open(struct mapped_lookup *lookup, const char *archive, const char *maps,
                        struct error *error)
{
    struct finder *finder = &lookup->finder_flags.finder;
    if (!finder_flags_open(&lookup->finder_flags, archive, error) ||
        !finder_flags_take_names(&lookup->finder_flags, error) ||
        !saved_map_read(maps, &lookup->saved, error))
        return false;
    lookup->choice = (struct map_choice){finder, &lookup->saved};
    lookup->placer =
        (struct stack_placer){finder->handle->engine, .choose = saved_map_choose, &lookup->choice};
    return process_map_open(finder->handle->engine, buffer_bytes(&lookup->saved.text),
                            &lookup->placer.map, error);
}

void mapped_lookup_close(struct mapped_lookup *lookup)
{
    process_map_release(lookup->placer.map);
    saved_map_clear(&lookup->saved);
    intern_clear(&lookup->told);
    finder_flags_close(&lookup->finder_flags, NULL);
}

bool mapped_lookup_place(struct mapped_lookup *lookup, uint64_t address, struct placed_address *ret,
                         struct error *error)
{
    lookup->placer.is_return = false;
    if (!stack_place_next(&lookup->placer, address, ret, error))
        return false;
    const struct mapping *mapping = ret->listed ? &ret->listed->mapping : NULL;
    if (ret->has_address || !mapping || (!ret->key && mapping->path[0] != '/'))
        return true;
    bool is_new;
    struct build_id stored = {0};
    need_memory(intern_add(&lookup->told, bytes_of_string(mapping->path), &is_new));
    if (is_new && ret->key && !stored_id_find(lookup->placer.engine, &ret->key->id, &stored, error))
        return false;
    if (is_new && !ret->key)
        say_unproven(lookup->choice.finder, &(struct module_clues){.path = mapping->path}, "",
                     "give");
    else if (is_new && !stored.size)
        say("missing build %s %s", ret->hex_id, mapping->path);
    return true;
}
