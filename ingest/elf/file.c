#include "ingest/elf/file.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ingest/elf/headerless.h"

enum { MAX_OVERLAP = 8 };

static bool inside(const struct elf_file *file, uint64_t offset, uint64_t size)
{
    return offset <= file->size && size <= file->size - offset;
}

static bool truncated(const struct elf_file *file, const char *what, struct error *error)
{
    return fail(error, FAULT_CORRUPT,
                "the file is truncated or damaged: %.100s ends beyond its %zu bytes", what,
                file->size);
}

static bool libelf_failed(struct error *error)
{
    return fail(error, FAULT_CORRUPT, "the ELF headers are truncated or damaged: %s",
                elf_errmsg(-1));
}

struct bytes string_table_trim(struct bytes table)
{
    const uint8_t *last = table.size ? memrchr(table.data, 0, table.size) : NULL;
    table.size = last ? (size_t)(last - table.data) + 1 : 0;
    return table;
}

struct bytes elf_section_bytes(const struct elf_file *file, const struct elf_section *section)
{
    if (!section || section->header.sh_type == SHT_NOBITS || section->header.sh_type == SHT_NULL ||
        !inside(file, section->header.sh_offset, section->header.sh_size))
        return (struct bytes){0};
    return (struct bytes){file->data + section->header.sh_offset, section->header.sh_size};
}

static bool read_sections(struct elf_file *file, Elf *elf, struct error *error)
{
    const GElf_Ehdr *header = &file->header;
    size_t count, names_index;
    if (!header->e_shoff)
        return true;
    /* libelf takes a file that ends before its section headers for one that has none. */
    if (!inside(file, header->e_shoff, (uint64_t)MAX(header->e_shnum, 1) * header->e_shentsize))
        return truncated(file, "the section header table", error);
    if (elf_getshdrnum(elf, &count) || elf_getshdrstrndx(elf, &names_index))
        return libelf_failed(error);
    if (!vec_reserve(&file->sections, count))
        return fail_nomem(error);
    for (size_t i = 0; i < count; i++) {
        if (!gelf_getshdr(elf_getscn(elf, i), &file->sections.items[i].header))
            return libelf_failed(error);
        file->sections.count++;
    }
    struct bytes names = elf_section_bytes(file, elf_section_at(file, names_index));
    names = string_table_trim(names);
    for (size_t i = 0; i < count; i++) {
        struct elf_section *section = &file->sections.items[i];
        const GElf_Shdr *own = &section->header;
        section->name = string_table_get(names, own->sh_name) ?: "";
        if (own->sh_type != SHT_NOBITS && own->sh_type != SHT_NULL && own->sh_size &&
            !inside(file, own->sh_offset, own->sh_size))
            return truncated(file, *section->name ? section->name : "a section", error);
    }
    return true;
}

static bool read_segments(struct elf_file *file, Elf *elf, struct error *error)
{
    const GElf_Ehdr *header = &file->header;
    size_t count;
    if (!header->e_phoff || !header->e_phnum)
        return true;
    if (!inside(file, header->e_phoff, (uint64_t)header->e_phnum * header->e_phentsize))
        return truncated(file, "the program header table", error);
    if (elf_getphdrnum(elf, &count))
        return libelf_failed(error);
    for (size_t i = 0; i < count; i++) {
        GElf_Phdr segment;
        if (!gelf_getphdr(elf, (int)i, &segment))
            return libelf_failed(error);
        /* A debug file may keep the headers of segments that it does not have. */
        if (file->sections.count < 2 && segment.p_type == PT_LOAD &&
            !inside(file, segment.p_offset, segment.p_filesz))
            return truncated(file, "a segment", error);
        if (!vec_push(&file->segments, segment))
            return fail_nomem(error);
    }
    return true;
}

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
        if (__builtin_sub_overflow(left, elf_section_bytes(file, &file->sections.items[i]).size,
                                   &left))
            return fail(error, FAULT_CORRUPT,
                        "its sections overlap beyond the limit of %d times its size", MAX_OVERLAP);
    return true;
}

static void start_libelf(void)
{
    elf_version(EV_CURRENT);
}

static bool parse(struct elf_file *file, struct error *error)
{
    if (file->size < SELFMAG || memcmp(file->data, ELFMAG, SELFMAG) != 0)
        return fail(error, FAULT_FORMAT, "not an ELF file%s", file->size ? "" : ": it is empty");
    if (file->size < sizeof(Elf64_Ehdr))
        return truncated(file, "the ELF header", error);
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_libelf);

    Elf *elf = elf_memory((char *)file->data, file->size);
    bool ok = elf && gelf_getehdr(elf, &file->header) ? true : libelf_failed(error);
    file->big_endian = file->header.e_ident[EI_DATA] == ELFDATA2MSB;
    file->address_size = file->header.e_ident[EI_CLASS] == ELFCLASS64 ? 8 : 4;
    ok = ok && read_sections(file, elf, error) && read_segments(file, elf, error);
    elf_end(elf);
    if (ok && file->header.e_type == ET_REL)
        lay_out_relocatable(file);
    if (ok && file->sections.count < 2 && !elf_make_sections(file))
        return fail_nomem(error);
    return ok && check_overlap(file, error);
}

