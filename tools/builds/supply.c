#include "tools/builds/supply.h"

#include <stdio.h>
#include <unistd.h>

#include "ingest/elf/identity.h"
#include "ingest/elf/open.h"
#include "ingest/inputs/gather.h"
#include "ingest/inputs/run.h"
#include "ingest/kernel/running.h"
#include "ingest/kernel/store.h"
#include "schema/base/path.h"
#include "tools/builds/build_paths.h"
#include "tools/builds/notes.h"
#include "tools/cache/file_build.h"

/* Files on their way into an archive. */
struct delivery {
    struct finder *finder;
    struct input_set set;
    struct ingest_options options;
    struct build_id stored;
};

static void tell_stored(const struct finder *finder, const char *name,
                        const struct ingest_result *result, const struct error *failure)
{
    if (finder->events.stored)
        finder->events.stored(finder->events.context, name, result, failure);
    else if (failure)
        finder_warn(finder, "%s", failure->message);
}

static void tell_opened(const struct finder *finder, const char *path)
{
    struct stat status;
    if (finder->events.opened && !stat(path, &status))
        finder->events.opened(&status);
}

/* A build that no server has is named in the closing summary. */
static void on_gather_failure(void *context, const char *name, const struct error *error)
{
    const struct delivery *delivery = context;
    if (error->fault != FAULT_NOT_FOUND)
        tell_stored(delivery->finder, name, NULL, error);
}

/* Only who asked for an ingest wants to hear of each missing debug file. */
static void on_warning(void *context, const char *message)
{
    const struct delivery *delivery = context;
    if (delivery->finder->target)
        finder_warn(delivery->finder, "%s", message);
}

static void on_progress(void *context, const char *name, const char *stage, uint64_t done,
                        uint64_t total)
{
    const struct finder_events *events = &((struct delivery *)context)->finder->events;
    if (events->progress)
        events->progress(events->context, name, stage, done, total);
}

static void on_done(void *context, const struct input *input, const struct ingest_result *result,
                    const struct error *failure)
{
    struct delivery *delivery = context;
    if (!failure && result->outcome != INGEST_COMPANION)
        delivery->stored = result->record.id;
    if (failure || !input->taken)
        tell_stored(delivery->finder, input->name, result, failure);
}

static void delivery_start(struct delivery *delivery, struct finder *finder)
{
    *delivery = (struct delivery){finder, .options = finder->ingest};
    delivery->set.events = (struct gather_events){on_gather_failure, on_warning, on_progress,
                                                  delivery, finder->events.opened};
}

static bool delivery_add(struct delivery *delivery, const char *location, const char *path)
{
    struct stat status;
    if (stat(location, &status))
        return true;
    struct input *input = input_add_file(&delivery->set, path, location, &status);
    char *absolute = path[0] == '[' ? strdup(path) : path_absolute(path);
    bool ok = input && absolute && input_add_path(input, absolute);
    free(absolute);
    return ok;
}

static bool write_delivery(void *context, struct ingest_target *target, struct build_id *ret,
                           struct error *error)
{
    struct delivery *delivery = context;
    if (!input_set_ingest(&delivery->set, target, &delivery->options, on_done))
        return fail_nomem(error);
    *ret = delivery->stored;
    return ret->size || fail(error, FAULT_NOT_FOUND, "nothing was stored");
}

/* *ret is left as it is if nothing could be stored. */
static bool delivery_finish(struct delivery *delivery, bool ok, struct build_id *ret,
                            struct error *error)
{
    struct build_id stored;
    if (ok && delivery->set.inputs.count) {
        if (finder_store(delivery->finder, write_delivery, delivery, &stored, error))
            *ret = stored;
        else
            ok = error->fault == FAULT_NOT_FOUND;
    }
    input_set_clear(&delivery->set);
    return ok;
}

struct cached_file {
    const struct finder *finder;
    const char *path;
};

static void show_progress(void *context, const char *stage, uint64_t done, uint64_t total)
{
    const struct cached_file *file = context;
    const struct finder_events *events = &file->finder->events;
    if (events->progress)
        events->progress(events->context, file->path, stage, done, total);
}

/* The cache may hold another program under the same id, which no archive of a user's does. */
static bool cache_file(struct finder *finder, const char *location, const char *path,
                       struct build_id *ret, struct error *error)
{
    struct ingest_options options = finder->ingest;
    options.progress = show_progress;
    options.context = &(struct cached_file){finder, path};
    struct elf_file *file = NULL;
    bool ok = elf_file_open(location, &file, error);
    if (ok)
        ok = file_build_find(&finder->cache, finder->handle->engine, file, path, &options, ret,
                             error);
    else
        error_prefix(error, "%s", location);
    elf_file_close(file);
    tell_opened(finder, location);
    finder_note_stored(finder, ok ? ret : NULL);
    if (ok || error->fault == FAULT_NOMEM)
        return ok;
    tell_stored(finder, path, NULL, error);
    ret->size = 0;
    return true;
}

