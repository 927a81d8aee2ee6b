#include "tools/live/image.h"

#include <fcntl.h>
#include <unistd.h>

#include "ingest/elf/identity.h"
#include "tools/live/memory.h"

enum { NOTES_MAX_SIZE = 4096, COPY_MAX_SIZE = 1 << 30 };

/* Where ptrace is restricted, a process's memory is too, but its files are not. */
static bool read_whole(const struct snapshot *snapshot, uint64_t address, void *buffer, size_t size)
{
    if (snapshot_read(snapshot, address, buffer, size) == size)
        return true;
    const struct mapping *mapping = mapping_at(snapshot->mappings, address);
    char path[PATH_MAX];
    struct stat status;
    if (snapshot->process->core || !mapping || mapping->path[0] != '/' ||
        !mapping_locate(snapshot->tid, mapping, path, &status) || !S_ISREG(status.st_mode))
        return false;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return false;
    ssize_t done =
        pread(descriptor, buffer, size, (off_t)(address - mapping->start + mapping->offset));
    close(descriptor);
    return done == (ssize_t)size;
}

/* gdb and QEMU may leave the paths in a core relative. */
bool is_file_mapping(const struct snapshot *snapshot, const struct mapping *mapping)
{
    const char *path = mapping->path;
    return path[0] == '/' || (snapshot->process->core && path[0] && path[0] != '[');
}

/* Its code must be where the headers say, though it may have been moved to huge pages. */
static bool is_loaded(const struct snapshot *snapshot, const struct mapping *first,
                      const struct image *image, const Elf64_Phdr *segment)
{
    uint64_t address = image->bias + segment->p_vaddr;
    const struct mapping *mapping = mapping_at(snapshot->mappings, address);
    if (!mapping || (segment->p_flags & PF_X && mapping->permissions[2] == '-'))
        return false;
    if (strcmp(mapping->path, first->path) != 0)
        return segment->p_flags & PF_X && (!is_file_mapping(snapshot, mapping) || mapping->deleted);
    return address - mapping->start + mapping->offset == first->offset + segment->p_offset;
}

static bool read_header(const struct snapshot *snapshot, const struct mapping *mapping,
                        Elf64_Ehdr *ret)
{
    return read_whole(snapshot, mapping->start, ret, sizeof(*ret)) &&
           !memcmp(ret->e_ident, ELFMAG, SELFMAG) && ret->e_ident[EI_CLASS] == ELFCLASS64 &&
           ret->e_phentsize == sizeof(Elf64_Phdr) && ret->e_phnum <= IMAGE_MAX_SEGMENTS;
}

static bool read_segments(const struct snapshot *snapshot, const struct mapping *mapping,
                          struct image *image)
{
    return read_whole(snapshot, mapping->start + image->header.e_phoff, image->segments,
                      image->header.e_phnum * sizeof(Elf64_Phdr));
}

bool image_read(const struct snapshot *snapshot, const struct mapping *mapping, struct image *ret)
{
    const Elf64_Ehdr *header = &ret->header;
    if (!read_header(snapshot, mapping, &ret->header) || !read_segments(snapshot, mapping, ret))
        return false;
    const Elf64_Phdr *first = NULL, *telling = NULL;
    ret->start = ret->end = mapping->start;
    for (const Elf64_Phdr *segment = ret->segments; segment < ret->segments + header->e_phnum;
         segment++) {
        if (segment->p_type != PT_LOAD)
            continue;
        first = first ?: segment;
        ret->bias = mapping->start + first->p_offset - first->p_vaddr;
        uint64_t last = ret->bias + segment->p_vaddr + segment->p_memsz - 1;
        ret->end = MAX(ret->end, (last | (SMALLEST_PAGE - 1)) + 1);
        if (segment->p_filesz && (!telling || !(telling->p_flags & PF_X)))
            telling = segment;
    }
    return telling && ret->end > ret->start && is_loaded(snapshot, mapping, ret, telling);
}

bool image_holds(const struct image *image, const struct mapping *mapping)
{
    for (size_t i = 0; i < image->header.e_phnum; i++) {
        const Elf64_Phdr *segment = &image->segments[i];
        uint64_t start = image->bias + segment->p_vaddr;
        if (segment->p_type == PT_LOAD && mapping->end > start &&
            mapping->start < start + segment->p_memsz)
            return true;
    }
    return false;
}

const struct mapping *image_source(const struct snapshot *snapshot, const struct mapping *first,
                                   const struct image *image)
{
    if (is_file_mapping(snapshot, first) && !first->deleted)
        return first;
    for (size_t i = image->header.e_phnum; i--;) {
        const Elf64_Phdr *segment = &image->segments[i];
        uint64_t last = image->bias + segment->p_vaddr + segment->p_filesz - 1;
        const struct mapping *mapping = mapping_at(snapshot->mappings, last);
        if (segment->p_type == PT_LOAD && segment->p_filesz && mapping &&
            is_file_mapping(snapshot, mapping) &&
            last - mapping->start + mapping->offset == segment->p_offset + segment->p_filesz - 1)
            return strcmp(mapping->path, first->path) ? mapping : first;
    }
    return first;
}

