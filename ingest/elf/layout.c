#include "ingest/elf/layout.h"

/* A tool that lays a debug file out anew gives a segment no file bytes for the sections without
 * bytes at its end. If such a segment still has all its file bytes, nobody has touched it. */
static bool was_left_alone(const struct elf_file *file, const GElf_Phdr *segment)
{
    const GElf_Shdr *last = NULL;
    for (size_t i = 1; i < file->sections.count; i++) {
        const GElf_Shdr *header = &file->sections.items[i].header;
        if (header->sh_flags & SHF_ALLOC && header->sh_size &&
            header->sh_addr - segment->p_vaddr < segment->p_memsz &&
            (!last || header->sh_addr > last->sh_addr))
            last = header;
    }
    return last && last->sh_type == SHT_NOBITS && segment->p_filesz == segment->p_memsz;
}

bool elf_offsets_are_true(const struct elf_file *file)
{
    bool debug_only = elf_is_debug_only(file), has_load = false, has_code = false;
    uint64_t end = 0;
    for (size_t i = 0; i < file->segments.count; i++) {
        const GElf_Phdr *segment = &file->segments.items[i];
        if (segment->p_type != PT_LOAD)
            continue;
        has_load = true;
        if (!debug_only || !segment->p_memsz || (!segment->p_filesz && segment->p_flags & PF_W))
            continue;
        if (!segment->p_filesz || segment->p_offset < end ||
            (segment->p_align > 1 && (segment->p_vaddr - segment->p_offset) % segment->p_align) ||
            (!(segment->p_flags & PF_W) && segment->p_filesz != segment->p_memsz))
            return false;
        has_code |= segment->p_flags & PF_X && was_left_alone(file, segment);
        end = segment->p_offset + segment->p_filesz;
    }
    return debug_only ? has_code : has_load;
}

bool elf_layout(const struct elf_file *file, const struct elf_file *loaded, struct directory *ret)
{
    ret->sections = array_create(file->sections.count, sizeof(*ret->sections));
    ret->segments = array_create(loaded->segments.count, sizeof(*ret->segments));
    if (!ret->sections || !ret->segments)
        return false;
    for (size_t i = 1; i < file->sections.count; i++) {
        const struct elf_section *section = &file->sections.items[i];
        const GElf_Shdr *header = &section->header;
        if (header->sh_flags & SHF_ALLOC && header->sh_size)
            ret->sections[ret->section_count++] = (struct section){
                header->sh_addr, header->sh_size, header->sh_flags, section->name, (uint32_t)i};
    }
    const GElf_Ehdr *header = &loaded->header;
    ret->header =
        (struct elf_header){header->e_ident[EI_CLASS], header->e_ident[EI_DATA], header->e_machine,
                            header->e_ident[EI_OSABI], header->e_flags,          header->e_entry};
    ret->soname = elf_soname(loaded);
    for (size_t i = 0; i < loaded->segments.count; i++) {
        const GElf_Phdr *in = &loaded->segments.items[i];
        if (in->p_type == PT_LOAD)
            ret->segments[ret->segment_count++] = (struct segment){
                in->p_vaddr, in->p_offset, in->p_filesz, in->p_memsz, in->p_flags, in->p_align};
    }
    return true;
}

/* Of all the sections of that name, whether they have bytes or not. */
static uint64_t size_of_sections(const struct elf_file *file, const char *name)
{
    uint64_t size = 0;
    for (size_t i = 1; i < file->sections.count; i++)
        if (!strcmp(file->sections.items[i].name, name))
            size += file->sections.items[i].header.sh_size;
    return size;
}

bool elf_code_sizes_differ(const struct elf_file *a, const struct elf_file *b)
{
    static const char *const names[] = {".text", ".plt", ".eh_frame"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        uint64_t in_a = size_of_sections(a, names[i]), in_b = size_of_sections(b, names[i]);
        if (in_a && in_b && in_a != in_b)
            return true;
    }
    return false;
}

bool elf_code_spans(const struct elf_file *file, spans *ret)
{
    struct span *input = array_create(file->sections.count, sizeof(*input));
    size_t count = 0;
    for (size_t i = 1; input && i < file->sections.count; i++) {
        const struct elf_section *section = &file->sections.items[i];
        if (elf_section_is_code(section))
            input[count++] = (struct span){section->header.sh_addr, elf_section_end(section), 0};
    }
    bool ok = input && spans_paint(input, count, ret);
    free(input);
    return ok;
}

/* Whether it has bytes or not. */
static const GElf_Shdr *find_text(const struct elf_file *file)
{
    for (size_t i = 1; file && file->header.e_type == ET_DYN && i < file->sections.count; i++)
        if (!strcmp(file->sections.items[i].name, ".text"))
            return &file->sections.items[i].header;
    return NULL;
}

static uint64_t first_load_address(const struct elf_file *file)
{
    for (size_t i = 0; i < file->segments.count; i++)
        if (file->segments.items[i].p_type == PT_LOAD)
            return file->segments.items[i].p_vaddr;
    return 0;
}

uint64_t elf_debug_shift(const struct elf_file *image, const struct elf_file *debug)
{
    const GElf_Shdr *before = image && image != debug ? find_text(debug) : NULL;
    if (!before)
        return 0;
    if (image->made_sections)
        return debug->segments.count ? first_load_address(image) - first_load_address(debug) : 0;
    const GElf_Shdr *after = find_text(image);
    return after ? after->sh_addr - before->sh_addr : 0;
}