bool supply_file(struct finder *finder, const char *location, const char *path,
                 struct build_id *ret, struct error *error)
{
    ret->size = 0;
    if (!finder->target)
        return cache_file(finder, location, path, ret, error);
    struct delivery delivery;
    delivery_start(&delivery, finder);
    bool ok = delivery_add(&delivery, location, path) || fail_nomem(error);
    return delivery_finish(&delivery, ok, ret, error);
}

bool supply_image(struct finder *finder, struct bytes image, const char *path, struct build_id *ret,
                  struct error *error)
{
    struct delivery delivery;
    delivery_start(&delivery, finder);
    struct input *input;
    ret->size = 0;
    if (!input_add_scratch(&delivery.set, path, &input, error) ||
        !(input_add_path(input, path) || fail_nomem(error)) ||
        !input_append(&delivery.set, image, error)) {
        tell_stored(finder, path, NULL, error);
        input_set_clear(&delivery.set);
        return error->fault != FAULT_NOMEM;
    }
    return delivery_finish(&delivery, true, ret, error);
}

struct part_delivery {
    struct finder *finder;
    const struct kallsyms *list;
    const struct kernel_part *part;
    struct build_id id;
};

static bool write_kernel_part(void *context, struct ingest_target *target, struct build_id *ret,
                              struct error *error)
{
    const struct part_delivery *work = context;
    char path[MODULE_NAME_SIZE + 2] = KERNEL_NAME;
    if (work->part->name)
        snprintf(path, sizeof(path), "[%s]", work->part->name);
    strings paths = {(char *[]){path}, 1, 1};
    struct ingest_result result;
    if (!ingest_kernel_part(target, work->list, work->part, &work->id, &paths,
                            &work->finder->ingest, &result, error))
        return false;
    tell_stored(work->finder, path, &result, NULL);
    *ret = work->id;
    return true;
}

bool supply_kernel_part(struct finder *finder, const struct kallsyms *list,
                        const struct kernel_part *part, const struct build_id *kernel,
                        const struct build_id *id, struct build_id *ret, struct error *error)
{
    struct part_delivery work = {finder, list, part, *id};
    if (!id->size)
        kernel_part_id(part, kernel, &work.id);
    return finder_store(finder, write_kernel_part, &work, ret, error);
}

/* A build that is being looked for. */
struct search {
    struct finder *finder;
    const struct module_clues *clues;
    const struct build_id *id;
    struct build_id found;
    int64_t contents;     /* of what the archives now have */
    strings binary_paths; /* where its binary may be */
    const char *binary;   /* the one of those where it is, or NULL */
};

static bool review(struct search *search, struct error *error)
{
    struct build_record record;
    const struct build_id *id = search->found.size ? &search->found : search->id;
    if (!richest_record(search->finder->handle->engine, id, &record, error))
        return false;
    search->contents = record_total(&record).contents;
    if (record.layer_count)
        search->found = record.id;
    return true;
}

bool identify_file(const char *path, struct identified_file *ret)
{
    struct elf_file *file = NULL;
    struct error not_a_build;
    *ret = (struct identified_file){0};
    bool ok =
        elf_file_open(path, &file, &not_a_build) && elf_identify(file, &ret->record, &not_a_build);
    ret->has_own_id = ok && (elf_gnu_build_id(file).size || ret->record.go_id.size);
    elf_file_close(file);
    return ok;
}

bool file_has_id(const char *path, const struct build_id *id)
{
    struct identified_file file;
    return identify_file(path, &file) &&
           (build_id_matches(id, &file.record.id) || build_id_matches(id, &file.record.go_id));
}

/* The first of the paths whose file has the id, or NULL. */
static const char *first_with_id(const strings *paths, const struct build_id *id)
{
    for (size_t i = 0; i < paths->count; i++)
        if (file_has_id(paths->items[i], id))
            return paths->items[i];
    return NULL;
}

static const char *name_for(const struct search *search, const char *location)
{
    const char *path = recorded_path(search->clues);
    return search->clues->kind == MODULE_FILE && strchr(path, '/') ? path : location;
}

/* Two programs can share an id, so the file that was mapped comes first. */
static const char *best_with_id(const struct search *search, const strings *paths)
{
    for (size_t i = 0; search->clues->inode && i < paths->count; i++)
        if (machine_may_be_mapped_file(&search->finder->machine, search->clues, paths->items[i]) &&
            file_has_id(paths->items[i], search->id))
            return paths->items[i];
    return first_with_id(paths, search->id);
}

