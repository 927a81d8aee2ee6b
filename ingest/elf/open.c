#include "ingest/elf/open.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "ingest/elf/headerless.h"
#include "ingest/elf/headers.h"
#include "ingest/elf/lazy_copy.h"

enum { MAX_OVERLAP = 8 };

/* .text goes at 0, as other tools have it. The other loaded sections follow, code first, each
 * kind in the order of their headers, each aligned as it asks. */
static void lay_out_relocatable(struct elf_file *file)
{
    uint64_t address = 0;
    for (int pass = 0; pass < 3; pass++) {
        for (size_t i = 1; i < file->sections.count; i++) {
            struct elf_section *section = &file->sections.items[i];
            int turn = elf_section_is_code(section) ? strcmp(section->name, ".text") != 0 : 2;
            if (turn != pass || !(section->header.sh_flags & SHF_ALLOC))
                continue;
            uint64_t alignment = MAX(section->header.sh_addralign, 1);
            section->header.sh_addr = address + (alignment - address % alignment) % alignment;
            address = elf_section_end(section);
        }
    }
}

/* Many readers go through all sections of a kind, so their total must be bounded. */
static bool check_overlap(const struct elf_file *file, struct error *error)
{
    uint64_t left = (uint64_t)file->size * MAX_OVERLAP;
    for (size_t i = 1; i < file->sections.count; i++)
        if (__builtin_sub_overflow(left, elf_section_size(file, &file->sections.items[i]), &left))
            return fail(error, FAULT_CORRUPT,
                        "its sections overlap beyond the limit of %d times its size", MAX_OVERLAP);
    return true;
}

static bool parse(struct elf_file *file, struct error *error)
{
    if (!elf_read_headers(file, error))
        return false;
    if (file->header.e_type == ET_REL)
        lay_out_relocatable(file);
    if (file->sections.count < 2 && !elf_make_sections(file))
        return fail_nomem(error);
    return check_overlap(file, error);
}

static void free_contents(struct elf_file *file)
{
    if (file->copy)
        lazy_copy_destroy(file->copy);
    else
        free(file->memory);
}

static bool finish_open(struct elf_file opened, const char *path, struct elf_file **ret,
                        struct error *error)
{
    struct elf_file *file = malloc(sizeof(*file));
    if (!file) {
        free_contents(&opened);
        return fail_nomem(error);
    }
    *file = opened;
    file->path = strdup(path);
    bool ok = file->path ? parse(file, error) : fail_nomem(error);
    if (!elf_file_check(file, error) || !ok) {
        elf_file_close(file);
        return false;
    }
    *ret = file;
    return true;
}

bool elf_file_adopt(const char *name, uint8_t *data, size_t size, struct elf_file **ret,
                    struct error *error)
{
    return finish_open((struct elf_file){.memory = data, .size = size}, name, ret, error);
}

/* Takes over `source`. */
static bool open_copy(const char *name, struct stable_file *source, uint64_t offset, uint64_t size,
                      struct elf_file **ret, struct error *error)
{
    struct lazy_copy *copy = lazy_copy_create(source, offset, size);
    if (!copy)
        return fail_nomem(error);
    struct elf_file file = {.memory = copy->data, .size = copy->size, .copy = copy};
    return finish_open(file, name, ret, error);
}

bool elf_file_open_part(const char *name, int descriptor, uint64_t offset, uint64_t size,
                        struct elf_file **ret, struct error *error)
{
    struct stable_file source;
    if (!stable_file_adopt(fcntl(descriptor, F_DUPFD_CLOEXEC, 0), NULL, &source, error))
        return false;
    return open_copy(name, &source, offset, size, ret, error);
}

static bool check_regular(int result, const struct stat *status, struct error *error)
{
    if (result)
        return fail(error, errno == ENOMEM ? FAULT_NOMEM : FAULT_IO, "%s", strerror(errno));
    if (!S_ISREG(status->st_mode))
        return fail(error, FAULT_FORMAT, "not an ELF file: %s",
                    S_ISDIR(status->st_mode) ? "it is a directory" : "not a regular file");
    return true;
}

bool elf_file_open(const char *path, struct elf_file **ret, struct error *error)
{
    /* Merely opening a device or a pipe can block or have effects. */
    struct stat status;
    if (!check_regular(stat(path, &status), &status, error))
        return false;
    struct stable_file source;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (!stable_file_adopt(descriptor, path, &source, error))
        return false;
    if (!check_regular(0, &source.status, error)) {
        stable_file_close(&source);
        return false;
    }
    return open_copy(path, &source, 0, (uint64_t)source.status.st_size, ret, error);
}

void elf_file_close(struct elf_file *file)
{
    if (!file)
        return;
    free_contents(file);
    free(file->sections.items);
    free(file->segments.items);
    free(file->path);
    free(file);
}
