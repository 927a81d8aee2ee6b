/* A module is taken for a build only on evidence, which is tried in this order. */
#include "tools/builds/choose.h"

#include <stdio.h>

#include "ext/query/addresses.h"
#include "ingest/elf/identity.h"
#include "ingest/elf/open.h"
#include "ingest/kernel/running.h"
#include "ingest/kernel/store.h"
#include "schema/base/words.h"
#include "tools/builds/candidates.h"
#include "tools/builds/clock.h"
#include "tools/builds/file_match.h"
#include "tools/builds/ids.h"
#include "tools/builds/notes.h"
#include "tools/builds/rivals.h"
#include "tools/builds/supply.h"

struct choosing {
    struct finder *finder;
    const struct module_clues *clues;
    struct build_choice *choice;
};

/* The module is this build, whether or not that can be had. */
static bool take(const struct choosing *work, const struct build_id *id, enum evidence evidence,
                 struct error *error)
{
    struct build_id stored;
    if (!supply_build(work->finder, work->clues, id, &stored, error))
        return false;
    *work->choice = (struct build_choice){stored.size ? stored : *id, evidence, stored.size};
    return true;
}

static bool ends_with_components(const char *path, const char *end)
{
    size_t size = strlen(path), end_size = strlen(end);
    return size >= end_size && !strcmp(path + size - end_size, end) &&
           (size == end_size || (end[0] != '/' && path[size - end_size - 1] == '/'));
}

static bool is_named(const struct module_clues *clues, const char *name)
{
    struct bytes path = bytes_of_string(clues->path);
    return ends_with_components(clues->path, name) || text_is(module_file_name(path), name) ||
           bytes_equal(path, module_file_name(bytes_of_string(name))) ||
           (clues->kind == MODULE_KERNEL && !strcmp(name, KERNEL_NAME));
}

/* The whole path comes first, and then the longest name. */
static struct named_module *find_named(struct finder *finder, const struct module_clues *clues)
{
    struct named_module *best = NULL;
    for (size_t i = 0; i < finder->named.count; i++) {
        struct named_module *named = &finder->named.items[i];
        if (!is_named(clues, named->path))
            continue;
        if (!best || !strcmp(named->path, clues->path) ||
            (strcmp(best->path, clues->path) != 0 && strlen(named->path) >= strlen(best->path)))
            best = named;
    }
    return best;
}

static void check_named(struct finder *finder, const struct module_clues *clues,
                        const struct build_id *id)
{
    struct named_module *named = find_named(finder, clues);
    char hex[BUILD_ID_HEX_SIZE];
    if (named && !named->is_used && !build_id_matches(id, &named->id))
        finder_warn(finder, "--module is not applied to %s: its id is %s", clues->path,
                    build_id_format(id, hex));
    if (named)
        named->is_used = true;
}

static bool is_vdso(const struct module_clues *clues)
{
    return !strcmp(clues->path, VDSO_NAME);
}

/* The id of the kernel that a vDSO or module belongs to; empty if nothing shows it. */
static bool find_kernel(const struct choosing *work, struct build_id *ret, struct error *error)
{
    const struct recorder *recorder = work->clues->recorder;
    ret->size = 0;
    if (!recorder)
        return true;
    struct module_clues kernel = {MODULE_KERNEL, KERNEL_NAME, .recorder = recorder};
    const struct named_module *named = find_named(work->finder, &kernel);
    char note[NOTE_SIZE];
    if (recorder->kernel.size || named) {
        *ret = recorder->kernel.size ? recorder->kernel : named->id;
        return true;
    }
    return !note_of_mapping(&kernel, note) || note_find(work->finder, note, ret, error);
}

/* A module that came from a copy of kallsyms has an id of our making, which no recording has. */
static bool by_kernel(const struct choosing *work, struct error *error)
{
    const struct module_clues *clues = work->clues;
    if (clues->kind != MODULE_OF_KERNEL && !is_vdso(clues))
        return true;
    struct build_id kernel, part;
    if (!find_kernel(work, &kernel, error))
        return false;
    if (!kernel.size)
        return true;
    char note[NOTE_SIZE];
    note_of_kernel_part(&kernel, clues->path, note);
    if (!note_find(work->finder, note, &part, error))
        return false;
    if (!part.size || (work->choice->id.size && !is_kernel_part_id(&part)))
        return true;
    return take(work, &part, EVIDENCE_FILE, error);
}

