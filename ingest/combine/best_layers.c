#include "ingest/combine/best_layers.h"

#include "ingest/combine/fuse.h"
#include "ingest/combine/kinship.h"
#include "ingest/combine/paired_rows.h"
#include "ingest/encode/recode.h"
#include "ingest/parallel.h"
#include "schema/archive/likeness.h"
#include "schema/archive/store.h"

struct contest {
    struct archive *archive;
    const struct build_record *record;
    struct arrival arrival; /* after a fusion, the layer below */
    struct layer_record fused_record;
    struct encoded_layer fused;
    bool may_be_edit; /* its id is hashed, and it came in no earlier than what is stored */
    bool is_wanted;   /* by the records alone */
    bool adds;        /* it tells something that the records do not show */
    bool renews;      /* it gives the same answers as a layer that has no fingerprint */
    bool is_outdone;  /* a stored layer tells all that it does */
};

static bool have_same_blocks(const struct directory *a, const struct directory *b)
{
    if (memcmp(a->first, b->first, sizeof(a->first)) != 0)
        return false;
    for (uint32_t i = 0; i < a->first[BLOCK_KINDS]; i++)
        if (a->blocks[i].key != b->blocks[i].key || a->blocks[i].checksum != b->blocks[i].checksum)
            return false;
    return true;
}

/* Whole readings of the same DWARF give the same answers. */
static bool may_tell_different_things(const struct layer_reader *own,
                                      const struct layer_reader *stored)
{
    uint64_t own_size = own->directory->fingerprint.dwarf_size;
    uint64_t stored_size = stored->directory->fingerprint.dwarf_size;
    return own->record.missing || stored->record.missing ||
           (own_size && stored_size && own_size != stored_size);
}

/* Whether ranking or replacing would hide what one of them tells. A layer with a later release's
 * additions cannot be made anew. */
static bool needs_fusing(const struct layer_record *own, const struct layer_record *stored,
                         struct rows_verdict verdict)
{
    if ((own->contents | stored->contents) & ~(int64_t)CONTENTS_RANKED)
        return false;
    bool answers_first = layer_covers(own, stored) || layer_compare(own, stored) > 0;
    return answers_first ? verdict.loses : verdict.gains;
}

static bool fuse_with(struct contest *contest, struct layer_reader *own,
                      struct layer_reader *stored, struct error *error)
{
    struct layer_record record;
    struct encoded_layer fused = {0};
    if (!layers_fuse(own, stored, &record, &fused, error)) {
        encoded_layer_clear(&fused);
        return false;
    }
    encoded_layer_clear(&contest->fused);
    contest->fused = fused;
    contest->fused_record = record;
    contest->arrival.layer = &contest->fused_record;
    contest->arrival.blocks = fused.blocks;
    contest->arrival.base = fused.base;
    return true;
}

/* Without fingerprints, only its time shows that a layer is the source of a converted one. */
static bool is_converted_copy(const struct contest *contest, const struct layer_reader *own,
                              const struct layer_reader *stored)
{
    return !contest->arrival.binary && contest->arrival.identity->added == contest->record->added &&
           !own->directory->fingerprint.files && !stored->directory->fingerprint.files;
}

static bool weigh(struct contest *contest, struct layer_reader *own, struct layer_reader *stored,
                  struct error *error)
{
    /* An edit may move only the declaration of a variable, which no row shows. */
    bool may_replace_edit = contest->may_be_edit && !is_converted_copy(contest, own, stored) &&
                            layer_covers(&own->record, &stored->record) &&
                            !are_of_same_files(own->directory, stored->directory);
    if (have_same_blocks(own->directory, stored->directory)) {
        contest->renews |= may_replace_edit && own->directory->fingerprint.files &&
                           !stored->directory->fingerprint.files;
        contest->is_outdone = !contest->is_wanted;
        return true;
    }
    if (!may_replace_edit && !may_tell_different_things(own, stored))
        return true;
    struct rows_verdict verdict;
    if (!rows_compare(own, stored, &verdict, error))
        return false;
    bool adds = verdict.gains || (may_replace_edit && !verdict.loses);
    contest->adds |= adds;
    contest->is_outdone = !adds && !contest->is_wanted;
    if (contest->is_outdone || !needs_fusing(&own->record, &stored->record, verdict))
        return true;
    return fuse_with(contest, own, stored, error);
}