static bool finish_open(struct elf_file opened, const char *path, struct elf_file **ret,
                        struct error *error)
{
    struct elf_file *file = malloc(sizeof(*file));
    if (!file) {
        opened.mapped ? (void)munmap(opened.data, opened.size + ELF_SLACK) : free(opened.data);
        return fail_nomem(error);
    }
    *file = opened;
    if ((file->path = strdup(path)) ? parse(file, error) : fail_nomem(error)) {
        *ret = file;
        return true;
    }
    elf_file_close(file);
    return false;
}

bool elf_file_adopt(const char *name, uint8_t *data, size_t size, struct elf_file **ret,
                    struct error *error)
{
    return finish_open((struct elf_file){.data = data, .size = size}, name, ret, error);
}

bool elf_file_map(const char *name, int descriptor, uint64_t offset, uint64_t size,
                  struct elf_file **ret, struct error *error)
{
    struct elf_file file = {.size = (size_t)size, .mapped = size > 0};
    int access = PROT_READ | PROT_WRITE, flags = MAP_PRIVATE | MAP_NORESERVE;
    if (size && (file.data = mmap(NULL, file.size + ELF_SLACK, access, flags | MAP_ANONYMOUS, -1,
                                  0)) == MAP_FAILED)
        return fail_nomem(error);
    if (size && mmap(file.data, file.size, access, flags | MAP_FIXED, descriptor, (off_t)offset) ==
                    MAP_FAILED) {
        error_set(error, errno == ENOMEM ? FAULT_NOMEM : FAULT_IO, "%s", strerror(errno));
        munmap(file.data, file.size + ELF_SLACK);
        return false;
    }
    return finish_open(file, name, ret, error);
}

static bool check_regular(int result, const struct stat *status, struct error *error)
{
    if (result)
        return fail(error, FAULT_IO, "%s", strerror(errno));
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
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (descriptor < 0)
        return fail(error, FAULT_IO, "%s", strerror(errno));
    bool ok = check_regular(fstat(descriptor, &status), &status, error) &&
              elf_file_map(path, descriptor, 0, (uint64_t)status.st_size, ret, error);
    close(descriptor);
    return ok;
}

void elf_file_close(struct elf_file *file)
{
    if (!file)
        return;
    file->mapped ? (void)munmap(file->data, file->size + ELF_SLACK) : free(file->data);
    free(file->sections.items);
    free(file->segments.items);
    free(file->path);
    free(file);
}

const struct elf_section *elf_section_named(const struct elf_file *file, const char *name)
{
    for (size_t i = 1; file && i < file->sections.count; i++) {
        const struct elf_section *section = &file->sections.items[i];
        if (!strcmp(section->name, name) && elf_section_bytes(file, section).size)
            return section;
    }
    return NULL;
}

const struct elf_section *elf_debug_section(const struct elf_file *file, const char *name)
{
    char plain[64], packed[64];
    snprintf(plain, sizeof(plain), ".debug_%s", name);
    snprintf(packed, sizeof(packed), ".zdebug_%s", name);
    return elf_section_named(file, plain) ?: elf_section_named(file, packed);
}

const struct elf_section *elf_section_of_type(const struct elf_file *file, uint32_t type)
{
    for (size_t i = 1; file && i < file->sections.count; i++) {
        const struct elf_section *section = &file->sections.items[i];
        if (section->header.sh_type == type && section->header.sh_size)
            return section;
    }
    return NULL;
}

struct bytes elf_bytes_at(const struct elf_file *file, uint64_t address)
{
    for (size_t i = 1; i < file->sections.count; i++) {
        const struct elf_section *section = &file->sections.items[i];
        struct bytes bytes = elf_section_bytes(file, section);
        uint64_t offset = address - section->header.sh_addr;
        if (section->header.sh_flags & SHF_ALLOC && offset < bytes.size)
            return (struct bytes){bytes.data + offset, bytes.size - offset};
    }
    return (struct bytes){0};
}

uint64_t elf_dynamic_value(const struct elf_file *file, uint64_t tag)
{
    size_t i = 0;
    while (i < file->segments.count && file->segments.items[i].p_type != PT_DYNAMIC)
        i++;
    if (i == file->segments.count)
        return 0;
    struct reader reader =
        reader_at(elf_bytes_at(file, file->segments.items[i].p_vaddr), 0, file->big_endian);
    for (uint64_t found; (found = read_uint(&reader, file->address_size)) != DT_NULL;) {
        uint64_t value = read_uint(&reader, file->address_size);
        if (found == tag)
            return value;
    }
    return 0;
}

bool elf_has_layout(const struct elf_file *file)
{
    for (size_t i = 1; i < file->sections.count; i++) {
        const GElf_Shdr *header = &file->sections.items[i].header;
        if (header->sh_flags & SHF_ALLOC && header->sh_type != SHT_NOTE)
            return true;
    }
    return false;
}

bool elf_has_dwarf(const struct elf_file *file)
{
    return elf_debug_section(file, "info");
}

bool elf_is_debug_only(const struct elf_file *file)
{
    bool lacks_bytes = false;
    for (size_t i = 1; i < file->sections.count; i++) {
        const struct elf_section *section = &file->sections.items[i];
        const GElf_Shdr *header = &section->header;
        if (!(header->sh_flags & SHF_ALLOC) || !header->sh_size)
            continue;
        if (elf_section_is_code(section) && header->sh_type != SHT_NOBITS)
            return false;
        lacks_bytes |= header->sh_type == SHT_NOBITS && !(header->sh_flags & SHF_WRITE);
    }
    return lacks_bytes;
}