static bool by_id(const struct choosing *work, bool is_of_log, struct error *error)
{
    if (!take(work, &work->clues->id, EVIDENCE_ID, error))
        return false;
    struct build_id whole = {0};
    if (!work->choice->is_stored && !id_restore(work->finder, work->clues, &whole, error))
        return false;
    if (whole.size && !take(work, &whole, EVIDENCE_ID, error))
        return false;
    /* A log may hold many runs, and only some with ids. */
    if (!is_of_log)
        check_named(work->finder, work->clues, &work->choice->id);
    return work->choice->is_stored || by_kernel(work, error);
}

static bool by_note(const struct choosing *work, struct error *error)
{
    char note[NOTE_SIZE];
    struct build_id noted;
    if (!note_of_mapping(work->clues, note))
        return true;
    if (!note_find(work->finder, note, &noted, error))
        return false;
    return !noted.size || take(work, &noted, EVIDENCE_FILE, error);
}

/* The archive may hold another program, or an earlier edit of this one, under the file's id. */
static bool take_archived_file(const struct choosing *work, const char *location,
                               struct error *error)
{
    struct elf_file *file = NULL;
    struct build_record record = {0};
    struct error no_evidence;
    bool is_same = true, ok = true;
    if (elf_file_open(location, &file, &no_evidence) && elf_identify(file, &record, &no_evidence))
        ok = file_is_stored_program(work->finder->handle->engine, file, &is_same, error);
    elf_file_close(file);
    if (ok && !is_same)
        finder_warn(
            work->finder,
            "the archive has other code, names or lines under the id of %s; ingest it again",
            work->clues->path);
    if (!ok || !is_same || !record.id.size)
        return ok;
    return take(work, &record.id, EVIDENCE_FILE, error);
}

static bool take_file(const struct choosing *work, const char *location, struct error *error)
{
    if (!finder_searches(work->finder))
        return take_archived_file(work, location, error);
    struct identified_file file;
    if (!identify_file(location, &file))
        return true;
    if (file.has_own_id)
        return take(work, &file.record.id, EVIDENCE_FILE, error);
    struct build_id id;
    /* Other files have the same hash and other lines, so it must be this one. */
    if (!supply_file(work->finder, location, recorded_path(work->clues), &id, error))
        return false;
    if (id.size)
        *work->choice = (struct build_choice){id, EVIDENCE_FILE, true};
    return true;
}

static bool by_mapped_file(const struct choosing *work, struct error *error)
{
    struct machine *machine = &work->finder->machine;
    strings ways = {0};
    bool ok = machine_ways_to(work->clues, &ways) || fail_nomem(error);
    for (size_t i = 0; ok && i < ways.count && !work->choice->evidence; i++) {
        if (!machine_is_mapped_file(machine, work->clues, ways.items[i]))
            continue;
        ok = take_file(work, ways.items[i], error);
        /* It may have been written again while it was read. */
        if (!machine_is_mapped_file(machine, work->clues, ways.items[i]))
            *work->choice = (struct build_choice){0};
    }
    strings_clear(&ways);
    return ok;
}

static bool by_loaded_module(const struct choosing *work, struct error *error)
{
    struct finder *finder = work->finder;
    struct module_clues clues = *work->clues;
    clues.id.size = 0;
    const struct kernel_part *part = machine_kernel_part(&finder->machine, &clues);
    if (!part)
        return true;
    struct build_id id;
    running_module_id(part->name, &id);
    if (!id.size && finder_searches(finder) &&
        !supply_kernel_part(finder, &finder->machine.symbols, part,
                            machine_kernel_id(&finder->machine), &id, &id, error))
        return false;
    return !id.size || take(work, &id, EVIDENCE_FILE, error);
}