/* A stored layer that is damaged is left to the records. */
static bool weigh_layer(struct contest *contest, const struct layer_record *layer,
                        struct error *error)
{
    struct layer_reader own, stored = {0};
    bool ok =
        arrival_open(contest->archive, &contest->arrival, &own, error) &&
        layer_reader_open(contest->archive, &contest->record->id, layer, NULL, &stored, error) &&
        weigh(contest, &own, &stored, error);
    layer_reader_close(&own);
    layer_reader_close(&stored);
    return ok || error->fault == FAULT_CORRUPT;
}

static bool weigh_layers(struct contest *contest, struct error *error)
{
    if (!(contest->arrival.layer->contents & CONTENTS_DWARF))
        return true;
    for (size_t i = 0; i < contest->record->layer_count && !contest->is_outdone; i++) {
        const struct layer_record *layer = &contest->record->layers[i];
        if (layer->contents & CONTENTS_DWARF && !weigh_layer(contest, layer, error))
            return false;
    }
    return true;
}

/* A layer of layouts has nothing to encode. */
static bool wants_recoding(const struct contest *contest, const struct directory *directory,
                           bool *ret, struct error *error)
{
    *ret = directory_total(directory) && !directory_is_packed(directory);
    if (!directory->has_likeness)
        return true;
    struct build_id id;
    struct layer_record base;
    if (!likeness_find(contest->archive, directory->likeness, &id, &base, error))
        return error->fault == FAULT_CORRUPT;
    *ret |= base.blocks && base.first_block != contest->arrival.base;
    return true;
}

static bool recode(const struct contest *contest, struct encoded_layer *ret, struct error *error)
{
    struct layer_reader layer;
    struct job job = {&(struct ingest_options){0}, archive_name(contest->archive), core_count(),
                      .archive = contest->archive};
    bool is_wanted = false;
    bool ok = arrival_open(contest->archive, &contest->arrival, &layer, error) &&
              wants_recoding(contest, layer.directory, &is_wanted, error);
    if (ok && is_wanted)
        ok = layer_recode(&job, &layer, ret, error);
    layer_reader_close(&layer);
    return ok;
}

/* A layer of an earlier format, or one whose best base has only now been met, is encoded again. */
static bool store_arrival(const struct contest *contest, struct build_record *record,
                          struct error *error)
{
    struct encoded_layer recoded = {0};
    struct layer_record layer = *contest->arrival.layer;
    bool ok = recode(contest, &recoded, error);
    if (recoded.blocks)
        layer.blocks = (int64_t)recoded.block_count;
    if (ok)
        ok = store_layer(contest->archive, record, &layer,
                         recoded.blocks ?: contest->arrival.blocks, error);
    encoded_layer_clear(&recoded);
    return ok;
}

bool store_best(struct archive *archive, struct build_record *record, const struct arrival *arrival,
                bool force, bool *ret_improved, struct error *error)
{
    struct contest contest = {archive, record, *arrival,
                              .may_be_edit = id_is_hashed(arrival->identity, arrival->outline) &&
                                             !arrival_is_earlier(arrival, record),
                              .is_wanted = record_wants(record, arrival->layer, force)};
    bool ok = weigh_layers(&contest, error);
    *ret_improved = contest.is_wanted || (contest.adds && !contest.is_outdone);
    if (ok && (*ret_improved || contest.renews))
        ok = store_arrival(&contest, record, error);
    encoded_layer_clear(&contest.fused);
    return ok;
}
