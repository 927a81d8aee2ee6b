#include "ingest/binary.h"

#include "ingest/dwarf/reader.h"
#include "ingest/dwarf/units.h"
#include "ingest/elf/companions.h"
#include "ingest/elf/fingerprint.h"
#include "ingest/elf/identity.h"
#include "ingest/elf/layout.h"
#include "ingest/elf/open.h"
#include "ingest/elf/plt.h"
#include "ingest/elf/tables.h"
#include "ingest/elf/unsized.h"
#include "ingest/go/reader.h"
#include "ingest/inputs/set.h"
#include "ingest/parallel.h"

static bool has_line_table(const struct elf_file *file)
{
    return elf_debug_section(file, "line");
}

bool binary_open(const struct job *job, const struct elf_file *input, struct binary *ret,
                 struct error *error)
{
    *ret = (struct binary){.image = elf_is_debug_only(input) ? NULL : input, .debug = input};
    if (!ret->image || (elf_has_dwarf(input) && has_line_table(input)))
        return true;
    if (!companion_debug_file(job, input, &ret->found, &ret->absence))
        return fail_nomem(error);
    if (ret->found && elf_code_sizes_differ(input, ret->found)) {
        error_set(&ret->absence, FAULT_NOT_FOUND,
                  "its debug file is missing: %s has its build id, but is of a different program",
                  ret->found->path);
        binary_close(ret);
    }
    if (ret->found && (elf_has_dwarf(ret->found) || !elf_has_dwarf(input)))
        ret->debug = ret->found;
    if (job->options->inputs && elf_debug_shift(input, ret->found ?: input))
        input_set_mark_moved(job->options->inputs, elf_gnu_build_id(input));
    return true;
}

void binary_close(struct binary *binary)
{
    elf_file_close(binary->found);
    binary->found = NULL;
    free(binary->outline.sections);
    free(binary->outline.segments);
    binary->outline = (struct directory){0};
}

/* Made-up sections are whole segments, so a debug file's real ones are better. */
static const struct elf_file *file_with_sections(const struct binary *binary)
{
    return binary->image && !binary->image->made_sections ? binary->image : binary->debug;
}

bool binary_describe(struct binary *binary, bool id_is_hashed, struct error *error)
{
    const struct elf_file *loaded = binary->image ?: binary->debug;
    if (!elf_layout(file_with_sections(binary), loaded, &binary->outline))
        return fail_nomem(error);
    if (!elf_fingerprint(binary->image, binary->debug, id_is_hashed, &binary->outline.fingerprint))
        return fail_nomem(error);
    return true;
}

static int64_t count_symbols(const struct elf_file *file)
{
    struct elf_symbols table;
    struct error ignored;
    if (!elf_symbols_open(file, elf_section_of_type(file, SHT_SYMTAB), &table, &ignored))
        return 0;
    int64_t count = (int64_t)table.count;
    elf_symbols_close(&table);
    return count;
}

static bool may_have_inlining(const struct elf_file *file)
{
    const struct elf_section *section = elf_debug_section(file, "abbrev");
    struct section_data data = {0};
    struct error reported_later;
    bool may = section_load(file, section, &data, &reported_later) &&
               abbreviations_have(data.bytes, ABBREVIATION_INLINES);
    section_data_clear(&data);
    return may;
}

struct layer_record binary_survey(const struct job *job, const struct binary *binary)
{
    int64_t in_image = count_symbols(binary->image), in_debug = count_symbols(binary->debug);
    struct layer_record layer = {.symbols = MAX(in_image, in_debug), .ingester = INGESTER_VERSION};
    layer.contents = unwind_survey(binary->image, binary->debug);
    if (elf_has_dwarf(binary->debug) && !job->options->without_dwarf)
        layer.contents |= CONTENTS_DWARF |
                          (has_line_table(binary->debug) ? CONTENTS_LINE_TABLE : 0) |
                          (may_have_inlining(binary->debug) ? CONTENTS_INLINES : 0);
    if (go_has_table(binary->image))
        layer.contents |= CONTENTS_GO_TABLE;
    if (layer.symbols)
        layer.contents |= CONTENTS_SYMTAB | CONTENTS_MINI_SYMTAB;
    if (elf_section_named(binary->image, ".gnu_debugdata"))
        layer.contents |= CONTENTS_MINI_SYMTAB;
    if (binary->image)
        layer.contents |= CONTENTS_IMAGE | (binary->image->made_sections ? 0 : CONTENTS_SECTIONS);
    if (binary->debug->header.e_type == ET_REL)
        layer.contents |= CONTENTS_RELOCATABLE;
    if (elf_offsets_are_true(binary->image ?: binary->debug))
        layer.contents |= CONTENTS_SEGMENTS;
    return layer;
}