static bool by_this_machine(const struct choosing *work, struct error *error)
{
    const struct module_clues *clues = work->clues;
    struct machine *machine = &work->finder->machine;
    if (clues->kind == MODULE_OF_KERNEL)
        return by_loaded_module(work, error);
    if (clues->kind == MODULE_FILE && !is_vdso(clues))
        return by_mapped_file(work, error);
    if (!machine_runs_kernel_of(machine, clues->recorder))
        return true;
    struct build_id id = *machine_kernel_id(machine);
    if (is_vdso(clues))
        running_vdso_id(&id);
    return !id.size || take(work, &id, EVIDENCE_FILE, error);
}

/* A 64-bit kernel also runs the programs of its 32-bit forebear. Other names are not compared. */
static bool is_of_other_machine(const char *recorded, const char *arch)
{
    static const char *const families[] = {" x86_64 x32 i386 i486 i586 i686 ",
                                           " aarch64 aarch64_be aarch64_32 arm64 arm armeb armv7l ",
                                           " riscv64 riscv32 ",
                                           " ppc64le ppc64 ppc ppcle ",
                                           " s390x s390 ",
                                           " loongarch64 loongarch32 "};
    char words[2][MACHINE_TEXT_SIZE + 2];
    snprintf(words[0], sizeof(words[0]), " %s ", recorded);
    snprintf(words[1], sizeof(words[1]), " %s ", arch);
    for (size_t i = 0; i < COUNT_OF(families); i++)
        if (strstr(families[i], words[0]))
            return *arch && strcmp(arch, "unknown") != 0 && !strstr(families[i], words[1]);
    return false;
}

static bool is_contradicted(const struct choosing *work, const struct candidate *candidate,
                            bool *ret, struct error *error)
{
    const struct module_clues *clues = work->clues;
    const struct file_mapping *range = &clues->range;
    *ret = clues->recorder && is_of_other_machine(clues->recorder->arch, candidate->arch);
    if (*ret || clues->kind != MODULE_FILE || range->end <= range->start)
        return true;
    struct build_key key = build_key_of(&candidate->id);
    struct mapped_address found;
    if (!address_from_mapping(work->finder->handle->engine, &key, range, range->offset, &found,
                              error))
        return false;
    *ret = found.is_contradicted;
    return true;
}

/* The candidates that something speaks for. */
struct standing {
    const struct candidate *leader;
    uint64_t answer;
    bool is_tied;
};

static void add_agreeing(struct standing *standing, const struct candidate *candidate,
                         uint64_t answer)
{
    if (!standing->leader)
        *standing = (struct standing){candidate, answer, false};
    else if (!answer || answer != standing->answer)
        standing->is_tied = true;
}

static void add_trusted(struct standing *standing, const struct candidate *candidate)
{
    if (!standing->leader || candidate->fit > standing->leader->fit)
        *standing = (struct standing){candidate, 0, false};
    else if (candidate->fit == standing->leader->fit)
        standing->is_tied = true;
}

static bool was_built_later(const struct candidate *candidate, const struct frame_judge *judge)
{
    return judge->written && candidate->written > judge->written &&
           candidate->date >= judge->written / SECOND;
}

static bool weigh_rival(const struct choosing *work, const candidate_list *candidates,
                        const struct frame_judge *judge, struct standing *agreeing,
                        struct error *error)
{
    struct build_id rival;
    if (!rival_find(work->finder, work->clues, candidates, judge->written, &rival, error))
        return false;
    enum verdict verdict = VERDICT_SILENT;
    uint64_t answer = 0;
    if (rival.size &&
        !judge->judge(judge->context, work->finder->rivals, &rival, true, &verdict, &answer, error))
        return false;
    if (verdict == VERDICT_AGREES)
        add_agreeing(agreeing, agreeing->leader, answer);
    return true;
}

