#include "ingest/combine/kinship.h"

#include <stdio.h>

#include "ingest/combine/directory_match.h"
#include "ingest/combine/paired_rows.h"
#include "ingest/combine/symbol_match.h"
#include "schema/base/hash.h"

struct hearing {
    struct archive *archive;
    const struct arrival *arrival;
    bool is_hashed;
    struct layer_reader stored[BUILD_MAX_LAYERS]; /* those that are sound, and of a file */
    bool addresses_differ[BUILD_MAX_LAYERS];
    size_t count;
    struct judgement *judgement;
};

bool id_is_hashed(const struct build_record *identity, const struct directory *directory)
{
    if (directory->fingerprint.elf_type)
        return directory->fingerprint.id_is_hashed;
    /* A layer without a fingerprint still shows that its file had no note to take an id from. */
    bool has_names = false;
    for (size_t i = 0; i < directory->section_count; i++) {
        const char *name = directory->sections[i].name;
        if (!strcmp(name, ".note.gnu.build-id") || !strcmp(name, ".notes") ||
            !strcmp(name, ".note"))
            return false;
        has_names |= *name != 0;
    }
    return has_names && identity->id.size == HASH128_SIZE && !identity->go_id.size;
}

bool are_of_same_files(const struct directory *a, const struct directory *b)
{
    return a->fingerprint.files && a->fingerprint.files == b->fingerprint.files;
}

/* Damage costs only the evidence that it hides. */
static bool pass_over_damage(const struct error *error)
{
    return error->fault == FAULT_CORRUPT || error->fault == FAULT_FORMAT;
}

static bool open_stored(struct hearing *hearing, const struct build_record *record,
                        struct error *error)
{
    for (size_t i = 0; i < record->layer_count; i++) {
        if (!layer_is_of_a_file(&record->layers[i]))
            continue;
        struct layer_reader *layer = &hearing->stored[hearing->count];
        if (layer_reader_open(hearing->archive, &record->id, &record->layers[i], NULL, layer,
                              error)) {
            hearing->count++;
            continue;
        }
        layer_reader_close(layer);
        if (!pass_over_damage(error))
            return false;
    }
    return true;
}

static void decide(const struct hearing *hearing, const char *difference)
{
    struct judgement *judgement = hearing->judgement;
    judgement->kinship = hearing->is_hashed ? KIN_EDITED : KIN_DIFFERENT;
    snprintf(judgement->difference, sizeof(judgement->difference), "%s", difference);
}

static bool judge_outlines(struct hearing *hearing, struct error *error)
{
    struct outline own = {hearing->arrival->layer->contents, hearing->arrival->outline};
    for (size_t i = 0; i < hearing->count; i++) {
        const struct layer_reader *layer = &hearing->stored[i];
        struct outline_verdict verdict;
        if (!outlines_compare(own, (struct outline){layer->record.contents, layer->directory},
                              &verdict))
            return fail_nomem(error);
        hearing->addresses_differ[i] = verdict.addresses_differ;
        if (*verdict.difference)
            decide(hearing, verdict.difference);
    }
    return true;
}

/* The stored layers were compared with each other as they came. */
static bool symbols_are_known(const struct hearing *hearing)
{
    const struct fingerprint *own = &hearing->arrival->outline->fingerprint;
    bool knows_symtab = !own->symtab, knows_dynsym = !own->dynsym;
    for (size_t i = 0; i < hearing->count; i++) {
        const struct fingerprint *stored = &hearing->stored[i].directory->fingerprint;
        knows_symtab |= stored->symtab == own->symtab;
        knows_dynsym |= stored->dynsym == own->dynsym;
    }
    return own->elf_type && knows_symtab && knows_dynsym;
}

/* Those of a stripped Go binary come from its own table, which spells them differently. */
static bool has_comparable_symbols(const struct layer_record *layer)
{
    return layer->contents & CONTENTS_SYMTAB || !(layer->contents & CONTENTS_GO_TABLE);
}

static bool keys_of_arrival(const struct hearing *hearing, symbol_keys *ret, struct error *error)
{
    if (!hearing->arrival->blocks)
        return symbol_keys_of_binary(hearing->arrival->binary, ret, error);
    struct layer_reader layer;
    bool ok = arrival_open(hearing->archive, hearing->arrival, &layer, error) &&
              symbol_keys_of_layer(&layer, ret, error);
    layer_reader_close(&layer);
    return ok;
}

static bool judge_symbols_of(const struct hearing *hearing, const symbol_keys *own,
                             struct layer_reader *layer, struct error *error)
{
    symbol_keys stored = {0};
    bool ok = symbol_keys_of_layer(layer, &stored, error);
    int64_t count = layer->record.symbols;
    struct symbol_rules rules = {!hearing->is_hashed,
                                 count && count == hearing->arrival->layer->symbols};
    uint64_t address;
    if (ok && symbol_keys_conflict(own, &stored, rules, &address)) {
        char difference[64];
        snprintf(difference, sizeof(difference), "their symbols at 0x%llx differ",
                 (unsigned long long)address);
        decide(hearing, difference);
    }
    free(stored.items);
    return ok || pass_over_damage(error);
}

