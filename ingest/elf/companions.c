#include "ingest/elf/companions.h"

#include <isa-l/crc.h>
#include <sys/stat.h>

#include "ingest/elf/identity.h"
#include "ingest/elf/inflate.h"
#include "ingest/elf/open.h"
#include "ingest/inputs/set.h"

/* Many builds may each have a file of one name. */
enum { MAX_NAMESAKES = 64 };

/* `file` is NULL if it could not be opened, and then `cause` is set. */
static bool consider(const struct companion *wanted, const char *name, struct elf_file *file,
                     bool by_id, struct error *cause, struct error *error)
{
    if (file && wanted->accept(wanted->context, file, by_id, cause))
        return true;
    elf_file_check(file, cause); /* that is the better reason */
    elf_file_close(file);
    if (cause->fault == FAULT_NOMEM)
        *error = *cause;
    else if (!error->message[0] && cause->message[0])
        error_set(error, FAULT_NOT_FOUND, "%s is not it: %s", name, cause->message);
    return false;
}

static bool try_paths(const struct companion *wanted, const strings *paths, bool by_id,
                      struct elf_file **ret, struct error *error)
{
    for (size_t i = 0; i < paths->count && error->fault != FAULT_NOMEM; i++) {
        struct stat status;
        if (stat(paths->items[i], &status) || !S_ISREG(status.st_mode))
            continue;
        struct elf_file *file = NULL;
        struct error cause;
        elf_file_open(paths->items[i], &file, &cause);
        if (consider(wanted, paths->items[i], file, by_id, &cause, error)) {
            *ret = file;
            return true;
        }
    }
    return false;
}

static int compare_nearness(const void *left, const void *right)
{
    return COMPARE(((const struct input_key *)right)->hash, ((const struct input_key *)left)->hash);
}

/* Those from the same package or directory as the referring file are tried first. */
static bool try_inputs(const struct input_set *set, const struct companion *wanted, bool by_id,
                       struct elf_file **ret, struct error *error)
{
    size_t count = 0;
    struct bytes key = by_id ? wanted->id : bytes_of_string(basename(wanted->name ?: ""));
    const struct input_key *keys =
        set ? inputs_with_key(by_id ? &set->by_id : &set->by_file_name, key, &count) : NULL;
    struct input_key *ranked = count ? calloc(count, sizeof(*ranked)) : NULL;
    if (!ranked)
        return count && fail_nomem(error);
    for (size_t i = 0; i < count; i++) {
        const char *name = (ranked[i].input = keys[i].input)->name;
        while (name[ranked[i].hash] && name[ranked[i].hash] == wanted->near[ranked[i].hash])
            ranked[i].hash++;
    }
    qsort(ranked, count, sizeof(*ranked), compare_nearness);
    bool found = false;
    for (size_t i = 0; !found && i < MIN(count, MAX_NAMESAKES) && error->fault != FAULT_NOMEM;
         i++) {
        struct elf_file *file = NULL;
        struct error cause;
        input_open(set, ranked[i].input, &file, &cause);
        if ((found = consider(wanted, ranked[i].input->name, file, by_id, &cause, error))) {
            ranked[i].input->taken = true;
            *ret = file;
        }
    }
    free(ranked);
    return found;
}

bool companion_find(const struct job *job, const struct companion *wanted, struct elf_file **ret,
                    struct error *error)
{
    const struct input_set *inputs = job->options->inputs;
    struct debug_paths paths = {0};
    error_set(error, FAULT_NOT_FOUND, "%s", "");
    /* A .dwp file may be named after the build's id, but does not carry it. */
    bool carries_id = wanted->suffix && !strcmp(wanted->suffix, ".debug");
    bool found = (carries_id && try_inputs(inputs, wanted, true, ret, error)) ||
                 ((debug_paths_list(job->options, wanted, &paths) || fail_nomem(error)) &&
                  (try_paths(wanted, &paths.by_id, true, ret, error) ||
                   try_paths(wanted, &paths.by_name, false, ret, error) ||
                   try_inputs(inputs, wanted, false, ret, error)));
    struct stat status;
    if (found && job->options->opened && !stat((*ret)->path, &status))
        job->options->opened(&status);
    if (found && inputs)
        input_set_mark_taken(inputs, (*ret)->path);
    strings_clear(&paths.by_id);
    strings_clear(&paths.by_name);
    return found || (!error->message[0] && fail(error, FAULT_NOT_FOUND, "not found"));
}

struct debug_link {
    const struct elf_file *binary;
    uint32_t crc;
};

static void add_to_crc(void *context, struct bytes piece)
{
    uint32_t *crc = context;
    *crc = crc32_gzip_refl(*crc, piece.data, piece.size);
}

static bool is_same_contents(const struct elf_file *a, const struct elf_file *b)
{
    uint32_t crcs[2] = {0};
    return a->size == b->size && elf_file_scan(a, add_to_crc, &crcs[0]) &&
           elf_file_scan(b, add_to_crc, &crcs[1]) && crcs[0] == crcs[1];
}