static bool seek_binary(struct search *search, struct error *error)
{
    struct finder *finder = search->finder;
    struct build_id vdso;
    if (running_vdso_id(&vdso) && build_id_matches(search->id, &vdso))
        return supply_image(finder, running_vdso(), VDSO_NAME, &search->found, error);
    if (!paths_by_name(finder, search->clues, &search->binary_paths) ||
        !binaries_by_id(finder, search->id, &search->binary_paths))
        return fail_nomem(error);
    search->binary = best_with_id(search, &search->binary_paths);
    if (!search->binary)
        return true;
    if (!supply_file(finder, search->binary, name_for(search, search->binary), &search->found,
                     error))
        return false;
    /* What is stored under the id may be another program, which is why it was refused. */
    return search->found.size || fail(error, FAULT_NOT_FOUND, "it was not stored");
}

/* Those that ingest has not found beside the binary. */
static bool seek_debug_files(struct search *search, struct error *error)
{
    struct finder *finder = search->finder;
    struct delivery delivery;
    delivery_start(&delivery, finder);
    strings paths = {0};
    bool ok = !finder_searches(finder) || debug_files_by_id(finder, search->id, &paths);
    const char *location = ok ? first_with_id(&paths, search->id) : NULL;
    if (location)
        ok = delivery_add(&delivery, location, location);
    strings_clear(&paths);
    bool lacks_binary = !(search->contents & CONTENTS_IMAGE);
    if (finder->uses_debuginfod && !build_id_is_go(search->id) && (!location || lacks_binary))
        gather_debuginfod(&delivery.set, search->id);
    if (ok && delivery.set.inputs.count && search->binary)
        ok = delivery_add(&delivery, search->binary, name_for(search, search->binary));
    if (search->found.size)
        delivery.options.id = &search->found;
    return delivery_finish(&delivery, ok || fail_nomem(error), &search->found, error);
}

static bool seek_saved_kallsyms(struct search *search, struct error *error)
{
    strings paths = {0};
    struct kallsyms list = {0};
    struct error unusable;
    bool ok = kallsyms_by_id(search->id, &paths) || fail_nomem(error);
    struct stat status;
    if (ok && paths.count && !stat(paths.items[0], &status) && S_ISREG(status.st_mode) &&
        kallsyms_read(paths.items[0], &list, &unusable))
        ok = supply_kernel_part(search->finder, &list, list.parts.items, search->id, search->id,
                                &search->found, error);
    kallsyms_clear(&list);
    strings_clear(&paths);
    return ok;
}

static bool seek_kallsyms(struct search *search, struct error *error)
{
    struct machine *machine = &search->finder->machine;
    struct module_clues clues = *search->clues;
    clues.id = *search->id;
    const struct kernel_part *part = machine_kernel_part(machine, &clues);
    if (part)
        return supply_kernel_part(search->finder, &machine->symbols, part,
                                  machine_kernel_id(machine), search->id, &search->found, error);
    return clues.kind != MODULE_KERNEL || seek_saved_kallsyms(search, error);
}

static bool seek(struct search *search, struct error *error)
{
    struct finder *finder = search->finder;
    struct build_record cached;
    if (!finder->target && !user_cache_find(&finder->cache, search->id, &cached, error))
        return false;
    archives_changed(finder->handle->engine);
    if (finder_searches(finder) && !seek_binary(search, error))
        return false;
    if (!review(search, error))
        return false;
    bool is_whole = search->contents & CONTENTS_LINES && search->contents & CONTENTS_IMAGE;
    if (!is_whole && !(seek_debug_files(search, error) && review(search, error)))
        return false;
    bool has_names = search->contents & (CONTENTS_SYMTAB | CONTENTS_KALLSYMS);
    if (search->clues->kind == MODULE_FILE || has_names || !finder_searches(finder))
        return true;
    return seek_kallsyms(search, error);
}

/* What was found is kept for each id and path. It is the id itself if nothing was, since that may
 * yet be ingested, and empty if the id stands for another program. */
static bool seek_once(struct finder *finder, const struct module_clues *clues,
                      const struct build_id *id, struct build_id *ret, struct error *error)
{
    struct buffer key = {0};
    put_bytes(&key, clues->path, strlen(clues->path) + 1);
    put_bytes(&key, id->data, id->size);
    struct build_id *known;
    bool is_new;
    bool ok = key.failed ? fail_nomem(error)
                         : finder_remember(finder, buffer_bytes(&key), &known, &is_new, error);
    free(key.data);
    if (!ok)
        return false;
    if (is_new) {
        *known = *id;
        struct search search = {finder, clues, .id = id};
        ok = seek(&search, error);
        strings_clear(&search.binary_paths);
        if (!ok && error->fault != FAULT_NOT_FOUND)
            return false;
        if (!ok || search.found.size)
            *known = search.found;
    }
    *ret = *known;
    return true;
}

bool supply_build(struct finder *finder, const struct module_clues *clues,
                  const struct build_id *id, struct build_id *ret, struct error *error)
{
    struct build_id wanted = *id;
    if ((finder_searches(finder) || finder->uses_debuginfod) &&
        !seek_once(finder, clues, id, &wanted, error))
        return false;
    return stored_id_find(finder->handle->engine, &wanted, ret, error);
}
