#include "tools/live/modules.h"

#include "ingest/elf/identity.h"
#include "ingest/elf/open.h"
#include "schema/base/hash.h"
#include "tools/live/image.h"

struct finder_flags {
    const struct snapshot *snapshot;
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
static bool may_be_module(const struct mapping *mapping)
{
    const char *path = mapping->path;
    if (!strcmp(path, "[vdso]"))
        return true;
    return path[0] == '/' && mapping->permissions[3] != 's' &&
           strcmp(mapping->permissions, "---p") != 0 &&
           (strncmp(path, "/dev/", 5) != 0 || !strncmp(path, "/dev/shm/", 9));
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

static bool add_module(struct finder_flags *finding, const struct mapping *mapping,
                       struct error *error)
{
    const struct snapshot *snapshot = finding->snapshot;
    struct symlite_module module = {mapping->path, mapping->start, mapping->end, mapping->offset,
                                    .flags = mapping->deleted ? SYMLITE_DELETED : 0};
    struct image image;
    struct found_module found = {snapshot, .mapping = mapping};
    if (image_read(snapshot, mapping, &image)) {
        module.end = image.end;
        module.load_bias = image.bias;
        found.image = &image;
    } else if (mapping->permissions[2] == 'x') {
        /* A core dump may lack the headers. */
        module.flags |= SYMLITE_NO_BIAS;
    } else {
        return true;
    }
    struct build_id id = {0};
    if (!find_id(&found, &id, error))
        return false;
    if (!id.size && !(snapshot->process->flags & SYMLITE_TRUST_PATHS))
        module.flags |= SYMLITE_UNPROVEN;
    return (vec_push(&finding->modules, module) && vec_push(&finding->ids, id)) ||
           fail_nomem(error);
}

bool modules_find(const struct snapshot *snapshot, struct error *error)
{
    const struct mapping *mappings = snapshot->mappings->all.items;
    size_t count = snapshot->mappings->all.count, region_count = 0;
    struct finder_flags finding = {.snapshot = snapshot};
    struct symlite_region *regions = array_create(count, sizeof(*regions));
    bool ok = regions || fail_nomem(error);
    for (size_t i = 0; ok && i < count; i++) {
        const struct mapping *mapping = &mappings[i];
        /* /proc is read a page at a time, and the process may change its mappings meanwhile. */
        if (region_count && mapping->start < regions[region_count - 1].end)
            continue;
        regions[region_count++] = (struct symlite_region){
            mapping->start, mapping->end,
            .flags = mapping->permissions[2] == '-' ? 0 : SYMLITE_EXECUTABLE};
        size_t known = finding.modules.count;
        if (may_be_module(mapping) &&
            (!known || mapping->start >= finding.modules.items[known - 1].end))
            ok = add_module(&finding, mapping, error);
    }
    for (size_t i = 0; ok && i < finding.modules.count; i++) {
        finding.modules.items[i].build_id = finding.ids.items[i].data;
        finding.modules.items[i].build_id_size = finding.ids.items[i].size;
    }
    ok = ok && succeeded(symlite_map_set(snapshot->process->map, finding.modules.items,
                                         finding.modules.count, regions, region_count),
                         error);
    free(finding.modules.items);
    free(finding.ids.items);
    free(regions);
    return ok;
}
