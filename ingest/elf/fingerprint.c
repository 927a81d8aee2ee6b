#include "ingest/elf/fingerprint.h"

#include "ingest/elf/lazy_copy.h"
#include "ingest/unwind/reader.h"
#include "schema/base/hash.h"
#include "schema/base/sort.h"

/* Part of the format: longer runs of bytes are hashed in pieces. */
enum { PIECE_SIZE = 64 << 10 };

/* A file's bytes pass through this, so that code which is only hashed takes no memory. */
struct window {
    const struct elf_file *file;
    uint64_t offset;
    size_t size;
    uint8_t data[PIECE_SIZE + (32 << 10)];
};

static struct window *window_create(void)
{
    struct window *window = malloc(sizeof(*window));
    if (window)
        window->file = NULL;
    return window;
}

/* Up to PIECE_SIZE bytes inside the file. elf_file_check() reports a failure to read. */
static const uint8_t *window_at(struct window *window, const struct elf_file *file, uint64_t offset,
                                size_t size)
{
    struct lazy_copy *copy = file->copy;
    if (!copy)
        return file->memory + offset;
    if (window->file != file || offset < window->offset ||
        offset + size > window->offset + window->size) {
        window->file = file;
        window->offset = offset;
        window->size = MIN(sizeof(window->data), file->size - offset);
        if (!stable_file_read(&copy->file, copy->start + offset, window->data, window->size))
            memset(window->data, 0, window->size);
    }
    return window->data + (offset - window->offset);
}

static uint64_t hash_range(struct window *window, const struct elf_file *file, uint64_t offset,
                           uint64_t size, uint64_t seed)
{
    if (offset > file->size || size > file->size - offset)
        return seed;
    uint64_t hash = seed;
    for (uint64_t done = 0; done < size; done += PIECE_SIZE) {
        size_t piece = MIN(size - done, PIECE_SIZE);
        hash = hash64(window_at(window, file, offset + done, piece), piece, hash);
    }
    return hash;
}

/* `section` may be NULL. */
static uint64_t hash_section(struct window *window, const struct elf_file *file,
                             const struct elf_section *section, uint64_t seed)
{
    size_t size = elf_section_size(file, section);
    return size ? hash_range(window, file, section->header.sh_offset, size, seed) : seed;
}

/* The kernel adapts the vDSO's code to the processor at boot. */
static bool is_vdso(const struct elf_file *file)
{
    const char *name = elf_soname(file) ?: "";
    size_t size = strlen("linux-vdso");
    return !strncmp(name, "linux-vdso", size) || !strncmp(name, "linux-gate", size);
}

/* Code that was copied from a process may hold relocations, probes and breakpoints. */
static bool has_code_as_linked(const struct elf_file *file)
{
    bool is_from_memory = file->made_sections && !file->copy;
    return !is_from_memory && !is_vdso(file);
}

/* A sum, since tools reorder section headers. */
static uint64_t hash_code(struct window *window, const struct elf_file *file)
{
    uint64_t sum = 0;
    for (size_t i = 1; i < file->sections.count; i++)
        if (elf_section_is_code(&file->sections.items[i]))
            sum += hash_section(window, file, &file->sections.items[i], 0);
    return sum;
}

static const GElf_Phdr *segment_of(const struct elf_file *file,
                                   const struct function_entry *function)
{
    enum { MAX_SEGMENTS = 64 };
    for (size_t i = 0; i < MIN(file->segments.count, MAX_SEGMENTS); i++) {
        const GElf_Phdr *segment = &file->segments.items[i];
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X &&
            function->start >= segment->p_vaddr &&
            function->end - segment->p_vaddr <= segment->p_filesz)
            return segment;
    }
    return NULL;
}

static inline bool starts_before(const struct function_entry *a, const struct function_entry *b)
{
    return a->start != b->start ? a->start < b->start : a->end < b->end;
}

DEFINE_SORT(sort_functions, struct function_entry, starts_before)

