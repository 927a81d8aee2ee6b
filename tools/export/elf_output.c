#include "tools/export/elf_output.h"

#include <errno.h>

#include "ext/include/symlite.h"

enum { NT_GO_BUILD_ID = 4, NOTE_ALIGNMENT = 4, MAX_SKIPPED_SECTIONS = 1 << 20 };

Elf_Scn *elf_output_section(struct elf_output *output, const char *name, GElf_Shdr header)
{
    Elf_Scn *section = output->failed ? NULL : elf_newscn(output->elf);
    header.sh_name = *name ? (GElf_Word)output->names.size : 0;
    put_bytes(&output->names, name, *name ? strlen(name) + 1 : 0);
    output->failed = !section || !gelf_update_shdr(section, &header);
    return output->failed ? NULL : section;
}

Elf_Data *elf_output_append(struct elf_output *output, Elf_Scn *section, struct bytes bytes,
                            Elf_Type type)
{
    Elf_Data *data = output->failed ? NULL : elf_newdata(section);
    if (data)
        *data = (Elf_Data){(void *)bytes.data, type, EV_CURRENT, bytes.size, 0, 1};
    output->failed = !data;
    return data;
}

/* libelf cannot lay out twice a section that has no data at all. */
static void add_text_section(struct elf_output *output, const char *name, GElf_Word type,
                             const char *text)
{
    Elf_Scn *section =
        elf_output_section(output, name, (GElf_Shdr){.sh_type = type, .sh_addralign = 1});
    elf_output_append(output, section, bytes_of_string(text), ELF_T_BYTE);
}

static void put_note(const struct target *target, struct buffer *out, const char owner[4],
                     uint32_t type, struct bytes contents)
{
    put_word(target, out, 4, 4);
    put_word(target, out, contents.size, 4);
    put_word(target, out, type, 4);
    put_bytes(out, owner, 4);
    put_bytes(out, contents.data, contents.size);
    put_bytes(out, "\0\0", -contents.size % NOTE_ALIGNMENT);
}

static const char *const note_names[] = {".note.gnu.build-id", ".note.go.buildid"};

/* Each note is written once, where the build has it if it fits there. */
static void add_note(struct elf_output *output, size_t which, GElf_Shdr header, bool *is_written)
{
    header.sh_type = SHT_NOTE;
    header.sh_addralign = NOTE_ALIGNMENT;
    Elf_Scn *section = elf_output_section(output, note_names[which], header);
    elf_output_append(output, section, buffer_bytes(&output->notes[which]), ELF_T_BYTE);
    output->id_note = which ? output->id_note : section;
    is_written[which] = true;
}

/* With this alignment, ingest gives a relocatable file's section the same address again. */
static uint64_t alignment_of(const struct elf_output *output, uint64_t address)
{
    uint64_t lowest = address & -address ?: 1;
    return output->target->type == ET_REL ? lowest : MIN(lowest, 16);
}

static void add_loaded_section(struct elf_output *output, const struct section *known,
                               bool *is_written)
{
    GElf_Shdr header = {.sh_type = SHT_NOBITS,
                        .sh_flags =
                            known->flags & (SHF_ALLOC | SHF_WRITE | SHF_EXECINSTR | SHF_TLS),
                        .sh_addr = known->address,
                        .sh_addralign = alignment_of(output, known->address)};
    for (size_t i = 0; i < COUNT_OF(note_names); i++) {
        if (!is_written[i] && !strcmp(known->name, note_names[i]) &&
            known->size == output->notes[i].size && output->target->type != ET_REL) {
            add_note(output, i, header, is_written);
            return;
        }
    }
    /* Tools that look a note up by its name must find the one that has bytes. */
    bool is_taken = !strcmp(known->name, note_names[0]) || !strcmp(known->name, note_names[1]);
    Elf_Scn *section = elf_output_section(output, is_taken ? ".note" : known->name, header);
    elf_output_append(output, section, (struct bytes){NULL, known->size}, ELF_T_BYTE);
    struct loaded_section loaded = {known->address, known->address + known->size,
                                    section ? elf_ndxscn(section) : 0,
                                    known->flags & SHF_EXECINSTR};
    output->failed |= !(known->flags & SHF_TLS) && !vec_push(&output->loaded, loaded);
}

static int compare_loaded(const void *left, const void *right)
{
    const struct loaded_section *a = left, *b = right;
    return COMPARE(a->address, b->address) ?: COMPARE(a->is_code, b->is_code) ?: COMPARE(a->number, b->number);
}

/* They keep their numbers, by which perf and elfutils match them to the binary's. */
static void add_loaded_sections(struct elf_output *output)
{
    bool is_written[COUNT_OF(note_names)] = {0};
    size_t count = 1, skipped = 0;
    for (size_t i = 0; i < output->outline->sections.count; i++, count++) {
        const struct section *known = &output->outline->sections.items[i];
        for (; count < known->number && skipped < MAX_SKIPPED_SECTIONS; count++, skipped++)
            add_text_section(output, "", SHT_NULL, "");
        add_loaded_section(output, known, is_written);
    }
    for (size_t i = 0; i < COUNT_OF(note_names); i++)
        if (!is_written[i] && output->notes[i].size)
            add_note(output, i, (GElf_Shdr){0}, is_written);
    vec_sort(&output->loaded, compare_loaded);
}

