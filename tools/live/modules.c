#include "tools/live/modules.h"

#include "ingest/elf/identity.h"
#include "ingest/elf/open.h"
#include "ingest/inputs/clues.h"
#include "ingest/inputs/zip_member.h"
#include "schema/base/hash.h"
#include "tools/live/image.h"

/* A module whose range has not ended yet. */
struct open_module {
    const char *path;
    uint64_t end;
    struct image image; /* has no segments if they are unknown */
};

struct module_search {
    const struct snapshot *snapshot;
    VEC(struct open_module) open; /* each lies in a gap of the one before */
    VEC(struct symlite_module) modules;
    VEC(struct build_id) ids; /* one for each */
};

/* The id that ingest would give a file without one. It stays empty if the file is out of reach. */
static bool hash_file(const struct snapshot *snapshot, const struct mapping *mapping,
                      struct build_id *ret)
{
    struct symlite_process *process = snapshot->process;
    char path[PATH_MAX];
    struct hashed_file hashed;
    if (process->core || mapping->path[0] != '/' ||
        !mapping_locate(snapshot->tid, mapping, path, &hashed.status))
        return true;
    for (size_t i = 0; i < process->hashed.count; i++) {
        if (same_version(&process->hashed.items[i].status, &hashed.status)) {
            *ret = process->hashed.items[i].id;
            return true;
        }
    }
    struct elf_file *file = NULL;
    struct build_record record = {0};
    struct error error;
    bool known = elf_file_open(path, &file, &error) && elf_identify(file, &record, &error);
    elf_file_close(file);
    if (!known)
        return error.fault != FAULT_NOMEM;
    *ret = hashed.id = record.id;
    return vec_push(&process->hashed, hashed);
}

/* A deleted file may be out of reach, and its path then tells nothing: another build may have had
 * it, or have it now. So the id is a hash of what the module cannot write. */
static bool hash_memory(const struct snapshot *snapshot, const struct image *image,
                        struct build_id *ret)
{
    struct buffer copy;
    struct error error;
    if (!image_copy(snapshot, image, &copy, &error))
        return error.fault != FAULT_NOMEM;
    for (size_t i = 0; i < image->header.e_phnum; i++)
        if (image->segments[i].p_type == PT_LOAD && image->segments[i].p_flags & PF_W)
            memset(copy.data + image->segments[i].p_offset, 0, image->segments[i].p_filesz);
    hash128(buffer_bytes(&copy), ret->data);
    ret->size = HASH128_SIZE;
    free(copy.data);
    return true;
}

/* Reading a device's memory can have effects, and a module is not mapped shared. */
static bool may_be_module(const struct snapshot *snapshot, const struct mapping *mapping)
{
    const char *path = mapping->path;
    if (!strcmp(path, VDSO_NAME))
        return true;
    if (mapping->permissions[3] == 's' || !strcmp(mapping->permissions, "---p"))
        return false;
    if (!is_file_mapping(snapshot, mapping))
        return mapping->permissions[2] == 'x' && (!path[0] || !strncmp(path, "[anon:", 6));
    return strncmp(path, "/dev/", 5) != 0 || !strncmp(path, "/dev/shm/", 9);
}

/* Of the mappings of its file that follow one, with only anonymous memory between. */
static uint64_t end_of_file(const struct mapping_list *list, const struct mapping *first)
{
    uint64_t end = first->end;
    for (const struct mapping *next = first + 1; next < list->all.items + list->all.count; next++) {
        if (next->offset && !strcmp(next->path, first->path))
            end = next->end;
        else if (next->path[0])
            break;
    }
    return end;
}

static bool find_id(struct found_module *module, struct build_id *ret, struct error *error)
{
    const struct snapshot *snapshot = module->snapshot;
    const struct symlite_process *process = snapshot->process;
    if (module->image)
        image_id(snapshot, module->image, ret);
    module->has_own_id = ret->size;
    if (!ret->size && !hash_file(snapshot, module->mapping, ret))
        return fail_nomem(error);
    module->is_hash_of_file = !module->has_own_id && ret->size;
    bool has_copy = module->mapping->deleted && !process->core && module->image;
    if (!ret->size && has_copy && !hash_memory(snapshot, module->image, ret))
        return fail_nomem(error);
    return !process->identify || process->identify(process->identify_context, module, ret, error);
}

/* gdb leaves out what a file holds unchanged, and with it the permissions. */
static bool may_be_code(const struct mapping *mapping)
{
    return mapping->permissions[2] == 'x' ||
           (mapping->permissions[2] == '?' && is_named_like_apk(mapping->path));
}