/* Without section headers, nothing else tells code from the padding and the tables beside it, which
 * strip and patchelf rewrite. */
static bool hash_functions(struct window *window, const struct elf_file *file, uint64_t *ret)
{
    function_entries functions = {0};
    bool ok = unwind_list_functions(file, &functions);
    sort_functions(functions.items, functions.count);
    uint64_t reach = 1; /* linkers put what they discard at 0 */
    for (size_t i = 0; ok && i < functions.count; i++) {
        const struct function_entry *function = &functions.items[i];
        const GElf_Phdr *segment = segment_of(file, function);
        if (!segment || function->start < reach || function->end <= function->start)
            continue;
        uint64_t offset = segment->p_offset + function->start - segment->p_vaddr;
        *ret += hash_range(window, file, offset, function->end - function->start, function->start);
        reach = function->end;
    }
    free(functions.items);
    return ok;
}

static uint64_t hash_symbols(struct window *window, const struct elf_file *file, uint32_t type)
{
    const struct elf_section *table = elf_section_of_type(file, type);
    if (!table)
        return 0;
    uint64_t hash = hash_section(window, file, table, 0);
    return hash_section(window, file, elf_section_at(file, table->header.sh_link), hash);
}

static size_t symtab_size(const struct elf_file *file)
{
    return elf_section_size(file, elf_section_of_type(file, SHT_SYMTAB));
}

static uint64_t hash_files(struct window *window, const struct elf_file *image,
                           const struct elf_file *debug)
{
    uint64_t hash = hash_range(window, debug, 0, debug->size, 0);
    return image && image != debug ? hash_range(window, image, 0, image->size, hash) : hash;
}

/* As its header says, which is not checked here. */
static uint64_t dwarf_size(const struct elf_file *file)
{
    const struct elf_section *section = elf_debug_section(file, "info");
    if (!section)
        return 0;
    size_t size = elf_section_size(file, section);
    bool has_header = section->header.sh_flags & SHF_COMPRESSED;
    if (!has_header && section->name[1] != 'z')
        return size;
    struct bytes start = elf_file_bytes(file, section->header.sh_offset, MIN(size, 16));
    struct reader reader = has_header ? reader_at(start, file->address_size, file->big_endian)
                                      : reader_at(start, strlen("ZLIB"), true);
    return read_uint(&reader, has_header ? file->address_size : 8);
}

static bool add_image(struct window *window, const struct elf_file *image, struct fingerprint *ret)
{
    ret->dynsym = hash_section(window, image, elf_section_named(image, ".gnu_debugdata"),
                               hash_symbols(window, image, SHT_DYNSYM));
    if (ret->id_is_hashed || !has_code_as_linked(image))
        return true;
    if (image->made_sections)
        return hash_functions(window, image, &ret->functions);
    ret->code = hash_code(window, image);
    return true;
}

bool elf_fingerprint(const struct elf_file *image, const struct elf_file *debug, bool id_is_hashed,
                     struct fingerprint *ret)
{
    struct window *window = window_create();
    if (!window)
        return false;
    const struct elf_file *fullest =
        image && symtab_size(image) > symtab_size(debug) ? image : debug;
    *ret = (struct fingerprint){.elf_type = (image ?: debug)->header.e_type,
                                .id_is_hashed = id_is_hashed,
                                .symtab = hash_symbols(window, fullest, SHT_SYMTAB),
                                .dwarf_size = dwarf_size(debug)};
    if (id_is_hashed)
        ret->files = hash_files(window, image, debug);
    bool ok = !image || add_image(window, image, ret);
    free(window);
    return ok;
}

bool elf_fingerprint_finish(const struct elf_file *image, struct fingerprint *fingerprint)
{
    if (!fingerprint->code)
        return true;
    struct window *window = window_create();
    fingerprint->functions = 0;
    bool ok = window && hash_functions(window, image, &fingerprint->functions);
    free(window);
    return ok;
}
