#include "tools/cli/named_builds.h"

#include "ingest/inputs/gather.h"
#include "ingest/kernel/running.h"
#include "ingest/traces/stream.h"
#include "schema/traces/trace_tables.h"
#include "tools/builds/notes.h"
#include "tools/builds/supply.h"
#include "tools/cli/outputs.h"
#include "tools/cli/processes.h"
#include "tools/import/trace_builds.h"
#include "tools/report/profile_load.h"

static bool is_kallsyms(const char *path)
{
    enum { HEAD_SIZE = 1024 };
    struct stream *stream = NULL;
    struct bytes head;
    struct error is_not;
    bool is_one = stream_open(path, &stream, &is_not) &&
                  stream_peek(stream, HEAD_SIZE, &head, &is_not) && kallsyms_detect(head);
    stream_close(stream);
    return is_one;
}

enum operand_kind operand_kind_of(const char *path)
{
    struct stat status;
    if (!strcmp(path, "-"))
        return OPERAND_RECORDING;
    if (stat(path, &status) || is_named_like_package(path))
        return OPERAND_FILES;
    if (S_ISDIR(status.st_mode))
        return is_recording(path) ? OPERAND_RECORDING : OPERAND_FILES;
    if (!S_ISREG(status.st_mode))
        return OPERAND_FILES;
    if (is_core_dump(path))
        return OPERAND_CORE;
    struct error for_ingest_to_tell;
    bool is_elf = false;
    if (!starts_like_elf(path, &is_elf, &for_ingest_to_tell) || is_elf)
        return OPERAND_FILES;
    if (is_kallsyms(path))
        return OPERAND_KALLSYMS;
    return is_recording(path) ? OPERAND_RECORDING : OPERAND_FILES;
}

/* Reading it as report does finds just the builds that report needs, those of unwound callers too.
 */
static bool ingest_recording(struct recordings *recordings, const char *path, struct error *error)
{
    sqlite3 *db = NULL;
    struct engine *engine;
    struct import_result result;
    struct profile profile = {0};
    recordings->options.is_temporary = recordings->options.totals_only = true;
    bool ok = trace_db_open(NULL, true, &db, error) &&
              trace_import(db, path, &recordings->options, &result, error) &&
              attach_builds(db, &recordings->finder_flags.finder, &engine, error) &&
              profile_load((struct trace_source){db, engine},
                           (struct profile_filter){.for_summary = true}, &profile, error);
    if (ok)
        say_summary(recordings, strcmp(path, "-") ? path : "standard input", &profile, 0, false);
    profile_clear(&profile);
    sqlite3_close(db);
    return ok;
}

static bool ingest_core(struct finder *finder, const char *path, struct error *error)
{
    struct symlite_process *process;
    if (!process_open_with(finder, path, 0, SYMLITE_ARCHIVES_ONLY, true, &process, error))
        return false;
    const struct symlite_module *module;
    bool ok = true;
    for (size_t i = 0; ok && (module = symlite_map_module(symlite_process_map(process), i)); i++) {
        struct module_clues clues = {.path = module->path};
        struct build_id stored;
        char hex[BUILD_ID_HEX_SIZE];
        build_id_set(&clues.id, (struct bytes){module->build_id, module->build_id_size});
        ok = stored_id_find(finder->handle->engine, &clues.id, &stored, error);
        if (!clues.id.size)
            say_unproven(finder, &clues, "", "give");
        else if (ok && !stored.size)
            say("missing build %s %s", build_id_format(&clues.id, hex), module->path);
    }
    symlite_process_close(process);
    return ok;
}

/* perf keeps its copy as .../ID/kallsyms. */
static void id_of_directory(const char *path, struct build_id *ret)
{
    enum { ID_DIGITS = 40 };
    char *real = realpath(path, NULL);
    char *slash = real ? strrchr(real, '/') : NULL;
    ret->size = 0;
    if (slash && slash - real > ID_DIGITS && slash[-ID_DIGITS - 1] == '/' &&
        strstr(real, "/" KERNEL_NAME "/") &&
        !build_id_parse((struct bytes){(const uint8_t *)slash - ID_DIGITS, ID_DIGITS}, ret))
        ret->size = 0;
    free(real);
}

static bool is_running_part(struct machine *machine, const struct kernel_part *part)
{
    const struct kallsyms *running = machine_kallsyms(machine);
    const struct kernel_part *own = NULL;
    if (running)
        own = part->name ? kallsyms_module(running, part->name) : running->parts.items;
    return own && kernel_part_hash(own) == kernel_part_hash(part);
}

static bool identify_kernel(struct machine *machine, const char *path, const struct kallsyms *list,
                            struct build_id *id, struct error *error)
{
    const struct build_id *running = machine_kernel_id(machine);
    bool is_running = is_running_part(machine, list->parts.items);
    if (id->size && build_id_matches(id, running) && machine_kallsyms(machine) && !is_running)
        return fail(error, FAULT_INVALID,
                    "--kernel-id is that of the running kernel, which has other symbols");
    if (!id->size)
        id_of_directory(path, id);
    if (!id->size && is_running)
        *id = *running;
    return id->size ||
           fail(error, FAULT_INVALID,
                "it does not say which kernel it is of, and is not of the running one; give "
                "--kernel-id ID, which 'perf buildid-list -k' prints on its machine");
}

static bool ingest_parts(struct finder *finder, const struct kallsyms *list,
                         const struct build_id *kernel, struct error *error)
{
    struct build_id stored;
    if (!supply_kernel_part(finder, list, list->parts.items, kernel, kernel, &stored, error))
        return false;
    bool is_running = build_id_matches(kernel, machine_kernel_id(&finder->machine));
    for (size_t i = 1; i < list->parts.count; i++) {
        const struct kernel_part *module = &list->parts.items[i];
        if (!module->symbols.count)
            continue;
        struct build_id id = {0};
        if (is_running && is_running_part(&finder->machine, module))
            running_module_id(module->name, &id);
        char note[NOTE_SIZE];
        note_of_kernel_part(kernel, module->name, note);
        if (!supply_kernel_part(finder, list, module, kernel, &id, &stored, error) ||
            !note_add(finder, note, &stored, error))
            return false;
    }
    return true;
}

static bool ingest_kallsyms(struct finder *finder, const char *path, struct build_id id,
                            struct error *error)
{
    struct kallsyms list;
    bool ok = kallsyms_read(path, &list, error) &&
              identify_kernel(&finder->machine, path, &list, &id, error) &&
              ingest_parts(finder, &list, &id, error);
    kallsyms_clear(&list);
    if (!ok)
        error_prefix(error, "%s", path);
    return ok;
}

bool ingest_named_builds(struct recordings *recordings, const char *path, enum operand_kind kind,
                         const struct build_id *kernel_id, struct error *error)
{
    struct finder *finder = &recordings->finder_flags.finder;
    note_input_path(path);
    if (kind == OPERAND_KALLSYMS)
        return ingest_kallsyms(finder, path, *kernel_id, error);
    if (kind == OPERAND_CORE)
        return ingest_core(finder, path, error);
    return ingest_recording(recordings, path, error);
}