/* False if no module starts at the mapping. *ret_id is left empty unless only this can find it. */
static bool describe_module(struct found_module *found, struct image *image,
                            struct symlite_module *ret, struct build_id *ret_id)
{
    const struct snapshot *snapshot = found->snapshot;
    const struct mapping *first = found->mapping;
    *ret = (struct symlite_module){.start = first->start, first->end, first->offset};
    if (image_read(snapshot, first, image)) {
        ret->end = image->end;
        ret->load_bias = image->bias;
        found->image = image;
        found->mapping = image_source(snapshot, first, image);
    } else {
        /* A core dump may lack the headers. */
        image->header.e_phnum = 0;
        ret->flags = SYMLITE_NO_BIAS;
        if (snapshot->process->core && image_lacks_segments(snapshot, first, ret_id))
            ret->end = end_of_file(snapshot->mappings, first);
        else if (!may_be_code(first))
            return false;
    }
    ret->path = found->mapping->path;
    ret->flags |= found->mapping->deleted ? SYMLITE_DELETED : 0;
    return is_file_mapping(snapshot, found->mapping) || !strcmp(ret->path, VDSO_NAME);
}

static bool add_module(struct module_search *search, const struct mapping *mapping,
                       struct error *error)
{
    const struct snapshot *snapshot = search->snapshot;
    struct open_module opened;
    struct symlite_module module;
    struct found_module found = {snapshot, mapping, .file_offset = &module.file_offset};
    struct build_id id = {0};
    if (!describe_module(&found, &opened.image, &module, &id))
        return true;
    if (!find_id(&found, &id, error))
        return false;
    if (!id.size && !(snapshot->process->flags & SYMLITE_TRUST_PATHS))
        module.flags |= SYMLITE_UNPROVEN;
    if (search->open.count)
        module.end = MIN(module.end, search->open.items[search->open.count - 1].end);
    opened.path = module.path;
    opened.end = module.end;
    return (vec_push(&search->modules, module) && vec_push(&search->ids, id) &&
            vec_push(&search->open, opened)) ||
           fail_nomem(error);
}

static bool is_part_of(const struct open_module *module, const struct mapping *mapping)
{
    return !module->image.header.e_phnum || image_holds(&module->image, mapping) ||
           !strcmp(mapping->path, module->path);
}

/* The kernel leaves the gaps between a file's segments unmapped, and puts other things there later.
 */
static bool place_mapping(struct module_search *search, const struct mapping *mapping,
                          uint32_t *ret_flags, struct error *error)
{
    while (search->open.count && search->open.items[search->open.count - 1].end <= mapping->start)
        search->open.count--;
    size_t depth = search->open.count;
    *ret_flags = mapping->permissions[2] == '-' ? 0 : SYMLITE_EXECUTABLE;
    if (depth && is_part_of(&search->open.items[depth - 1], mapping))
        return true;
    if (may_be_module(search->snapshot, mapping) && !add_module(search, mapping, error))
        return false;
    *ret_flags |= depth && search->open.count == depth ? SYMLITE_FOREIGN : 0;
    return true;
}

bool modules_find(const struct snapshot *snapshot, struct error *error)
{
    const struct mapping *mappings = snapshot->mappings->all.items;
    size_t count = snapshot->mappings->all.count, region_count = 0;
    struct module_search search = {.snapshot = snapshot};
    struct symlite_region *regions = array_create(count, sizeof(*regions));
    bool ok = regions || fail_nomem(error);
    for (size_t i = 0; ok && i < count; i++) {
        const struct mapping *mapping = &mappings[i];
        /* /proc is read a page at a time, and the process may change its mappings meanwhile. */
        if (region_count && mapping->start < regions[region_count - 1].end)
            continue;
        struct symlite_region *region = &regions[region_count++];
        *region = (struct symlite_region){mapping->start, .end = mapping->end};
        ok = place_mapping(&search, mapping, &region->flags, error);
    }
    for (size_t i = 0; ok && i < search.modules.count; i++) {
        search.modules.items[i].build_id = search.ids.items[i].data;
        search.modules.items[i].build_id_size = search.ids.items[i].size;
    }
    ok = ok && succeeded(symlite_map_set(snapshot->process->map, search.modules.items,
                                         search.modules.count, regions, region_count),
                         error);
    free(search.open.items);
    free(search.modules.items);
    free(search.ids.items);
    free(regions);
    return ok;
}