/* What the units need is loaded side by side, before any of them is read. */
struct loading {
    struct model *model;
    struct binary *binary;
    struct debug_sections main, shared;
    struct elf_file *shared_file;
    atomic_uint done;
    atomic_bool unrelocated;
};

/* Each section has two tasks, the second for the dwz file. */
enum {
    SYMBOLS_TASK,
    FINGERPRINT_TASK,
    FIRST_SECTION_TASK,
    LOAD_TASKS = FIRST_SECTION_TASK + 2 * DEBUG_SECTION_COUNT
};

/* A message about a companion must say which. */
static bool blame(const struct loading *loading, const struct debug_sections *sections,
                  struct error *error)
{
    if (sections->file != (loading->binary->image ?: loading->binary->debug))
        error_prefix(error, "%s", sections->file->path);
    return false;
}

/* No other task touches the model meanwhile. */
static bool read_without_dwarf(struct model *model, const struct binary *binary,
                               struct error *error)
{
    bool stripped = !elf_section_of_type(binary->image, SHT_SYMTAB) &&
                    !elf_section_of_type(binary->debug, SHT_SYMTAB);
    return symbols_read(&model->symbols, model->job, binary->image, binary->debug, error) &&
           go_read(model, model->fragments, binary->image, stripped, error) &&
           (symbols_finish(&model->symbols) || fail_nomem(error)) &&
           plt_add_symbols(&model->symbols, binary->image, error) &&
           (unsized_symbols_cut(&model->symbols, binary->image) || fail_nomem(error));
}

static bool load_task(void *context, size_t task, unsigned worker, struct error *error)
{
    (void)worker;
    struct loading *loading = context;
    struct model *model = loading->model;
    job_progress(model->job, "inflating", loading->done++, LOAD_TASKS);
    if (task == FINGERPRINT_TASK) {
        struct binary *binary = loading->binary;
        return elf_fingerprint_finish(binary->image, &binary->outline.fingerprint) ||
               fail_nomem(error);
    }
    if (task == SYMBOLS_TASK)
        return read_without_dwarf(model, loading->binary, error);

    size_t number = task - FIRST_SECTION_TASK;
    struct debug_sections *sections = number % 2 ? &loading->shared : &loading->main;
    enum debug_section which = (enum debug_section)(number / 2);
    if (!sections->file)
        return true;
    /* The units come as they are read, unless relocations may change any of them. */
    if (sections == &loading->main && which == DEBUG_INFO &&
        sections->file->header.e_type != ET_REL)
        return true;
    if (debug_section_load(sections, which, error))
        return true;
    if (error->fault != FAULT_FORMAT)
        return blame(loading, sections, error);
    if (!atomic_exchange(&loading->unrelocated, true))
        job_warn(model->job, "its DWARF is left out: %s", error->message);
    return true;
}

static bool load(struct loading *loading, struct error *error)
{
    if (!debug_sections_find(&loading->main, error))
        return blame(loading, &loading->main, error);
    if (!debug_sections_find(&loading->shared, error))
        return blame(loading, &loading->shared, error);
    return parallel_for(loading->model->job->threads, LOAD_TASKS, load_task, loading, error);
}