static bool start_file(struct elf_output *output, int descriptor)
{
    const struct target *target = output->target;
    GElf_Ehdr header;
    elf_version(EV_CURRENT);
    if (!(output->elf = elf_begin(descriptor, ELF_C_WRITE, NULL)) ||
        !gelf_newehdr(output->elf, target->address_size == 8 ? ELFCLASS64 : ELFCLASS32) ||
        !gelf_getehdr(output->elf, &header))
        return false;
    header.e_ident[EI_DATA] = target->big_endian ? ELFDATA2MSB : ELFDATA2LSB;
    header.e_ident[EI_OSABI] = (uint8_t)target->header.abi;
    header.e_type = target->type;
    header.e_machine = (GElf_Half)target->header.machine;
    header.e_version = EV_CURRENT;
    header.e_entry = target->header.entry;
    header.e_flags = (GElf_Word)target->header.flags;
    return gelf_update_ehdr(output->elf, &header) &&
           (target->type == ET_REL ||
            gelf_newphdr(output->elf, output->outline->segments.count + 1));
}

void elf_output_open(struct elf_output *output, int descriptor, const struct target *target,
                     const struct build_outline *outline)
{
    const struct build_record *record = &outline->record;
    *output = (struct elf_output){.target = target, .outline = outline};
    put_u8(&output->names, 0);
    put_note(target, &output->notes[0], "GNU", NT_GNU_BUILD_ID, build_id_bytes(&record->id));
    if (record->go_id.size)
        put_note(target, &output->notes[1], "Go\0", NT_GO_BUILD_ID, build_id_bytes(&record->go_id));
    output->failed =
        output->notes[0].failed || output->notes[1].failed || !start_file(output, descriptor);
    add_loaded_sections(output);
    add_text_section(output, EXPORT_MARK, SHT_PROGBITS, SYMLITE_VERSION);
}

static bool add_section_names(struct elf_output *output)
{
    Elf_Scn *section = elf_output_section(output, ".shstrtab",
                                          (GElf_Shdr){.sh_type = SHT_STRTAB, .sh_addralign = 1});
    GElf_Ehdr header;
    GElf_Shdr first;
    if (output->names.failed ||
        !elf_output_append(output, section, buffer_bytes(&output->names), ELF_T_BYTE) ||
        !gelf_getehdr(output->elf, &header) || !gelf_getshdr(elf_getscn(output->elf, 0), &first))
        return false;
    size_t number = elf_ndxscn(section);
    header.e_shstrndx = number < SHN_LORESERVE ? (GElf_Half)number : SHN_XINDEX;
    first.sh_link = number < SHN_LORESERVE ? 0 : (GElf_Word)number;
    return gelf_update_ehdr(output->elf, &header) &&
           gelf_update_shdr(elf_getscn(output->elf, 0), &first);
}

/* As after eu-strip, the load segments are the binary's, with its file offsets. Without bytes,
 * they say that their offsets are not known. */
static bool set_segments(struct elf_output *output)
{
    const segment_list *segments = &output->outline->segments;
    for (size_t i = 0; i < segments->count; i++) {
        const struct segment *in = &segments->items[i];
        GElf_Phdr out = {PT_LOAD,     (GElf_Word)in->flags, in->offset,      in->address,
                         in->address, in->file_size,        in->memory_size, in->alignment};
        if (!output->outline->has_true_offsets)
            out.p_filesz = 0;
        if (!gelf_update_phdr(output->elf, (int)i, &out))
            return false;
    }
    GElf_Shdr note;
    return elf_update(output->elf, ELF_C_NULL) >= 0 && gelf_getshdr(output->id_note, &note) &&
           gelf_update_phdr(output->elf, (int)segments->count,
                            &(GElf_Phdr){PT_NOTE, PF_R, note.sh_offset, note.sh_addr, note.sh_addr,
                                         note.sh_size, note.sh_size, NOTE_ALIGNMENT});
}

bool elf_output_write(struct elf_output *output, struct error *error)
{
    if (!add_section_names(output) || (output->target->type != ET_REL && !set_segments(output))) {
        const char *cause = elf_errmsg(0);
        return cause ? fail(error, FAULT_INVALID, "libelf refuses it: %s", cause)
                     : fail_nomem(error);
    }
    errno = 0;
    return elf_update(output->elf, ELF_C_WRITE) >= 0 ||
           fail(error, FAULT_IO, "cannot write it: %s", errno ? strerror(errno) : elf_errmsg(-1));
}

void elf_output_close(struct elf_output *output)
{
    elf_end(output->elf);
    free(output->loaded.items);
    free(output->names.data);
    free(output->notes[0].data);
    free(output->notes[1].data);
}
