#include "tools/builds/ids.h"

#include "ingest/elf/open.h"
#include "ingest/traces/perf/files.h"
#include "tools/builds/build_paths.h"
#include "tools/builds/candidates.h"
#include "tools/builds/file_match.h"
#include "tools/builds/supply.h"

/* perf reads ids when it ends, from whatever is then at each path, and links that into its cache.
 */
static bool is_of_a_later_file(struct finder *finder, const struct module_clues *clues, bool *ret)
{
    struct machine *machine = &finder->machine;
    *ret = machine_saw_rewrite(machine, clues) && file_has_id(clues->path, &clues->id);
    strings links = {0};
    bool ok = cached_by_perf(&clues->id, &links);
    if (links.count && machine_cached_another_file(machine, clues, links.items[0]))
        *ret |= file_has_id(links.items[0], &clues->id);
    strings_clear(&links);
    return ok;
}

/* Ingest would have refused the file. Without an archive, the file itself answers. */
static bool is_of_two_programs(struct finder *finder, const struct module_clues *clues, bool *ret,
                               struct error *error)
{
    struct elf_file *file = NULL;
    struct error no_evidence;
    bool is_same = true, ok = true;
    if (!finder_searches(finder) &&
        machine_may_be_mapped_file(&finder->machine, clues, clues->path) &&
        file_has_id(clues->path, &clues->id) && elf_file_open(clues->path, &file, &no_evidence))
        ok = file_is_stored_program(finder->handle->engine, file, &is_same, error);
    elf_file_close(file);
    *ret = !is_same;
    return ok;
}

bool id_is_refuted(struct finder *finder, const struct module_clues *clues, bool *ret,
                   struct error *error)
{
    *ret = false;
    if (clues->kind != MODULE_FILE)
        return true;
    if (clues->id_is_by_path && !is_of_a_later_file(finder, clues, ret))
        return fail_nomem(error);
    if (*ret) {
        finder_warn(finder,
                    "%s was written again during the recording, and perf has the id of the new "
                    "file; record with --buildid-mmap",
                    clues->path);
        return true;
    }
    if (!is_of_two_programs(finder, clues, ret, error))
        return false;
    if (*ret)
        finder_warn(finder, "the archive has another program under the id of %s", clues->path);
    return true;
}

/* perf counts the padding of the id's note, which is what lies behind it. */
static bool is_listed_as(const struct build_id *own, const struct build_id *listed)
{
    size_t size = MIN((own->size + 3) & ~(size_t)3, PERF_ID_MAX_SIZE);
    return own->size != size && listed->size == size &&
           !memcmp(own->data, listed->data, MIN(own->size, size));
}

bool id_restore(struct finder *finder, const struct module_clues *clues, struct build_id *ret,
                struct error *error)
{
    ret->size = 0;
    if (!clues->id_is_by_path || clues->kind != MODULE_FILE)
        return true;
    candidate_list candidates = {0};
    struct error said_in_summary = {0};
    candidates_find(finder, clues, 0, &candidates, &said_in_summary);
    size_t count = 0;
    for (size_t i = 0; i < candidates.count; i++)
        if (is_listed_as(&candidates.items[i].id, &clues->id))
            *ret = count++ ? (struct build_id){0} : candidates.items[i].id;
    free(candidates.items);
    return said_in_summary.fault != FAULT_NOMEM || fail_nomem(error);
}