static bool judge_symbols(struct hearing *hearing, struct error *error)
{
    if (symbols_are_known(hearing) || !has_comparable_symbols(hearing->arrival->layer))
        return true;
    symbol_keys own = {0};
    if (!keys_of_arrival(hearing, &own, error)) {
        free(own.items);
        return pass_over_damage(error);
    }
    bool ok = true;
    for (size_t i = 0; ok && own.count && i < hearing->count; i++)
        if (has_comparable_symbols(&hearing->stored[i].record) && !hearing->addresses_differ[i])
            ok = judge_symbols_of(hearing, &own, &hearing->stored[i], error);
    free(own.items);
    return ok;
}

static bool judge_lines_of(const struct hearing *hearing, struct layer_reader *stored,
                           struct error *error)
{
    struct layer_reader own;
    struct rows_verdict verdict = {0};
    bool ok = arrival_open(hearing->archive, hearing->arrival, &own, error) &&
              rows_compare(&own, stored, &verdict, error);
    layer_reader_close(&own);
    if (verdict.conflict)
        decide(hearing, "their source lines differ");
    return ok || pass_over_damage(error);
}

static bool judge_dwarf(struct hearing *hearing, struct error *error)
{
    const struct arrival *arrival = hearing->arrival;
    if (!(arrival->layer->contents & CONTENTS_DWARF))
        return true;
    bool any_may_have_less = false, any_has_as_much = false;
    for (size_t i = 0; i < hearing->count; i++) {
        struct layer_reader *layer = &hearing->stored[i];
        if (!(layer->record.contents & CONTENTS_DWARF))
            continue;
        uint64_t size = layer->directory->fingerprint.dwarf_size;
        bool may_be_edit =
            hearing->is_hashed && !are_of_same_files(arrival->outline, layer->directory);
        if (may_be_edit || (size && size < arrival->outline->fingerprint.dwarf_size))
            any_may_have_less = true;
        else
            any_has_as_much = true;
        if (may_be_edit && arrival->blocks && !judge_lines_of(hearing, layer, error))
            return false;
    }
    hearing->judgement->wants_dwarf = !arrival->blocks && any_may_have_less && !any_has_as_much;
    return true;
}

static bool is_stored_already(const struct hearing *hearing)
{
    const struct buffer *directory = hearing->arrival->blocks;
    if (!directory)
        return false;
    int64_t digest = (int64_t)hash64(directory->data, directory->size, 0);
    for (size_t i = 0; i < hearing->count; i++)
        if (hearing->stored[i].record.digest == digest)
            return true;
    return false;
}

static bool lies_askew(const struct section *listed, const struct directory *outline)
{
    bool overlaps = false;
    for (size_t i = 0; i < outline->section_count; i++) {
        const struct section *own = &outline->sections[i];
        if (own->address == listed->address)
            return false;
        overlaps |= own->address - listed->address < listed->size ||
                    listed->address - own->address < own->size;
    }
    return overlaps;
}

/* A list of kernel symbols is stored at the usual link address. A vmlinux that has other code there
 * would answer for the addresses that traces have from the list. */
static bool judge_kernel_addresses(struct hearing *hearing, const struct build_record *record,
                                   struct error *error)
{
    for (size_t i = 0; i < record->layer_count; i++) {
        if (record->layers[i].contents != CONTENTS_KALLSYMS)
            continue;
        struct layer_reader list;
        bool ok = layer_reader_open(hearing->archive, &record->id, &record->layers[i], NULL, &list,
                                    error);
        if (ok && list.directory->section_count &&
            lies_askew(list.directory->sections, hearing->arrival->outline))
            decide(hearing, "its kallsyms is stored for another link address");
        layer_reader_close(&list);
        if (!ok && !pass_over_damage(error))
            return false;
    }
    return true;
}

/* The cheapest evidence comes first. */
static bool hear(struct hearing *hearing, const struct build_record *stored, struct error *error)
{
    const struct judgement *judgement = hearing->judgement;
    if (!open_stored(hearing, stored, error) || !judge_kernel_addresses(hearing, stored, error))
        return false;
    if (!hearing->count || judgement->kinship != KIN_SAME)
        return true;
    if (strcmp(stored->arch, hearing->arrival->identity->arch) != 0) {
        decide(hearing, "their architectures differ");
        return true;
    }
    if (is_stored_already(hearing))
        return true;
    if (!judge_outlines(hearing, error))
        return false;
    if (judgement->kinship == KIN_SAME && !judge_symbols(hearing, error))
        return false;
    return judgement->kinship != KIN_SAME || judge_dwarf(hearing, error);
}

bool kinship_judge(struct archive *archive, const struct build_record *stored,
                   const struct arrival *arrival, struct judgement *ret, struct error *error)
{
    *ret = (struct judgement){.kinship = KIN_SAME};
    if (!stored->layer_count || !layer_is_of_a_file(arrival->layer))
        return true;
    struct hearing *hearing = calloc(1, sizeof(*hearing));
    if (!hearing)
        return fail_nomem(error);
    hearing->archive = archive;
    hearing->arrival = arrival;
    hearing->is_hashed = id_is_hashed(arrival->identity, arrival->outline);
    hearing->judgement = ret;
    bool ok = hear(hearing, stored, error);
    for (size_t i = 0; i < hearing->count; i++)
        layer_reader_close(&hearing->stored[i]);
    free(hearing);
    return ok;
}
