#include "ext/query/outline.h"

#include "ext/query/build_names.h"
#include "ext/query/layouts.h"
#include "schema/base/hash.h"

struct reading {
    const struct build_id *id;
    struct build_outline *outline;
};

/* The binary's own section headers are best. */
static const struct directory *best_described(const struct build *build)
{
    for (size_t i = 0; i < build->layer_count; i++)
        if (build->layers[i]->record.contents & CONTENTS_SECTIONS)
            return build->layers[i]->directory;
    return build->layers[0]->directory;
}

static bool copy_directories(const struct build *build, struct build_outline *ret)
{
    bool ok = true;
    const struct directory *described = best_described(build),
                           *loaded = build_layout(build, &ret->has_true_offsets);
    const struct directory *richest = build->layers[0]->directory;
    for (size_t i = 0; ok && i < described->section_count; i++) {
        struct section section = described->sections[i];
        ok = (section.name = arena_copy(&ret->texts, bytes_of_string(section.name))) &&
             vec_push(&ret->sections, section);
    }
    for (size_t i = 0; ok && loaded && i < loaded->segment_count; i++)
        ok = vec_push(&ret->segments, loaded->segments[i]);
    for (uint32_t i = 0; ok && i < directory_count(richest, BLOCK_CODE); i++)
        ok = vec_push(&ret->block_starts, richest->blocks[i].key);
    for (size_t i = build->layer_count; i--;) {
        const struct directory *directory = build->layers[i]->directory;
        if (directory->fingerprint.elf_type)
            ret->fingerprint = directory->fingerprint;
        if (directory->header.elf_class)
            ret->header = directory->header;
        if (ok && directory->soname)
            ok = (ret->soname = arena_copy(&ret->texts, bytes_of_string(directory->soname)));
    }
    return ok;
}

static bool read_outline(struct engine *engine, struct build *build, void *context,
                         struct error *error)
{
    const struct reading *reading = context;
    struct build_outline *ret = reading->outline;
    outline_clear(ret);
    if (!build->layer_count)
        return fail_unknown_build(reading->id, error);
    struct archive *archive = engine_archive(engine, build, error);
    size_t padding;
    if (!archive || !catalog_find(archive, reading->id, &ret->record, &padding, error))
        return false;
    if (!ret->record.layer_count)
        return fail_unknown_build(reading->id, error);
    ret->signature = build->signature;
    strings notes = {0};
    bool ok = catalog_paths(archive, &ret->record.id, &notes, error);
    if (ok &&
        !((ret->archive = arena_copy(&ret->texts, bytes_of_string(archive_name(archive)))) &&
          copy_directories(build, ret) &&
          (!notes.count || (ret->path = arena_copy(&ret->texts, bytes_of_string(notes.items[0]))))))
        ok = fail_nomem(error);
    ok = ok && catalog_labels(archive, &ret->record.id, &notes, error);
    for (size_t i = 0; i < notes.count; i++)
        ret->notes = hash64(notes.items[i], strlen(notes.items[i]), ret->notes);
    strings_clear(&notes);
    return ok;
}

bool outline_read(struct engine *engine, const struct build_id *id, struct build_outline *ret,
                  struct error *error)
{
    struct build_key key = build_key_of(id);
    *ret = (struct build_outline){0};
    engine_begin(engine);
    return engine_read(engine, &key, read_outline, &(struct reading){id, ret}, error);
}

bool outline_has_gnu_id(const struct build_outline *outline)
{
    struct build_id from_go = {0};
    if (outline->record.go_id.size)
        build_id_from_go(&outline->record.go_id, &from_go);
    return !outline->fingerprint.id_is_hashed &&
           !bytes_equal(build_id_bytes(&from_go), build_id_bytes(&outline->record.id));
}

void outline_clear(struct build_outline *outline)
{
    free(outline->sections.items);
    free(outline->segments.items);
    free(outline->block_starts.items);
    arena_clear(&outline->texts);
    *outline = (struct build_outline){0};
}
