#include "ingest/dwarf/handle.h"

#include <setjmp.h>
#include <stdio.h>

static const enum debug_section shown[] = {DEBUG_INFO, DEBUG_ABBREV, DEBUG_STR, DEBUG_STR_OFFSETS,
                                           DEBUG_LINE_STR};

enum { NAMES_INDEX = COUNT_OF(shown) + 1, NAME_SIZE = 24 };

/* An ELF file whose sections have one byte each, until their data is pointed elsewhere. */
struct image {
    Elf64_Ehdr header;
    Elf64_Shdr sections[NAMES_INDEX + 1];
    char names[NAMES_INDEX][NAME_SIZE];
};

static _Thread_local jmp_buf *escape;

__attribute__((noreturn)) static void out_of_memory(void)
{
    longjmp(*escape, 1);
}

bool libdw_guard(bool (*work)(void *context), void *context, struct error *error)
{
    jmp_buf here;
    escape = &here;
    if (setjmp(here)) {
        escape = NULL;
        return fail_nomem(error);
    }
    bool ok = work(context);
    escape = NULL;
    return ok;
}

static void to_file_order(void *records, size_t size, Elf_Type type, bool big_endian)
{
    Elf_Data data = {.d_buf = records, .d_type = type, .d_version = EV_CURRENT, .d_size = size};
    elf64_xlatetof(&data, &data, big_endian ? ELFDATA2MSB : ELFDATA2LSB);
}

static void fill_image(struct image *image, const struct debug_bytes *bytes)
{
    image->header = (Elf64_Ehdr){
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64,
                    bytes->big_endian ? ELFDATA2MSB : ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_DYN,
        .e_version = EV_CURRENT,
        .e_shoff = offsetof(struct image, sections),
        .e_ehsize = sizeof(Elf64_Ehdr),
        .e_shentsize = sizeof(Elf64_Shdr),
        .e_shnum = NAMES_INDEX + 1,
        .e_shstrndx = NAMES_INDEX,
    };
    for (uint32_t i = 1; i < NAMES_INDEX; i++) {
        if (bytes->of[shown[i - 1]].size)
            snprintf(image->names[i], NAME_SIZE, ".debug_%s", debug_section_name(shown[i - 1]));
        image->sections[i] = (Elf64_Shdr){i * NAME_SIZE, SHT_PROGBITS, .sh_size = 1};
    }
    image->sections[NAMES_INDEX] = (Elf64_Shdr){
        0, SHT_STRTAB, .sh_offset = offsetof(struct image, names), .sh_size = sizeof(image->names)};
    to_file_order(&image->header, sizeof(image->header), ELF_T_EHDR, bytes->big_endian);
    to_file_order(image->sections, sizeof(image->sections), ELF_T_SHDR, bytes->big_endian);
}

/* Older releases of libdw take a section's translated data, and newer ones its raw data. */
static bool point_at(Elf_Scn *section, struct bytes bytes)
{
    Elf_Data *both[] = {elf_getdata(section, NULL), elf_rawdata(section, NULL)};
    for (size_t i = 0; i < COUNT_OF(both); i++) {
        if (!both[i])
            return false;
        both[i]->d_buf = (void *)bytes.data;
        both[i]->d_size = bytes.size;
    }
    return true;
}

bool handle_open(struct handle *handle, const struct debug_bytes *bytes, struct error *error)
{
    /* A file that dwz shares may have only strings, which libdw would take for no DWARF. */
    *handle = (struct handle){.bytes = *bytes, .image = calloc(1, sizeof(struct image))};
    if (!bytes->of[DEBUG_INFO].size)
        handle->bytes.of[DEBUG_INFO] = (struct bytes){(const uint8_t *)"", 1};
    /* libdw reads this section's first word without looking at its size. */
    if (bytes->of[DEBUG_STR_OFFSETS].size < sizeof(uint32_t))
        handle->bytes.of[DEBUG_STR_OFFSETS].size = 0;
    if (handle->image) {
        fill_image(handle->image, &handle->bytes);
        handle->elf = elf_memory(handle->image, sizeof(struct image));
    }
    bool ok = handle->elf;
    for (size_t i = 1; ok && i < NAMES_INDEX; i++)
        ok = point_at(elf_getscn(handle->elf, i), handle->bytes.of[shown[i - 1]]);
    if (!ok || !(handle->dwarf = dwarf_begin_elf(handle->elf, DWARF_C_READ, NULL))) {
        handle_close(handle);
        return fail_nomem(error);
    }
    dwarf_new_oom_handler(handle->dwarf, out_of_memory);
    return true;
}

const void *handle_section_end(Dwarf *dwarf, enum debug_section which)
{
    size_t index = 1;
    while (index < COUNT_OF(shown) && shown[index - 1] != which)
        index++;
    const Elf_Data *data = elf_rawdata(elf_getscn(dwarf_getelf(dwarf), index), NULL);
    return data && data->d_size ? (const char *)data->d_buf + data->d_size : NULL;
}

void handle_close(struct handle *handle)
{
    dwarf_end(handle->dwarf);
    elf_end(handle->elf);
    free(handle->image);
    *handle = (struct handle){0};
}
