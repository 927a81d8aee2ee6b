#include "ingest/elf/identity.h"

#include <stdio.h>

#include "ingest/elf/tables.h"
#include "schema/base/hash.h"
#include "schema/blocks/directory.h"

enum { NT_GO_BUILD_ID = 4 };

static struct bytes find_note(struct reader notes, uint64_t alignment, const char *owner,
                              uint32_t wanted)
{
    struct elf_note note;
    while (elf_next_note(&notes, alignment, &note))
        if (note.type == wanted && bytes_equal(note.owner, bytes_of_string(owner)))
            return note.data;
    return (struct bytes){0};
}

/* A linker that was told to fill the note in later leaves zeros, which identify nothing. */
static bool is_blank(struct bytes id)
{
    while (id.size && !id.data[id.size - 1])
        id.size--;
    return !id.size;
}

struct bytes notes_gnu_build_id(struct reader notes, uint64_t alignment)
{
    struct bytes id = find_note(notes, alignment, "GNU", NT_GNU_BUILD_ID);
    return is_blank(id) ? (struct bytes){0} : id;
}

struct bytes notes_go_build_id(struct reader notes, uint64_t alignment)
{
    return find_note(notes, alignment, "Go", NT_GO_BUILD_ID);
}

static struct bytes search_notes(const struct elf_file *file,
                                 struct bytes (*find)(struct reader, uint64_t))
{
    struct bytes id = {0};
    for (size_t i = 1; i < file->sections.count && !id.size; i++) {
        const struct elf_section *section = &file->sections.items[i];
        if (section->header.sh_type == SHT_NOTE)
            id = find(reader_at(elf_section_bytes(file, section), 0, file->big_endian),
                      section->header.sh_addralign);
    }
    return id;
}

struct bytes elf_gnu_build_id(const struct elf_file *file)
{
    return search_notes(file, notes_gnu_build_id);
}

struct bytes elf_go_build_id(const struct elf_file *file)
{
    return search_notes(file, notes_go_build_id);
}

static void add_digest(struct buffer *list, uint64_t address, struct bytes bytes)
{
    uint8_t digest[HASH128_SIZE];
    hash128(bytes, digest);
    put_uint(list, address, 8);
    put_bytes(list, digest, sizeof(digest));
}

/* Object files with the same bytes may still be different functions: their names tell. */
static void add_global_symbols(const struct elf_file *file, struct buffer *list)
{
    struct elf_symbols table;
    struct error ignored;
    if (!elf_symbols_open(file, elf_section_of_type(file, SHT_SYMTAB), &table, &ignored))
        return;
    for (size_t i = 1; i < table.count; i++) {
        struct elf_symbol symbol = elf_symbol_at(&table, i);
        if (symbol.binding != STB_LOCAL)
            add_digest(list, symbol.value, bytes_of_string(symbol.name));
    }
    elf_symbols_close(&table);
}

/* Sections, not segments: strip rewrites the headers and the padding that segments also hold. */
static bool hash_loaded_bytes(const struct elf_file *file, struct build_id *ret)
{
    struct buffer list = {0};
    for (size_t i = 1; i < file->sections.count; i++) {
        const struct elf_section *section = &file->sections.items[i];
        struct bytes bytes = elf_section_bytes(file, section);
        if (section->header.sh_flags & SHF_ALLOC && bytes.size)
            add_digest(&list, section->header.sh_addr, bytes);
    }
    if (file->header.e_type == ET_REL)
        add_global_symbols(file, &list);
    hash128(buffer_bytes(&list), ret->data);
    ret->size = HASH128_SIZE;
    free(list.data);
    return !list.failed;
}

static bool hash_debug_file(const struct elf_file *file, struct build_id *ret, struct error *error)
{
    hash128(elf_file_bytes(file, 0, file->size), ret->data);
    ret->size = HASH128_SIZE;
    return fail(error, FAULT_NOT_FOUND,
                "a debug-only file with no build id cannot tell its binary's id");
}

static const struct {
    uint16_t machine;
    const char *names[2][2]; /* by 64 bits, then by big-endian */
} known[] = {
    {EM_X86_64, {{"x32"}, {"x86_64"}}},
    {EM_386, {{"i386"}}},
    {EM_AARCH64, {{"aarch64_32"}, {"aarch64", "aarch64_be"}}},
    {EM_ARM, {{"arm", "armeb"}}},
    {EM_RISCV, {{"riscv32"}, {"riscv64"}}},
    {EM_PPC, {{"ppcle", "ppc"}}},
    {EM_PPC64, {{NULL}, {"ppc64le", "ppc64"}}},
    {EM_S390, {{NULL, "s390"}, {NULL, "s390x"}}},
    {EM_MIPS, {{"mipsel", "mips"}, {"mips64el", "mips64"}}},
    {EM_SPARCV9, {{NULL}, {NULL, "sparc64"}}},
    {MACHINE_LOONGARCH, {{"loongarch32"}, {"loongarch64"}}},
};

static void name_architecture(const struct elf_file *file, char ret[ARCH_MAX_SIZE])
{
    snprintf(ret, ARCH_MAX_SIZE, "machine-%u", file->header.e_machine);
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        const char *name = known[i].names[file->address_size == 8][file->big_endian];
        if (known[i].machine == file->header.e_machine && name)
            snprintf(ret, ARCH_MAX_SIZE, "%s", name);
    }
}

bool elf_architecture_named(const char *arch, struct elf_header *ret)
{
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        for (unsigned form = 0; form < 4; form++) {
            const char *name = known[i].names[form / 2][form % 2];
            if (name && !strcmp(name, arch)) {
                *ret = (struct elf_header){ELFCLASS32 + form / 2, ELFDATA2LSB + form % 2,
                                           .machine = known[i].machine};
                return true;
            }
        }
    }
    return false;
}

bool elf_id_is_hashed(const struct elf_file *file, const struct build_record *identity)
{
    return !identity->go_id.size && !elf_gnu_build_id(file).size;
}

bool elf_identify(const struct elf_file *file, struct build_record *ret, struct error *error)
{
    name_architecture(file, ret->arch);
    build_id_set(&ret->go_id, elf_go_build_id(file));
    ret->go_id.size = build_id_unpadded_size(&ret->go_id);
    if (!build_id_is_go(&ret->go_id))
        ret->go_id.size = 0;

    struct bytes gnu = elf_gnu_build_id(file);
    if (gnu.size > BUILD_ID_MAX_SIZE)
        return fail(error, FAULT_CORRUPT, "its build id has %zu bytes, above the limit of %d",
                    gnu.size, BUILD_ID_MAX_SIZE);
    if (gnu.size)
        build_id_set(&ret->id, gnu);
    else if (ret->go_id.size)
        build_id_from_go(&ret->go_id, &ret->id);
    else if (elf_is_debug_only(file))
        return hash_debug_file(file, &ret->id, error);
    else if (!hash_loaded_bytes(file, &ret->id))
        return fail_nomem(error);
    return true;
}