static bool weigh(const struct choosing *work, const candidate_list *candidates,
                  const struct frame_judge *judge, struct error *error)
{
    bool needs_path = work->clues->kind == MODULE_FILE && !(judge && judge->is_of_log);
    struct standing agreeing = {0}, trusted = {0};
    for (size_t i = 0; i < candidates->count; i++) {
        const struct candidate *candidate = &candidates->items[i];
        enum verdict verdict = VERDICT_SILENT;
        uint64_t answer = 0;
        bool is_out;
        if (!is_contradicted(work, candidate, &is_out, error))
            return false;
        if (!is_out && judge && candidate->is_stored &&
            !judge->judge(judge->context, work->finder, &candidate->id, candidate->fit >= FITS_PATH,
                          &verdict, &answer, error))
            return false;
        if (is_out || verdict == VERDICT_DISAGREES)
            continue;
        if (verdict == VERDICT_AGREES && !was_built_later(candidate, judge))
            add_agreeing(&agreeing, candidate, answer);
        if (!needs_path || candidate->fit >= FITS_PATH)
            add_trusted(&trusted, candidate);
    }
    if (agreeing.leader && !weigh_rival(work, candidates, judge, &agreeing, error))
        return false;
    if (agreeing.leader && !agreeing.is_tied)
        return take(work, &agreeing.leader->id, EVIDENCE_FRAMES, error);
    if (work->finder->trusts_paths && trusted.leader && !trusted.is_tied)
        return take(work, &trusted.leader->id, EVIDENCE_PATH, error);
    return true;
}

static bool by_candidates(const struct choosing *work, const struct frame_judge *judge,
                          struct error *error)
{
    if (!judge && !work->finder->trusts_paths)
        return true;
    int64_t stores_until = INT64_MAX;
    if (!work->finder->trusts_paths)
        stores_until = judge->has_names ? judge->written ?: INT64_MAX : 0;
    candidate_list candidates = {0};
    bool ok = candidates_find(work->finder, work->clues, stores_until, &candidates, error) &&
              weigh(work, &candidates, judge, error);
    free(candidates.items);
    return ok;
}

/* An archive that is being filled for this recording keeps the user's word too. */
static bool keep_evidence(const struct choosing *work, struct error *error)
{
    const struct module_clues *clues = work->clues;
    const struct build_choice *choice = work->choice;
    if (!choice->is_stored || (choice->evidence != EVIDENCE_FILE && !work->finder->target))
        return true;
    char note[NOTE_SIZE];
    if (note_of_mapping(clues, note) && !note_add(work->finder, note, &choice->id, error))
        return false;
    if (!is_vdso(clues) || choice->evidence != EVIDENCE_FILE || !clues->recorder->kernel.size)
        return true;
    note_of_kernel_part(&clues->recorder->kernel, VDSO_NAME, note);
    return note_add(work->finder, note, &choice->id, error);
}

static bool by_option(const struct choosing *work, struct error *error)
{
    struct named_module *named = find_named(work->finder, work->clues);
    if (!named)
        return true;
    named->is_used = true;
    return take(work, &named->id, EVIDENCE_OPTION, error);
}

bool finder_choose(struct finder *finder, const struct module_clues *clues,
                   const struct frame_judge *judge, struct build_choice *ret, struct error *error)
{
    struct choosing work = {finder, clues, ret};
    *ret = (struct build_choice){0};
    bool is_refuted = false;
    if (clues->id.size && !id_is_refuted(finder, clues, &is_refuted, error))
        return false;
    if (clues->id.size && !is_refuted)
        return by_id(&work, judge && judge->is_of_log, error);
    if (!by_option(&work, error))
        return false;
    if (!ret->evidence) {
        if (!by_note(&work, error))
            return false;
        if (ret->evidence)
            return true;
    }
    if (!ret->evidence && !by_this_machine(&work, error))
        return false;
    if (!ret->evidence && !by_kernel(&work, error))
        return false;
    if (!ret->evidence && !by_candidates(&work, judge, error))
        return false;
    return keep_evidence(&work, error);
}

bool finder_choose_idle(struct finder *finder, const struct module_clues *clues,
                        struct build_choice *ret, struct error *error)
{
    struct named_module *named = find_named(finder, clues);
    *ret = (struct build_choice){0};
    if (!clues->id.size && !named)
        return true;
    if (named)
        named->is_used = true;
    const struct build_id *id = clues->id.size ? &clues->id : &named->id;
    struct build_id stored;
    if (!stored_id_find(finder->handle->engine, id, &stored, error))
        return false;
    *ret = (struct build_choice){stored.size ? stored : *id,
                                 clues->id.size ? EVIDENCE_ID : EVIDENCE_OPTION, stored.size};
    return true;
}
