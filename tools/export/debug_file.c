/* The steps of an export: read the symbols, write the DWARF of each slice, and put the file
 * together. */
#include "ingest/elf/open.h"
#include "ingest/parallel.h"
#include "tools/export/dwarf_forms.h"
#include "tools/export/dwarf_frames.h"
#include "tools/export/elf_symbols.h"
#include "tools/export/slice_code.h"

struct exporting {
    const struct export_source *source;
    struct build_key key;
    struct target target;
    struct slices slices;
    struct buffer frames, abbreviations;
};

static bool read_symbols(void *context, size_t task, unsigned worker, struct error *error)
{
    struct exporting *work = context;
    struct slice *slice = &work->slices.all.items[task];
    return symbol_sweep_read(work->source->handles[worker]->engine, &work->key, slice->addresses,
                             &slice->symbols, error);
}

/* The last task is the unwind rules. */
static bool write_dwarf(void *context, size_t task, unsigned worker, struct error *error)
{
    struct exporting *work = context;
    struct engine *engine = work->source->handles[worker]->engine;
    if (task == work->slices.all.count)
        return put_frames(engine, &work->key, &work->target, &work->frames, error);
    return slice_write_code(engine, &work->key, &work->target, &work->slices,
                            &work->slices.all.items[task], error);
}

static Elf_Scn *add_debug_section(struct elf_output *output, const char *name, uint64_t alignment)
{
    return elf_output_section(output, name,
                              (GElf_Shdr){.sh_type = SHT_PROGBITS, .sh_addralign = alignment});
}

static bool add_dwarf(struct exporting *work, struct elf_output *output, struct error *error)
{
    static const char *const names[PIECE_SECTIONS] = {
        ".debug_info", ".debug_line", ".debug_rnglists", ".debug_aranges", ".debug_str"};
    uint64_t sizes[PIECE_SECTIONS] = {0};
    for (size_t i = 0; i < work->slices.all.count; i++)
        if (!piece_place(&work->target, &work->slices.all.items[i].piece, sizes, error))
            return false;
    if (work->frames.size)
        elf_output_append(output,
                          add_debug_section(output, ".debug_frame", work->target.address_size),
                          buffer_bytes(&work->frames), ELF_T_BYTE);
    if (!sizes[PIECE_INFO])
        return true;
    put_abbreviations(&work->abbreviations);
    elf_output_append(output, add_debug_section(output, ".debug_abbrev", 1),
                      buffer_bytes(&work->abbreviations), ELF_T_BYTE);
    for (enum piece_section which = 0; which < PIECE_SECTIONS; which++) {
        Elf_Scn *section = add_debug_section(output, names[which], 1);
        for (size_t i = 0; i < work->slices.all.count; i++)
            elf_output_append(output, section,
                              buffer_bytes(&work->slices.all.items[i].piece.sections[which]),
                              ELF_T_BYTE);
    }
    return !work->abbreviations.failed || fail_nomem(error);
}

static bool write_file(struct exporting *work, int descriptor, struct error *error)
{
    struct elf_output output;
    void *symbols = NULL;
    elf_output_open(&output, descriptor, &work->target, work->source->outline);
    bool ok = add_dwarf(work, &output, error);
    add_symbol_table(&output, &work->slices, &symbols);
    ok = ok && elf_output_write(&output, error);
    elf_output_close(&output);
    free(symbols);
    return ok;
}

bool export_debug_file(const struct export_source *source, int descriptor, struct error *error)
{
    struct exporting work = {source, .key = build_key_of(&source->outline->record.id)};
    bool ok = target_of(source->outline, &work.target, error) &&
              slices_cut(source, &work.slices, error) &&
              parallel_for(source->threads, work.slices.all.count, read_symbols, &work, error) &&
              (slices_pair_cold_parts(&work.slices) || fail_nomem(error)) &&
              parallel_for(source->threads, work.slices.all.count + 1, write_dwarf, &work, error) &&
              write_file(&work, descriptor, error);
    slices_clear(&work.slices);
    free(work.frames.data);
    free(work.abbreviations.data);
    return ok;
}

bool is_exported_file(const char *path)
{
    struct elf_file *file = NULL;
    struct error ignored;
    bool is_ours = elf_file_open(path, &file, &ignored) && elf_section_named(file, EXPORT_MARK);
    elf_file_close(file);
    return is_ours;
}
