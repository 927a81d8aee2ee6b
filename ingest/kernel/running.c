#include "ingest/kernel/running.h"

#include <link.h>
#include <stdio.h>
#include <sys/auxv.h>

#include "ingest/elf/identity.h"

static void read_id(const char *path, struct build_id *ret)
{
    uint8_t notes[4096];
    FILE *file = fopen(path, "re");
    size_t size = file ? fread(notes, 1, sizeof(notes), file) : 0;
    if (file)
        fclose(file);
    struct reader reader = reader_at((struct bytes){notes, size}, 0, BYTE_ORDER == BIG_ENDIAN);
    build_id_set(ret, notes_gnu_build_id(reader, 4));
}

void running_kernel_id(struct build_id *ret)
{
    read_id("/sys/kernel/notes", ret);
}

void running_module_id(const char *name, struct build_id *ret)
{
    char path[MODULE_NAME_SIZE + 64];
    snprintf(path, sizeof(path), "/sys/module/%s/notes/.note.gnu.build-id", name);
    ret->size = 0;
    if (!strchr(name, '/'))
        read_id(path, ret);
}

/* The kernel maps the whole file, which ends with its section headers. */
struct bytes running_vdso(void)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel gives the address as a number */
    const ElfW(Ehdr) *header = (const void *)getauxval(AT_SYSINFO_EHDR);
    if (!header)
        return (struct bytes){0};
    return (struct bytes){(const uint8_t *)header,
                          header->e_shoff + (size_t)header->e_shnum * header->e_shentsize};
}

bool running_vdso_id(struct build_id *ret)
{
    struct bytes image = running_vdso();
    const ElfW(Ehdr) *header = (const void *)image.data;
    ret->size = 0;
    for (size_t i = 0; header && i < header->e_phnum && !ret->size; i++) {
        const ElfW(Phdr) *segment = (const ElfW(Phdr) *)(image.data + header->e_phoff) + i;
        struct bytes notes = {image.data + segment->p_offset, segment->p_filesz};
        if (segment->p_type == PT_NOTE)
            build_id_set(ret, notes_gnu_build_id(reader_at(notes, 0, BYTE_ORDER == BIG_ENDIAN), 4));
    }
    return ret->size;
}
