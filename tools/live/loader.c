#include "tools/live/loader.h"

#include "ingest/elf/identity.h"
#include "ingest/elf/open.h"
#include "ingest/ingest.h"
#include "tools/live/core.h"
#include "tools/live/image.h"
#include "tools/live/mappings.h"
#include "tools/live/process_state.h"

/* Without an id, the headers that a core dump keeps are all that can speak against a path. */
static bool has_same_headers(const struct elf_file *file, const struct image *image)
{
    size_t size = image->header.e_phnum * sizeof(Elf64_Phdr);
    return bytes_equal(elf_file_bytes(file, 0, sizeof(image->header)),
                       (struct bytes){(const uint8_t *)&image->header, sizeof(image->header)}) &&
           bytes_equal(elf_file_bytes(file, image->header.e_phoff, size),
                       (struct bytes){(const uint8_t *)image->segments, size});
}

static bool is_the_module(const struct elf_file *file, const struct symlite_module *module,
                          const struct image *image, struct error *error)
{
    struct build_record record = {0};
    if (module->flags & SYMLITE_UNPROVEN)
        image = NULL;
    if (!elf_identify(file, &record, error) || !elf_file_check(file, error))
        return false;
    if (module->build_id_size ? bytes_equal(build_id_bytes(&record.id),
                                            (struct bytes){module->build_id, module->build_id_size})
                              : image && has_same_headers(file, image))
        return true;
    return fail(error, FAULT_NOT_FOUND, "%s",
                module->build_id_size || image
                    ? "the file at that path is another build"
                    : "nothing shows that the file at that path is the one");
}

static bool open_file(const char *path, const struct symlite_module *module,
                      const struct image *image, struct elf_file **ret, struct error *error)
{
    if (module->path[0] == '[')
        return fail(error, FAULT_NOT_FOUND, "it is no file");
    if (elf_file_open(path, ret, error) && is_the_module(*ret, module, image, error))
        return true;
    elf_file_close(*ret);
    *ret = NULL;
    return false;
}

/* Where there is no copy either, `error` stays the reason why the file would not do. */
static bool open_copy(const struct snapshot *snapshot, const struct symlite_module *module,
                      const struct image *image, struct elf_file **ret, struct error *error)
{
    struct buffer copy;
    struct error lesser;
    if (!image_copy(snapshot, image, &copy, &lesser))
        return lesser.fault == FAULT_NOMEM && fail_nomem(error);
    /* The memory may have been given to another build since the map was made. */
    return elf_file_adopt(module->path, copy.data, copy.size, ret, error) &&
           (!elf_gnu_build_id(*ret).size || is_the_module(*ret, module, image, error));
}

/* FAULT_GONE, so that the map asks again, if a running process has unloaded it. */
static bool open_module(const struct snapshot *snapshot, const struct symlite_module *module,
                        struct elf_file **ret, struct error *error)
{
    bool is_running = !snapshot->process->core;
    const struct mapping *mapping = mapping_at(snapshot->mappings, module->start);
    struct image image;
    bool has_image = mapping && image_read(snapshot, mapping, &image);
    if (has_image)
        mapping = image_source(snapshot, mapping, &image);
    bool is_mapped = mapping && !strcmp(mapping->path, module->path);
    has_image &= is_mapped;
    char located[PATH_MAX];
    struct stat status;
    bool is_located =
        is_mapped && is_running && mapping_locate(snapshot->tid, mapping, located, &status);
    if (open_file(is_located ? located : module->path, module, has_image ? &image : NULL, ret,
                  error))
        return true;
    if (has_image && error->fault != FAULT_NOMEM && open_copy(snapshot, module, &image, ret, error))
        return true;
    /* By now, there is a file only if the memory holds another build. */
    if (is_running && error->fault != FAULT_NOMEM && (!is_mapped || *ret))
        return fail(error, FAULT_GONE, "it is no longer loaded");
    return false;
}

static bool ingest_in_memory(const struct elf_file *file, uint32_t flags, struct symlite **ret,
                             struct error *error)
{
    sqlite3 *db = NULL;
    struct ingest_target *target =
        sqlite3_open_v2(":memory:", &db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL) ==
                SQLITE_OK
            ? ingest_target_borrow(db)
            : NULL;
    bool with_dwarf = flags & SYMLITE_READ_DWARF;
    struct ingest_options options = {.threads = with_dwarf ? 0 : 1, .without_dwarf = !with_dwarf};
    struct ingest_result result;
    bool ok = target ? ingest_elf(target, file, file->path, &(strings){0}, &options, &result, error)
                     : fail_nomem(error);
    ingest_target_close(target);
    sqlite3_int64 size = 0;
    void *bytes = ok ? sqlite3_serialize(db, "main", &size, 0) : NULL;
    sqlite3_close(db);
    struct symlite_options alone = {sizeof(alone), .flags = SYMLITE_IGNORE_PATH};
    ok = ok && (bytes || fail_nomem(error)) &&
         succeeded(symlite_open_memory(bytes, (size_t)size, &alone, ret), error);
    sqlite3_free(bytes);
    return ok;
}

enum symlite_status load_module(void *context, const struct symlite_module *module,
                                struct symlite **ret)
{
    struct symlite_process *process = context;
    struct mapping_list own = {0};
    struct snapshot snapshot;
    struct elf_file *file = NULL;
    struct error error;
    bool ok = snapshot_take(process, &own, &snapshot, &error) &&
              open_module(&snapshot, module, &file, &error) &&
              ingest_in_memory(file, process->flags, ret, &error);
    elf_file_close(file);
    mappings_clear(&own);
    return ok ? SYMLITE_OK : live_fail(&error);
}
