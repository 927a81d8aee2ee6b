/* An .eh_frame, ingested and then followed. The first byte chooses the machine; after NEXT_PART
 * comes the stack. The file is one segment without section headers, with the rules at RULES. */
#include <elf.h>
#include <stdio.h>
#include <unistd.h>

#include "ext/include/symlite_unwind.h"
#include "ingest/ingest.h"
#include "tests/fuzz/harness.h"

enum { CODE = 0x1000, RULES = 0x2000, STACK = 0x100000, WALKS = 32, FRAMES = 64 };

static char directory[] = P_tmpdir "/symlite-fuzz-XXXXXX", binary[64], archive[64];

static void remove_directory(void)
{
    rmdir(directory);
}

static void write_binary(uint16_t machine, struct bytes rules)
{
    struct {
        Elf64_Ehdr header;
        Elf64_Phdr segments[2];
        uint8_t versions[4];
        uint32_t rules;
    } start = {{{0x7f, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                ET_DYN,
                machine,
                EV_CURRENT,
                .e_phoff = sizeof(Elf64_Ehdr),
                .e_ehsize = sizeof(Elf64_Ehdr),
                .e_phentsize = sizeof(Elf64_Phdr),
                .e_phnum = 2},
               .versions = {1, 3 /* udata4 */},
               .rules = RULES};
    uint64_t size = RULES + rules.size, at = offsetof(__typeof__(start), versions);
    start.segments[0] = (Elf64_Phdr){PT_LOAD, PF_R | PF_X, 0, 0, 0, size, size, 1};
    start.segments[1] = (Elf64_Phdr){PT_GNU_EH_FRAME, PF_R, at, at, at, 8, 8, 1};
    FILE *file = fopen(binary, "w");
    require(file && fwrite(&start, sizeof(start), 1, file) && !fseek(file, RULES, SEEK_SET));
    require(fwrite(rules.data, 1, rules.size, file) == rules.size && !fclose(file));
}

static int read_stack(void *context, uint64_t address, void *buffer, size_t size)
{
    const struct bytes *stack = context;
    if (size > stack->size || address - STACK > stack->size - size)
        return -1;
    memcpy(buffer, stack->data + (address - STACK), size);
    return 0;
}

static void walk(enum symlite_arch arch, const struct build_id *id, struct bytes stack)
{
    struct symlite_map *map;
    struct symlite_module module = {binary, 0, RULES, .build_id = id->data,
                                    .build_id_size = id->size};
    require(!symlite_map_create(archive, NULL, &map) && !symlite_map_set(map, &module, 1, NULL, 0));
    for (uint64_t i = 0; i < WALKS; i++) {
        struct symlite_registers registers = {arch, .pc = CODE + 12 * i, .known = UINT32_MAX};
        for (size_t k = 0; k < COUNT_OF(registers.values); k++)
            registers.values[k] = STACK + 8 * (k % 7);
        struct symlite_backtrace *backtrace;
        require(!symlite_unwind(map, &registers, read_stack, &stack, 0, FRAMES, &backtrace));
        require(backtrace->frame_count - 1 < FRAMES && *backtrace->end_message);
        require(backtrace->end != SYMLITE_END_FAILED);
        symlite_backtrace_free(backtrace);
    }
    symlite_map_destroy(map);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!*binary) {
        require(mkdtemp(directory) && !atexit(remove_directory));
        snprintf(binary, sizeof(binary), "%s/binary", directory);
        snprintf(archive, sizeof(archive), "%s/archive", directory);
    }
    if (size < 2)
        return 0;
    enum symlite_arch arch = *data & 1 ? SYMLITE_AARCH64 : SYMLITE_X86_64;
    struct bytes stack = {data + 1, size - 1};
    write_binary(arch, cut_at(&stack, NEXT_PART));
    struct ingest_target *target;
    struct ingest_result result;
    struct error error;
    require(ingest_target_open(archive, &target, &error));
    bool ok = ingest_file(target, binary, &(struct ingest_options){.threads = 1}, &result, &error);
    ingest_target_close(target);
    if (ok)
        walk(arch, &result.record.id, stack);
    unlink(archive);
    unlink(binary);
    return 0;
}
