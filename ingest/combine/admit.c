#include "ingest/combine/admit.h"

#include "ingest/combine/best_layers.h"
#include "ingest/combine/kinship.h"
#include "schema/archive/layout_set.h"
#include "schema/archive/store.h"

struct entry {
    struct archive *archive;
    const struct arrival *arrivals;
    size_t count;
    bool force;
    struct judgement judgement; /* the gravest of any layer */
    struct admission *admission;
};

static bool judge(struct entry *entry, const struct build_record *stored, struct error *error)
{
    for (size_t i = 0; i < entry->count && entry->judgement.kinship == KIN_SAME; i++)
        if (!kinship_judge(entry->archive, stored, &entry->arrivals[i], &entry->judgement, error))
            return false;
    return true;
}

static bool must_be_read(const struct entry *entry, const struct build_record *stored)
{
    if (entry->arrivals->blocks)
        return false;
    return entry->judgement.kinship != KIN_SAME || entry->judgement.wants_dwarf ||
           record_wants(stored, entry->arrivals->layer, entry->force);
}

/* Say what the archive has instead, in the notice. */
static bool describe_stored(const struct entry *entry, struct error *error)
{
    const struct build_id *id = &entry->arrivals->identity->id;
    strings paths = {0};
    bool ok = catalog_paths(entry->archive, id, &paths, error);
    char hex[BUILD_ID_HEX_SIZE];
    error_set(&entry->admission->notice, FAULT_NONE, "%s%s%s with the same %s %s (%s)",
              entry->judgement.kinship == KIN_EDITED ? "another edit" : "a different program",
              paths.count ? ", " : "", paths.count ? paths.items[0] : "",
              entry->judgement.kinship == KIN_EDITED ? "loaded bytes, and so the id" : "build id",
              build_id_format(id, hex), entry->judgement.difference);
    strings_clear(&paths);
    return ok;
}

static bool refuse(const struct entry *entry, struct error *error)
{
    return fail(error, FAULT_AMBIGUOUS,
                "not stored: %s has %s; to replace that one, give --force, or 'remove' it first",
                archive_name(entry->archive), entry->admission->notice.message);
}

/* An edit keeps the paths and labels of the build, and another program does not. */
static bool make_way(const struct entry *entry, const struct build_record *stored,
                     struct error *error)
{
    struct error *notice = &entry->admission->notice;
    struct error described = *notice;
    error_set(notice, FAULT_NONE, "it replaces %s", described.message);
    if (entry->judgement.kinship == KIN_DIFFERENT)
        return store_remove(entry->archive, &stored->id, stored, error);
    return store_drop_layers(entry->archive, &entry->admission->record, error);
}

static void keep_later_edit(const struct entry *entry)
{
    struct error *notice = &entry->admission->notice;
    struct error described = *notice;
    error_set(notice, FAULT_NONE, "left out: %s has %s, which came in later; --force replaces it",
              archive_name(entry->archive), described.message);
    entry->admission->outcome = ADMIT_KNOWN;
}

static bool add_layers(const struct entry *entry, layout_set *layouts, bool *ret_improved,
                       struct error *error)
{
    struct build_record *record = &entry->admission->record;
    if (!layout_set_gather(layouts, entry->archive, record, NULL, error))
        return false;
    size_t known_layouts = layouts->count;
    for (size_t i = 0; i < entry->count; i++) {
        const struct arrival *arrival = &entry->arrivals[i];
        if (!layout_set_add(layouts, arrival->layer->contents, arrival->outline))
            return fail_nomem(error);
        /* Layouts are joined as a set, unless there are none to join them with. */
        bool is_joined = arrival->layer->contents == CONTENTS_LAYOUTS && known_layouts;
        if (!arrival->blocks || is_joined)
            continue;
        bool improved;
        if (!store_best(entry->archive, record, arrival, entry->force, &improved, error))
            return false;
        *ret_improved |= improved;
    }
    *ret_improved |= layouts->count > known_layouts;
    return layout_set_store(layouts, entry->archive, record, error);
}

static bool write_layers(const struct entry *entry, const struct build_record *stored,
                         struct error *error)
{
    struct admission *admission = entry->admission;
    enum kinship kinship = entry->judgement.kinship;
    if (kinship == KIN_DIFFERENT && !make_way(entry, stored, error))
        return false;
    bool was_there;
    if (!store_open_build(entry->archive, entry->arrivals->identity, entry->force,
                          &admission->record, &was_there, error))
        return false;
    if (kinship == KIN_EDITED && !make_way(entry, stored, error))
        return false;
    layout_set layouts = {0};
    bool improved = false;
    bool ok = add_layers(entry, &layouts, &improved, error);
    layout_set_clear(&layouts);
    admission->outcome = ADMIT_KNOWN;
    if (improved)
        admission->outcome = was_there ? ADMIT_IMPROVED : ADMIT_ADDED;
    return ok;
}

/* With `force`, a damaged record counts as none. */
static bool read_stored(const struct entry *entry, struct build_record *ret, struct error *error)
{
    if (catalog_read(entry->archive, &entry->arrivals->identity->id, ret, error))
        return true;
    ret->layer_count = 0;
    return entry->force && error->fault == FAULT_CORRUPT;
}

bool admit(struct archive *archive, const struct arrival *arrivals, size_t count, bool force,
           struct admission *ret, struct error *error)
{
    struct entry entry = {archive, arrivals, count, force, .admission = ret};
    ret->notice.message[0] = 0;
    struct build_record stored;
    if (!read_stored(&entry, &stored, error))
        return false;
    if (!judge(&entry, &stored, error))
        return false;
    enum kinship kinship = entry.judgement.kinship;
    if (kinship != KIN_SAME && !describe_stored(&entry, error))
        return false;
    if (kinship == KIN_DIFFERENT && !force)
        return refuse(&entry, error);
    if (must_be_read(&entry, &stored)) {
        ret->outcome = ADMIT_UNREAD;
        return true;
    }
    if (kinship == KIN_EDITED && arrival_is_earlier(arrivals, &stored) && !force) {
        keep_later_edit(&entry);
        ret->record = stored;
        return true;
    }
    return write_layers(&entry, &stored, error);
}

static bool admit_layers(struct archive *archive, const struct build_copy *build, bool force,
                         struct layer_reader *readers, struct admission *ret, struct error *error)
{
    const struct build_record *source = &build->record;
    struct arrival arrivals[BUILD_MAX_LAYERS] = {{.identity = source}};
    for (size_t i = 0; i < source->layer_count; i++) {
        arrivals[i] = (struct arrival){source, &source->layers[i], .blocks = build->blocks[i]};
        if (!arrival_open(archive, &arrivals[i], &readers[i], error))
            return false;
        arrivals[i].outline = readers[i].directory;
    }
    return admit(archive, arrivals, source->layer_count, force, ret, error);
}

bool admit_copy(struct archive *archive, const struct build_copy *build, bool force,
                struct admission *ret, struct error *error)
{
    struct layer_reader readers[BUILD_MAX_LAYERS] = {0};
    bool ok = admit_layers(archive, build, force, readers, ret, error);
    for (size_t i = 0; i < build->record.layer_count; i++)
        layer_reader_close(&readers[i]);
    return ok && copy_write_notes(archive, build, error);
}
