#include "tools/builds/apk.h"

#include <fcntl.h>
#include <unistd.h>

#include "ingest/elf/identity.h"
#include "ingest/elf/open.h"
#include "tools/builds/supply.h"

static bool read_member(const char *location, const struct module_clues *clues,
                        struct zip_member *ret, struct buffer *ret_bytes)
{
    int descriptor = open(location, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (descriptor < 0)
        return false;
    bool ok =
        zip_member_at(descriptor, clues->path, clues->range.offset, ret) &&
        buffer_reserve(ret_bytes, ret->size) &&
        pread(descriptor, ret_bytes->data, ret->size, (off_t)ret->start) == (ssize_t)ret->size;
    ret_bytes->size = ok ? ret->size : 0;
    close(descriptor);
    return ok;
}

/* It takes over `bytes`. */
static bool take_library(struct finder *finder, const char *path, struct buffer bytes,
                         struct build_id *ret, struct error *error)
{
    struct elf_file *file = NULL;
    struct build_record record = {0};
    struct error no_library;
    struct build_id stored;
    bool ok = true;
    if (elf_file_adopt(path, bytes.data, bytes.size, &file, &no_library) &&
        elf_identify(file, &record, &no_library)) {
        *ret = record.id;
        ok = supply_build(finder, &(struct module_clues){.path = path}, ret, &stored, error);
        if (ok && !stored.size && finder_searches(finder))
            ok = supply_image(finder, buffer_bytes(&bytes), path, &stored, error);
    }
    elf_file_close(file);
    return ok;
}

static bool is_the_apk(struct finder *finder, const struct module_clues *clues,
                       const char *location)
{
    return finder->trusts_paths || machine_is_mapped_file(&finder->machine, clues, location);
}

bool apk_find_library(struct finder *finder, const struct module_clues *clues,
                      struct zip_member *ret, struct build_id *ret_id, struct error *error)
{
    strings ways = {0};
    bool ok = machine_ways_to(clues, &ways) || fail_nomem(error);
    ret_id->size = 0;
    for (size_t i = 0; ok && i < ways.count && !ret_id->size; i++) {
        const char *location = ways.items[i];
        struct buffer bytes = {0};
        /* It may be written again while it is read. */
        if (is_the_apk(finder, clues, location) && read_member(location, clues, ret, &bytes) &&
            is_the_apk(finder, clues, location)) {
            ok = take_library(finder, ret->path, bytes, ret_id, error);
        } else {
            ok = !bytes.failed || fail_nomem(error);
            free(bytes.data);
        }
    }
    strings_clear(&ways);
    return ok;
}