/* Linkers put the notes in the first page, which every core has, whatever the segments say. */
static void find_unlisted_id(const struct snapshot *snapshot, uint64_t start, struct build_id *ret)
{
    uint8_t page[SMALLEST_PAGE];
    if (!read_whole(snapshot, start, page, sizeof(page)))
        return;
    for (size_t at = sizeof(Elf64_Ehdr); at < sizeof(page) && !ret->size; at += 4) {
        struct reader notes = reader_at((struct bytes){page, sizeof(page)}, at, false),
                      head = notes;
        uint64_t owner_size = read_uint(&head, 4), size = read_uint(&head, 4);
        if (owner_size == sizeof(ELF_NOTE_GNU) && size <= BUILD_ID_MAX_SIZE &&
            read_uint(&head, 4) == NT_GNU_BUILD_ID)
            build_id_set(ret, notes_gnu_build_id(notes, 4));
    }
}

bool image_lacks_segments(const struct snapshot *snapshot, const struct mapping *mapping,
                          struct build_id *ret)
{
    struct image image;
    ret->size = 0;
    if (read_header(snapshot, mapping, &image.header) && !read_segments(snapshot, mapping, &image))
        find_unlisted_id(snapshot, mapping->start, ret);
    return ret->size;
}

void image_id(const struct snapshot *snapshot, const struct image *image, struct build_id *ret)
{
    struct bytes gnu = {0};
    struct build_id go = {0};
    uint8_t bytes[NOTES_MAX_SIZE];
    ret->size = 0;
    for (size_t i = 0; i < image->header.e_phnum && !gnu.size; i++) {
        const Elf64_Phdr *segment = &image->segments[i];
        struct bytes notes = {bytes, MIN(segment->p_filesz, sizeof(bytes))};
        if (segment->p_type != PT_NOTE ||
            !read_whole(snapshot, image->bias + segment->p_vaddr, bytes, notes.size))
            continue;
        gnu = notes_gnu_build_id(reader_at(notes, 0, false), segment->p_align);
        if (!go.size)
            build_id_set(&go, notes_go_build_id(reader_at(notes, 0, false), segment->p_align));
    }
    go.size = go.size ? build_id_unpadded_size(&go) : 0;
    if (gnu.size)
        build_id_set(ret, gnu);
    else if (go.size) /* Go's linker lists only its own note */
        find_unlisted_id(snapshot, image->start, ret);
    if (!ret->size && go.size && build_id_is_go(&go))
        build_id_from_go(&go, ret);
}

/* glibc adds the bias to the addresses in a dynamic section that it can write. */
static void restore_dynamic(const struct image *image, const Elf64_Phdr *segment,
                            struct buffer *file)
{
    Elf64_Dyn entry;
    for (uint64_t at = segment->p_offset; at < file->size && file->size - at >= sizeof(entry) &&
                                          at - segment->p_offset < segment->p_filesz;
         at += sizeof(entry)) {
        memcpy(&entry, file->data + at, sizeof(entry));
        if (entry.d_un.d_ptr >= image->start && entry.d_un.d_ptr < image->end)
            entry.d_un.d_ptr -= image->bias;
        memcpy(file->data + at, &entry, sizeof(entry));
    }
}

bool image_copy(const struct snapshot *snapshot, const struct image *image, struct buffer *ret,
                struct error *error)
{
    const Elf64_Phdr *segments = image->segments, *end = segments + image->header.e_phnum;
    size_t size = sizeof(Elf64_Ehdr);
    for (const Elf64_Phdr *segment = segments; segment < end; segment++) {
        if (segment->p_type == PT_LOAD && (segment->p_offset | segment->p_filesz) >= COPY_MAX_SIZE)
            return fail(error, FAULT_INVALID, "it is too large to be read from memory");
        if (segment->p_type == PT_LOAD)
            size = MAX(size, segment->p_offset + segment->p_filesz);
    }
    *ret = (struct buffer){calloc(1, size), .size = size};
    if (!ret->data)
        return fail_nomem(error);
    for (const Elf64_Phdr *segment = segments; segment < end; segment++) {
        if (segment->p_type == PT_LOAD &&
            snapshot_read(snapshot, image->bias + segment->p_vaddr, ret->data + segment->p_offset,
                          segment->p_filesz) < segment->p_filesz &&
            !(segment->p_flags & PF_W)) {
            free(ret->data);
            return fail(error, FAULT_IO, "its code is not in the memory that can be read");
        }
    }
    for (const Elf64_Phdr *segment = segments; segment < end; segment++)
        if (segment->p_type == PT_DYNAMIC)
            restore_dynamic(image, segment, ret);
    Elf64_Ehdr header = image->header;
    header.e_shoff = header.e_shnum = header.e_shstrndx = 0;
    memcpy(ret->data, &header, sizeof(header));
    return true;
}