static bool accept_debug_file(void *context, const struct elf_file *file, bool found_by_id,
                              struct error *cause)
{
    const struct debug_link *link = context;
    /* A link may give the binary's own name, for a file in another directory. */
    if (is_same_contents(file, link->binary))
        return fail(cause, FAULT_NOT_FOUND, "%s", "");
    uint32_t crc = 0;
    if (!found_by_id && !elf_file_scan(file, add_to_crc, &crc))
        return fail_nomem(cause);
    if (!found_by_id && crc != link->crc)
        return fail(cause, FAULT_NOT_FOUND, "its CRC does not match");
    struct bytes id = elf_gnu_build_id(file), wanted = elf_gnu_build_id(link->binary);
    if ((found_by_id || (id.size && wanted.size)) && !bytes_equal(id, wanted))
        return fail(cause, FAULT_NOT_FOUND, "its build id does not match");
    return elf_has_dwarf(file) || elf_section_of_type(file, SHT_SYMTAB) ||
           fail(cause, FAULT_NOT_FOUND, "it has no debug information");
}

bool companion_debug_file(const struct job *job, const struct elf_file *binary,
                          struct elf_file **ret, struct error *absence)
{
    struct bytes section = elf_section_bytes(binary, elf_section_named(binary, ".gnu_debuglink"));
    struct reader reader = reader_at(section, 0, binary->big_endian);
    const char *name = read_string(&reader);
    read_bytes(&reader, 3 - strlen(name) % 4);
    struct debug_link link = {binary, (uint32_t)read_uint(&reader, 4)};
    struct companion wanted = {.near = binary->path,
                               .name = *name && !reader.failed ? name : NULL,
                               .id = elf_gnu_build_id(binary),
                               .suffix = ".debug",
                               .accept = accept_debug_file,
                               .context = &link};
    *ret = NULL;
    bool found = companion_find(job, &wanted, ret, absence);
    if (!found && absence->fault == FAULT_NOMEM)
        return false;
    if (found || (!wanted.name && !strcmp(absence->message, "not found")))
        absence->message[0] = 0;
    else
        error_prefix(absence, "its debug file %s is missing",
                     wanted.name ?: "in a build-id folder");
    return true;
}

struct shared_link {
    struct section_data data;
    const char *name;
    struct bytes id; /* a build id, or in DWARF 5 a checksum */
    bool is_standard, is_shared_file;
};

static bool read_shared_link(const struct elf_file *file, struct shared_link *ret,
                             struct error *error)
{
    const struct elf_section *standard = elf_debug_section(file, "sup");
    *ret = (struct shared_link){.is_standard = standard};
    if (!section_load(file, standard ?: elf_section_named(file, ".gnu_debugaltlink"), &ret->data,
                      error))
        return false;
    struct reader reader = reader_at(ret->data.bytes, standard ? 2 : 0, file->big_endian);
    ret->is_shared_file = standard && read_u8(&reader);
    ret->name = read_string(&reader);
    ret->id = read_bytes(&reader, standard ? read_varint(&reader) : reader_left(&reader));
    return true;
}

static bool accept_shared_file(void *context, const struct elf_file *file, bool found_by_id,
                               struct error *cause)
{
    (void)found_by_id;
    const struct shared_link *wanted = context;
    struct shared_link own;
    if (!read_shared_link(file, &own, cause))
        return false;
    struct bytes id = own.is_shared_file ? own.id : elf_gnu_build_id(file);
    bool matches = id.size && bytes_equal(id, wanted->id);
    section_data_clear(&own.data);
    return matches || fail(cause, FAULT_NOT_FOUND, "its %s does not match",
                           wanted->is_standard ? "checksum" : "build id");
}

bool companion_shared_file(const struct job *job, const struct elf_file *debug,
                           struct elf_file **ret, struct error *absence)
{
    *ret = NULL;
    struct shared_link link;
    if (!read_shared_link(debug, &link, absence))
        return absence->fault != FAULT_NOMEM;
    struct companion wanted = {.near = debug->path,
                               .name = *link.name ? link.name : NULL,
                               .id = link.id,
                               .suffix = ".debug",
                               .accept = accept_shared_file,
                               .context = &link};
    if (!link.data.bytes.size || link.is_shared_file || companion_find(job, &wanted, ret, absence))
        error_set(absence, FAULT_NONE, "%s", "");
    else
        error_prefix(absence, "its dwz file %s is missing", link.name);
    section_data_clear(&link.data);
    return absence->fault != FAULT_NOMEM;
}

void companion_shared_id(const struct elf_file *debug, struct build_id *ret)
{
    struct shared_link link;
    struct error ignored;
    ret->size = 0;
    if (read_shared_link(debug, &link, &ignored) && !link.is_standard)
        build_id_set(ret, link.id);
    section_data_clear(&link.data);
}
