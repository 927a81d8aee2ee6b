#include "ingest/dwarf/split.h"

#include <limits.h>

#include "ingest/dwarf/package.h"
#include "ingest/elf/companions.h"
#include "ingest/elf/identity.h"
#include "ingest/elf/open.h"

/* The unit's handle has its bytes. */
static bool open_first_die(struct split_unit *unit, struct error *error)
{
    struct attributes attributes;
    if (handle_find_die(&unit->handle, unit->header.first_die, &unit->die) &&
        attributes_read(unit->die, &attributes))
        return true;
    bool out_of_memory = unit->handle.out_of_memory;
    split_unit_close(unit);
    return out_of_memory ? fail_nomem(error) : fail(error, FAULT_NOT_FOUND, "its unit is damaged");
}

/* `share` is what a package has under the id. */
static bool open_share(struct split_unit *unit, const struct debug_bytes *share, uint64_t id,
                       struct error *error)
{
    unit->handle = (struct handle){.bytes = *share};
    struct unit_header *header = &unit->header;
    uint64_t found;
    for (header->end = 0;
         unit_header_read(share->of[DEBUG_INFO], header->end, share->big_endian, header);)
        if (split_unit_id(&unit->handle, header, &found) && found == id)
            return open_first_die(unit, error);
    bool out_of_memory = unit->handle.out_of_memory;
    split_unit_close(unit);
    if (out_of_memory)
        return fail_nomem(error);
    return fail(error, FAULT_NOT_FOUND, "its unit id does not match");
}

static bool open_loan(struct split_unit *unit, struct error *error)
{
    unit->handle = (struct handle){.bytes = *unit->loan.bytes, .listed = unit->loan.units};
    unit->header = *unit->loan.header;
    return open_first_die(unit, error);
}

struct package_search {
    struct split_context *context;
    const struct skeleton *needed; /* NULL if any package will do */
};

/* A package has no id of its own. Its units have, so one of another build gives nothing. */
static bool accept_package(void *context, const struct elf_file *file, bool found_by_id,
                           struct error *cause)
{
    (void)found_by_id;
    const struct package_search *search = context;
    struct debug_sections *sections = &search->context->package;
    struct debug_bytes share;
    *sections = (struct debug_sections){file, .split = true};
    if (debug_sections_load(sections, cause) &&
        (sections->bytes.of[DEBUG_CU_INDEX].size ||
         fail(cause, FAULT_FORMAT, "it has no index of units")) &&
        (!search->needed || package_find(&sections->bytes, search->needed->id, &share) ||
         fail(cause, FAULT_NOT_FOUND, "it lacks a unit")))
        return true;
    debug_sections_clear(sections);
    return false;
}

/* NAME.dwp, beside a file called NAME and then `suffix`. False when memory runs out. */
static bool try_package(struct package_search *search, const char *path, const char *suffix,
                        struct error *error)
{
    struct split_context *context = search->context;
    const char *name = basename(path);
    size_t size = strlen(name) - MIN(strlen(name), strlen(suffix));
    if (context->package_file || strcmp(name + size, suffix) != 0)
        return true;
    strings names = {0};
    if (!strings_add(&names, "%.*s.dwp", (int)size, name))
        return fail_nomem(error);
    struct companion wanted = {path,   names.items[0], NULL,  elf_gnu_build_id(context->debug),
                               ".dwp", accept_package, search};
    bool found = companion_find(context->job, &wanted, &context->package_file, error);
    strings_clear(&names);
    if (!found && error->fault == FAULT_NOMEM)
        return false;
    if (!found && !search->needed && strcmp(error->message, "not found") != 0)
        job_warn(context->job, "its .dwp file is left out: %s", error->message);
    return true;
}

/* prog.dwp, beside prog, the file that it links to, or prog.debug; or prog.debug.dwp. */
static bool find_package(struct split_context *context, const struct skeleton *needed,
                         struct error *error)
{
    struct package_search search = {context, needed};
    const char *path = (context->image ?: context->debug)->path, *debug = context->debug->path;
    char buffer[PATH_MAX], *real = realpath(path, buffer);
    return try_package(&search, path, "", error) &&
           (!real || !strcmp(basename(real), basename(path)) ||
            try_package(&search, real, "", error)) &&
           (debug == path || try_package(&search, debug, "", error)) &&
           try_package(&search, debug, ".debug", error);
}

struct unit_search {
    struct split_files *files;
    uint64_t id;
    struct split_loan *loan;
};

static bool accept_unit(void *context, const struct elf_file *file, bool found_by_id,
                        struct error *cause)
{
    (void)found_by_id;
    const struct unit_search *search = context;
    return split_files_borrow(search->files, file, search->id, search->loan, cause);
}

bool split_unit_open(struct split_context *context, const struct skeleton *skeleton,
                     struct split_unit *ret, struct error *error)
{
    pthread_mutex_lock(&context->lock);
    /* Several releases may each have a package of this name. One with this unit comes first. */
    bool ok = context->searched ||
              (find_package(context, skeleton, error) && find_package(context, NULL, error));
    context->searched = true;
    pthread_mutex_unlock(&context->lock);
    if (!ok)
        return false;

    struct debug_bytes share;
    if (context->package_file && package_find(&context->package.bytes, skeleton->id, &share)) {
        if (open_share(ret, &share, skeleton->id, error))
            return true;
        if (error->fault == FAULT_NOMEM)
            return false;
    }
    struct unit_search search = {&context->files, skeleton->id, &ret->loan};
    /* `ld -r` joins the split units of several objects, but breaks their offsets. */
    if (context->has_one_unit && elf_section_named(context->debug, ".debug_info.dwo") &&
        (accept_unit(&search, context->debug, false, error) || error->fault == FAULT_NOMEM))
        return ret->loan.file && open_loan(ret, error);
    struct companion wanted = {(context->image ?: context->debug)->path, skeleton->name,
                               skeleton->directory, .accept = accept_unit, .context = &search};
    struct elf_file *file;
    if (companion_find(context->job, &wanted, &file, error)) {
        split_loan_adopt(&ret->loan, file);
        if (open_loan(ret, error))
            return true;
    }
    if (context->package_file)
        error_prefix(error, "%s lacks a unit, and its split DWARF file %s is missing",
                     context->package_file->path, skeleton->name);
    else
        error_prefix(error, "there is no %s.dwp, and its split DWARF file %s is missing",
                     basename(wanted.near), skeleton->name);
    return false;
}

void split_unit_close(struct split_unit *unit)
{
    handle_close(&unit->handle);
    split_loan_return(&unit->loan);
    unit->die = (struct die){0};
}

void split_context_clear(struct split_context *context)
{
    split_files_clear(&context->files);
    debug_sections_clear(&context->package);
    elf_file_close(context->package_file);
}
