#include "tests/fuzz/ingestion.h"

#include "ingest/binary.h"
#include "ingest/elf/debug_paths.h"
#include "ingest/elf/open.h"
#include "schema/archive/layer_reader.h"

static struct elf_file *offered;

/* The linker's --wrap chooses these names. */
#define REAL(name) real_##name __asm__("__real_" #name)
#define WRAP(name) wrap_##name __asm__("__wrap_" #name)
__typeof__(debug_paths_list) REAL(debug_paths_list), WRAP(debug_paths_list);
__typeof__(elf_file_open) WRAP(elf_file_open);
__typeof__(elf_file_close) REAL(elf_file_close), WRAP(elf_file_close);

/* A path must be a regular file to be tried at all. */
bool wrap_debug_paths_list(const struct ingest_options *options, const struct companion *wanted,
                           struct debug_paths *ret)
{
    bool ok = real_debug_paths_list(options, wanted, ret), by_id = ret->by_id.count;
    strings_clear(&ret->by_id);
    strings_clear(&ret->by_name);
    return ok && (!offered || ((!by_id || strings_add(&ret->by_id, "/proc/self/exe")) &&
                               strings_add(&ret->by_name, "/proc/self/exe")));
}

bool wrap_elf_file_open(const char *path, struct elf_file **ret, struct error *error)
{
    (void)path, (void)error;
    *ret = offered;
    return true;
}

void wrap_elf_file_close(struct elf_file *file)
{
    if (file != offered)
        real_elf_file_close(file);
}

static void decode_all(const struct encoded_layer *encoded)
{
    static struct archive *archive;
    archive = archive ?: host_open();
    struct layer_record record = {.blocks = (int64_t)encoded->block_count};
    struct build_id id = {0};
    struct layer_reader layer;
    struct error error;
    require(layer_reader_open(archive, &id, &record, encoded->blocks, &layer, &error));
    require(layer.directory->first[BLOCK_KINDS] + 1 == encoded->block_count);
    for (enum block_kind kind = 0; kind < BLOCK_KINDS; kind++)
        for (uint32_t i = 0; i < directory_count(layer.directory, kind); i++)
            require(layer_reader_block(&layer, kind, i, &error));
    layer_reader_close(&layer);
}

void ingest_in_memory(const struct elf_file *file, struct elf_file *companion)
{
    static char *debug_dir = "/nonexistent/debug";
    struct ingest_options options = {.debug_dirs = {&debug_dir, 1, 1}};
    struct job job = {&options, "input", .threads = 1};

    struct binary binary = {0};
    struct encoded_layer encoded = {0};
    struct error error = {0};
    offered = companion;
    if (elf_has_layout(file) && binary_open(&job, file, &binary, &error)) {
        struct layer_record layer = binary_survey(&job, &binary);
        if (binary_describe(&binary, false, &error) &&
            binary_encode(&job, &binary, &layer, &encoded, &error))
            decode_all(&encoded);
        else /* a small input has no reason to use up memory */
            require(error.fault && error.fault != FAULT_NOMEM && error.message[0]);
    }
    encoded_layer_clear(&encoded);
    binary_close(&binary);
    offered = NULL;
}
