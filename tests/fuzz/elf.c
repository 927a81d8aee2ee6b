/* A whole ELF file, and after NEXT_FILE its companion. */
#include "ingest/elf/identity.h"
#include "ingest/elf/open.h"
#include "tests/fuzz/ingestion.h"

static struct elf_file *adopt(struct bytes bytes)
{
    struct elf_file *file = NULL;
    struct error error;
    elf_file_adopt(INPUT_PATH, exact_copy(bytes), bytes.size, &file, &error);
    return file;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes rest = {data, size};
    struct elf_file *file = adopt(cut_at(&rest, NEXT_FILE)), *companion = adopt(rest);
    struct build_record identity = {0};
    struct error error;
    if (file && (elf_identify(file, &identity, &error) || error.fault == FAULT_NOT_FOUND))
        ingest_in_memory(file, companion);
    elf_file_close(file);
    elf_file_close(companion);
    return 0;
}
