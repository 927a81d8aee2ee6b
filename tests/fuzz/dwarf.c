/* Bare debug sections. A file is a byte whose lowest bit means big-endian, and then for each
 * section NEXT_PART, its name, a NUL and its bytes. After NEXT_FILE comes a .dwo, .dwp or dwz file.
 *
 * Each section ends at a page that cannot be read. */
#include <sys/mman.h>

#include "tests/fuzz/ingestion.h"

enum { FIRST_GIVEN = 2, MAX_SECTIONS = 16, ROOM = 64 << 10, SLOT = 2 * ROOM, NAME_SIZE = 32 };

struct made_file {
    struct elf_file file;
    struct elf_section sections[MAX_SECTIONS];
    char names[MAX_SECTIONS][NAME_SIZE];
};

static void set_up(struct made_file *made)
{
    made->file = (struct elf_file){INPUT_PATH, .size = MAX_SECTIONS * SLOT, .address_size = 8,
                                   .header = {.e_type = ET_DYN, .e_machine = EM_X86_64},
                                   .sections.items = made->sections};
    made->file.memory = mmap(NULL, made->file.size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(made->file.memory != MAP_FAILED);
    for (size_t i = 0; i < MAX_SECTIONS; i++)
        require(!mprotect(made->file.memory + i * SLOT, ROOM, PROT_READ | PROT_WRITE));
    made->sections[0].name = "";
    made->sections[1] = (struct elf_section){
        ".text", {0, SHT_NOBITS, SHF_ALLOC | SHF_EXECINSTR, 0x1000, .sh_size = UINT64_C(1) << 40}};
}

static struct elf_file *fill(struct made_file *made, struct bytes rest)
{
    if (!made->file.memory)
        set_up(made);
    struct bytes flags = cut_at(&rest, NEXT_PART);
    made->file.big_endian = flags.size && flags.data[0] & 1;
    size_t count = FIRST_GIVEN;
    for (; rest.data && count < MAX_SECTIONS; count++) {
        struct reader part = reader_at(cut_at(&rest, NEXT_PART), 0, false);
        char *name = strncpy(made->names[count], read_string(&part), NAME_SIZE - 1);
        size_t size = MIN(reader_left(&part), ROOM), offset = count * SLOT + ROOM - size;
        memcpy(made->file.memory + offset, part.at, size);
        made->sections[count] =
            (struct elf_section){name,
                                 {0, strncmp(name, ".note", 5) ? SHT_PROGBITS : SHT_NOTE,
                                  .sh_offset = offset, .sh_size = size}};
    }
    made->file.sections.count = count;
    return &made->file;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct made_file input, companion;
    struct bytes rest = {data, size};
    struct elf_file *file = fill(&input, cut_at(&rest, NEXT_FILE));
    ingest_in_memory(file, rest.data ? fill(&companion, rest) : NULL);
    return 0;
}