static bool fill_model(struct loading *loading, struct layer_record *layer, struct error *error)
{
    struct model *model = loading->model;
    const struct binary *binary = loading->binary;
    struct job *job = model->job;
    bool has_dwarf = layer->contents & CONTENTS_DWARF;
    if (has_dwarf && !companion_shared_file(job, binary->debug, &loading->shared_file, error))
        return false;
    if (has_dwarf && error->message[0]) {
        job_warn(job, "%s; names that only it has are left out", error->message);
        model_note_missing(model, MISSING_DWZ_FILE);
    }
    loading->main.file = has_dwarf ? binary->debug : NULL;
    loading->shared.file = loading->shared_file;
    if (!load(loading, error))
        return false;
    if (loading->unrelocated)
        layer->contents &= ~(int64_t)(CONTENTS_DWARF | CONTENTS_LINE_TABLE | CONTENTS_INLINES);
    else if (has_dwarf &&
             !dwarf_read(model, binary->image, &loading->main, &loading->shared, error))
        return blame(loading, &loading->main, error);
    if (model->symbols.lost_mini_symtab && !layer->symbols)
        layer->contents &= ~(int64_t)CONTENTS_MINI_SYMTAB;
    layer->missing = job->missing;
    return true;
}

static void unload(struct loading *loading)
{
    debug_sections_clear(&loading->main);
    debug_sections_clear(&loading->shared);
    elf_file_close(loading->shared_file);
    loading->shared_file = NULL;
}

struct preparation {
    struct loading *loading;
    struct numbering numbering;
};

enum { NUMBERING_TASK, UNWIND_TASK, PREPARATION_TASKS };

/* Numbering leaves the other threads idle, so one of them frees the DWARF and reads the rules. */
static bool prepare_task(void *context, size_t task, unsigned worker, struct error *error)
{
    (void)worker;
    struct preparation *work = context;
    struct model *model = work->loading->model;
    const struct binary *binary = work->loading->binary;
    if (task == NUMBERING_TASK)
        return numbering_make(model, &work->numbering) || fail_nomem(error);
    unload(work->loading);
    return unwind_read(model->job, binary->image, binary->debug, &model->code, &model->unwind,
                       error);
}

static bool read_and_encode(struct loading *loading, struct layer_record *layer,
                            struct encoded_layer *ret, struct error *error)
{
    struct model *model = loading->model;
    if (!fill_model(loading, layer, error))
        return false;
    /* One thread would hold the DWARF until the rest was numbered. */
    if (model->job->threads == 1)
        unload(loading);
    struct preparation work = {.loading = loading};
    bool ok = parallel_for(model->job->threads, PREPARATION_TASKS, prepare_task, &work, error);
    if (ok)
        ok = model_encode_numbered(model, &work.numbering, &loading->binary->outline, ret, error);
    numbering_clear(&work.numbering);
    return ok;
}

/* Names may share their ends, and paths their directory, and each is copied whole. */
enum { TEXT_RATIO = 64, TEXT_SLACK = 128 << 20 };

bool binary_encode(struct job *job, struct binary *binary, struct layer_record *layer,
                   struct encoded_layer *ret, struct error *error)
{
    const struct elf_file *file = binary->image ?: binary->debug;
    struct model *model = model_create(job);
    bool ok =
        (model && elf_code_spans(file_with_sections(binary), &model->code)) || fail_nomem(error);
    if (ok) {
        model->is_relocatable = file->header.e_type == ET_REL;
        model->is_rewritten = elf_is_rewritten(binary->debug);
        model->placement = (struct placement){elf_debug_shift(binary->image, binary->debug),
                                              file->header.e_machine == EM_MIPS};
        model->functions.text_limit = model->files.text_limit =
            (uint64_t)MAX(file->size, binary->debug->size) * TEXT_RATIO + TEXT_SLACK;
        struct loading loading = {model, .binary = binary};
        ok = read_and_encode(&loading, layer, ret, error);
        unload(&loading);
        if (names_over_limit(&model->functions) || names_over_limit(&model->files))
            ok = fail(error, FAULT_CORRUPT,
                      "its names or paths are beyond the limit of %d times its size", TEXT_RATIO);
    }
    layer->blocks = (int64_t)ret->block_count;
    model_destroy(model);
    return ok;
}
