#include "tools/cli/processes.h"

#include <stdio.h>
#include <zstd.h>

#include "ext/query/handle.h"
#include "ext/query/parts.h"
#include "tools/builds/apk.h"
#include "tools/builds/choose.h"
#include "tools/builds/clock.h"
#include "tools/builds/supply.h"
#include "tools/live/image.h"

/* Enough for zstd's largest block. */
enum { HEAD_SIZE = 192 << 10 };

pid_t parse_task_id(const struct verb *verb, const char *what, const char *text)
{
    char *end;
    long id = strtol(text, &end, 10);
    if (*end || id <= 0 || id > INT32_MAX)
        usage_error(verb, "%s takes a number above 0, not '%s'", what, text);
    return (pid_t)id;
}

static bool starts_as_core(const uint8_t *data, size_t size)
{
    struct reader type = reader_at((struct bytes){data, size}, EI_NIDENT, false);
    return size >= SELFMAG && !memcmp(data, ELFMAG, SELFMAG) && read_uint(&type, 2) == ET_CORE;
}

bool is_core_dump(const char *path)
{
    static uint8_t head[HEAD_SIZE];
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    size_t size = fread(head, 1, sizeof(Elf64_Ehdr), file);
    struct reader magic = reader_at((struct bytes){head, size}, 0, false);
    bool is_packed = read_uint(&magic, 4) == ZSTD_MAGICNUMBER;
    if (is_packed)
        size += fread(head + size, 1, sizeof(head) - size, file);
    fclose(file);
    if (!is_packed)
        return starts_as_core(head, size);
    uint8_t header[sizeof(Elf64_Ehdr)];
    ZSTD_outBuffer output = {header, sizeof(header), 0};
    ZSTD_DCtx *zstd = ZSTD_createDCtx();
    if (zstd)
        ZSTD_decompressStream(zstd, &output, &(ZSTD_inBuffer){head, size, 0});
    ZSTD_freeDCtx(zstd);
    return starts_as_core(header, output.pos);
}

struct header_check {
    const struct image *image;
    bool has_layout, fits;
};

static bool is_layout_of(const struct image *image, struct segment_table layout)
{
    size_t count = 0;
    for (size_t i = 0; i < image->header.e_phnum; i++) {
        const Elf64_Phdr *loaded = &image->segments[i];
        if (loaded->p_type != PT_LOAD)
            continue;
        if (count == layout.count || layout.segments[count].address != loaded->p_vaddr ||
            layout.segments[count].memory_size != loaded->p_memsz)
            return false;
        count++;
    }
    return count == layout.count;
}

static void compare_layout(void *context, struct segment_table layout)
{
    struct header_check *check = context;
    check->has_layout = true;
    check->fits |= is_layout_of(check->image, layout);
}

/* Equal headers show nothing, since an edit may move no segment. */
static bool judge_headers(void *context, struct finder *source, const struct build_id *id,
                          bool has_its_path, enum verdict *ret, uint64_t *ret_answer,
                          struct error *error)
{
    (void)has_its_path;
    struct header_check *check = context;
    check->has_layout = check->fits = false;
    if (!query_layouts(source->handle->engine, id, compare_layout, check, error))
        return false;
    *ret = check->has_layout && !check->fits ? VERDICT_DISAGREES : VERDICT_SILENT;
    *ret_answer = 0;
    return true;
}

static struct module_clues clues_of(const struct found_module *module, const struct build_id *id)
{
    const struct mapping *mapping = module->mapping;
    struct module_clues clues = {.path = mapping->path};
    /* Other files have the same hash, so the mapped one must speak for itself. */
    if (!module->is_hash_of_file)
        clues.id = *id;
    if (!module->image)
        clues.range = (struct file_mapping){mapping->start, mapping->end, mapping->offset, true};
    if (module->snapshot->process->core)
        return clues;
    clues.range.start = mapping->start;
    clues.range.end = mapping->end;
    clues.range.offset = mapping->offset;
    clues.pid = module->snapshot->tid;
    clues.device = mapping->device;
    clues.inode = mapping->inode;
    clues.seen_here = calendar_time();
    return clues;
}

/* Above all the vDSO, which is in no file. */
static bool supply_from_memory(struct finder *finder, const struct found_module *module,
                               struct build_choice *choice, struct error *error)
{
    const char *path = module->mapping->path;
    if (!module->image || !(finder->target || (!finder->archive && !strcmp(path, VDSO_NAME))))
        return true;
    struct buffer copy;
    if (!image_copy(module->snapshot, module->image, &copy, error))
        return error->fault != FAULT_NOMEM;
    struct build_id stored;
    bool ok = supply_image(finder, buffer_bytes(&copy), path, &stored, error);
    free(copy.data);
    choice->is_stored = ok && stored.size;
    return ok;
}

/* A core has no headers of what is mapped from the middle of a file. */
static bool identify_in_apk(struct finder *finder, const struct found_module *module,
                            struct module_clues *clues, struct error *error)
{
    struct zip_member member;
    if (!apk_find_library(finder, clues, &member, &clues->id, error))
        return false;
    if (clues->id.size)
        clues->range.offset = *module->file_offset -= member.start;
    return true;
}

static bool identify(void *context, const struct found_module *module, struct build_id *id,
                     struct error *error)
{
    struct finder *finder = context;
    char deleted[PATH_MAX + 16];
    struct module_clues clues = clues_of(module, id);
    if (module->mapping->deleted) {
        snprintf(deleted, sizeof(deleted), "%s (deleted)", clues.path);
        clues.mapped_path = deleted;
    }
    if (!module->image && is_named_like_apk(clues.path)) {
        if (!identify_in_apk(finder, module, &clues, error))
            return false;
        *id = clues.id;
        if (!id->size)
            return true;
    }
    struct header_check check = {.image = module->image};
    struct frame_judge judge = {judge_headers, .context = &check};
    struct build_choice choice;
    if (!finder_choose(finder, &clues, module->image ? &judge : NULL, &choice, error))
        return false;
    if (!choice.is_stored && module->has_own_id &&
        !supply_from_memory(finder, module, &choice, error))
        return false;
    *id = choice.id;
    return true;
}

bool process_open_with(struct finder *finder, const char *core, pid_t pid, uint32_t flags,
                       bool chooses, struct symlite_process **ret, struct error *error)
{
    struct symlite_options nothing = {sizeof(nothing), .flags = SYMLITE_IGNORE_PATH};
    struct symlite_process *process;
    if (!succeeded(core ? symlite_process_open_core(core, NULL, &nothing, flags, &process)
                        : symlite_process_open(pid, NULL, &nothing, flags, &process),
                   error))
        return false;
    if (chooses) {
        process->identify = identify;
        process->identify_context = finder;
    }
    if (!finder_share(finder, map_handle(process->map)->engine, error) ||
        !succeeded(symlite_process_refresh(process), error)) {
        symlite_process_close(process);
        return false;
    }
    *ret = process;
    return true;
}
