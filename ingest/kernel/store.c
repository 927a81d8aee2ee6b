#include "ingest/kernel/store.h"

#include <elf.h>
#include <stdio.h>
#include <time.h>

#include "ingest/binary.h"
#include "schema/archive/store.h"
#include "schema/base/hash.h"

void kernel_part_id(const struct kernel_part *module, const struct build_id *kernel,
                    struct build_id *ret)
{
    char hex[BUILD_ID_HEX_SIZE], text[BUILD_ID_HEX_SIZE + MODULE_NAME_SIZE + 32];
    snprintf(text, sizeof(text), "%s %.*s %016llx", build_id_format(kernel, hex), MODULE_NAME_SIZE,
             module->name, (unsigned long long)kernel_part_hash(module));
    hash128(bytes_of_string(text), ret->data);
    ret->size = HASH128_SIZE;
}

/* The kernel's own build gives its modules ids of 20 bytes. */
bool is_kernel_part_id(const struct build_id *id)
{
    return id->size == HASH128_SIZE;
}

/* All the code is one .text, which is what a recording's addresses in a module count from. */
static bool encode(struct model *model, const struct kernel_part *part, struct encoded_layer *ret,
                   struct error *error)
{
    if (!kernel_part_table(part, &model->symbols))
        return fail_nomem(error);
    const spans *map = &model->symbols.map;
    if (!map->count)
        return fail(error, FAULT_CORRUPT, "it lists no code");
    struct span code = {part->stored, map->items[map->count - 1].end, 0};
    if (!vec_push(&model->code, code))
        return fail_nomem(error);
    struct section text = {code.start, code.end - code.start, SHF_ALLOC | SHF_EXECINSTR,
                           .name = ".text"};
    struct directory layout = {.sections = &text, .section_count = 1};
    return model_encode(model, &layout, ret, error);
}

struct storing {
    struct archive *archive;
    struct build_record identity;
    struct layer_record layer;
    struct encoded_layer encoded;
    const strings *paths;
    const struct ingest_options *options;
};

static bool write_part(struct storing *work, struct ingest_result *ret, struct error *error)
{
    const struct build_id *id = &work->identity.id;
    struct build_record *record = &ret->record;
    /* A binary that is there already knows the architecture better. */
    if (catalog_read(work->archive, id, record, error) && record->layer_count)
        memcpy(work->identity.arch, record->arch, sizeof(record->arch));
    bool was_there, force = work->options->force;
    if (!store_open_build(work->archive, &work->identity, force, record, &was_there, error))
        return false;
    ret->outcome = INGEST_KNOWN;
    bool has_better = record_total(record).contents & CONTENTS_SYMTAB;
    if (!has_better && record_wants(record, &work->layer, force)) {
        if (!store_layer(work->archive, record, &work->layer, work->encoded.blocks, error))
            return false;
        ret->outcome = was_there ? INGEST_IMPROVED : INGEST_ADDED;
        ret->functions = work->encoded.function_count;
        ret->bytes = (size_t)record->written;
    }
    return store_time(work->archive, id, work->identity.added, error) &&
           store_paths(work->archive, &work->identity, work->paths, PATH_DEBUG_FILE, error) &&
           store_labels(work->archive, id, &work->options->labels, error);
}

static bool commit(struct ingest_target *target, struct storing *work, struct ingest_result *ret,
                   struct error *error)
{
    if (!target->archive && !archive_open(target->path, ARCHIVE_CREATE, &target->archive, error))
        return false;
    work->archive = target->archive;
    if (!archive_begin_write(work->archive, error))
        return false;
    return archive_end_write(work->archive, write_part(work, ret, error), error);
}

bool ingest_kernel_part(struct ingest_target *target, const struct kallsyms *list,
                        const struct kernel_part *part, const struct build_id *id,
                        const strings *paths, const struct ingest_options *options,
                        struct ingest_result *ret, struct error *error)
{
    *ret = (struct ingest_result){0};
    struct storing work = {.identity = {.id = *id, .added = time(NULL)},
                           .layer = {CONTENTS_KALLSYMS, .ingester = INGESTER_VERSION},
                           .paths = paths,
                           .options = options};
    snprintf(work.identity.arch, ARCH_MAX_SIZE, "%s", list->is_x86_64 ? "x86_64" : "unknown");
    if (part->name)
        work.layer.contents |= CONTENTS_RELOCATABLE;
    struct job job = {options, "kallsyms", .threads = 1};
    struct model *model = model_create(&job);
    if (!model)
        return fail_nomem(error);
    model->functions.text_limit = model->files.text_limit = UINT32_MAX;
    bool ok = encode(model, part, &work.encoded, error);
    model_destroy(model);
    work.layer.blocks = (int64_t)work.encoded.block_count;
    if (ok) {
        pthread_mutex_lock(&target->lock);
        ok = commit(target, &work, ret, error);
        pthread_mutex_unlock(&target->lock);
    }
    encoded_layer_clear(&work.encoded);
    return ok;
}
