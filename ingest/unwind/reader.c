#include "ingest/unwind/reader.h"

#include "ingest/elf/inflate.h"
#include "ingest/elf/layout.h"
#include "ingest/go/frames.h"
#include "schema/archive/record.h"

/* Real rules take up to ten bytes for each of their section's. */
enum { BUDGET_PER_BYTE = 256, BLOCK_RULE_BYTES = 1 << 20 };

static bool is_supported(const struct elf_file *file)
{
    uint16_t machine = file->header.e_machine;
    return (machine == EM_X86_64 || machine == EM_AARCH64) && file->address_size == 8 &&
           !file->big_endian && file->header.e_type != ET_REL;
}

/* Without section headers, .eh_frame_hdr says where it starts. */
static struct frame_section find_eh_frame(const struct elf_file *image)
{
    const struct elf_section *section = elf_section_named(image, ".eh_frame");
    if (section)
        return (struct frame_section){elf_section_bytes(image, section), section->header.sh_addr,
                                      true, false};
    for (size_t i = 0; image && i < image->segments.count; i++) {
        uint64_t address = image->segments.items[i].p_vaddr;
        if (image->segments.items[i].p_type != PT_GNU_EH_FRAME)
            continue;
        struct frame_section header = {elf_bytes_at(image, address), .address = address};
        struct reader reader = reader_at(header.bytes, 0, false);
        uint64_t versions = read_uint(&reader, 4);
        if (reader.failed || (uint8_t)versions != 1)
            break;
        address = read_encoded_pointer(&header, &reader, (uint8_t)(versions >> 8));
        if (!reader.failed)
            return (struct frame_section){elf_bytes_at(image, address), address, true, true};
    }
    return (struct frame_section){0};
}

int64_t unwind_survey(const struct elf_file *image, const struct elf_file *debug)
{
    if (!is_supported(debug))
        return 0;
    /* An empty .eh_frame still has its terminator. */
    struct go_table table;
    bool has_loaded_rules = find_eh_frame(image).bytes.size > 4 || !go_table_find(image, &table);
    return (has_loaded_rules ? CONTENTS_EH_FRAME : 0) |
           (elf_debug_section(debug, "frame") || elf_debug_section(image, "frame")
                ? CONTENTS_DEBUG_FRAME
                : 0);
}

bool unwind_list_functions(const struct elf_file *image, function_entries *ret)
{
    if (!is_supported(image))
        return true;
    struct frame_section section = find_eh_frame(image);
    size_t damaged = 0;
    return entries_list(&section, ret, &damaged);
}

/* Keep, in address order, the functions that are in code and that no better one overlaps. Later
 * entries are better, but for those at 0, where linkers put what they discard. */
static bool choose_functions(const function_entries *entries, const spans *code, spans *ret)
{
    spans input = {0};
    bool ok = true;
    for (int at_zero = 1; at_zero >= 0; at_zero--) {
        for (uint32_t i = 0; ok && i < entries->count; i++) {
            const struct function_entry *entry = &entries->items[i];
            /* A signal trampoline's entry starts a byte early. */
            const struct span *section = spans_find(code, entry->end - 1);
            if ((entry->start == 0) == at_zero && section &&
                entry->start + (entry->start > 0) >= section->start)
                ok = vec_push(&input,
                              (struct span){entry->start, entry->end, (uint32_t)input.count}) &&
                     vec_push(ret, (struct span){.owner = i});
        }
    }
    spans origins = *ret;
    *ret = (spans){0};
    ok = ok && spans_paint(input.items, input.count, ret);
    size_t kept = 0;
    for (size_t i = 0; ok && origins.items && i < ret->count; i++) {
        struct span span = ret->items[i];
        span.owner = origins.items[span.owner].owner;
        if (span.start == entries->items[span.owner].start &&
            span.end == entries->items[span.owner].end)
            ret->items[kept++] = span;
    }
    ret->count = kept;
    free(input.items);
    free(origins.items);
    return ok;
}

struct writing {
    struct frame_machine machine;
    struct go_table go; /* with no functions if there is none */
    uint64_t debug_shift;
    struct packer packer;
    struct unwind_writer writer;
    uint64_t key, end;
    size_t damaged;
};

static bool finish_block(struct writing *work, keyed_blocks *ret)
{
    if (!work->writer.functions)
        return true;
    if (!vec_reserve(ret, ret->count + 1))
        return false;
    struct keyed_block *block = &ret->items[ret->count];
    block->key = work->key;
    return !unwind_writer_finish(&work->writer, &block->bytes) && ++ret->count;
}

static bool write_function(struct writing *work, const struct function_entry *function,
                           keyed_blocks *ret)
{
    enum fault fault = function->section ? frame_machine_run(&work->machine, function)
                                         : go_frames_run(&work->go, function, &work->machine);
    if (fault || !work->machine.rows.count) {
        work->damaged += fault != FAULT_NONE;
        return fault != FAULT_NOMEM;
    }
    if (!work->writer.functions)
        work->key = work->end = function->start;
    unwind_writer_function(&work->writer, function->start - work->end, work->machine.rows.items,
                           work->machine.rows.count, work->machine.rules.data);
    work->end = function->start;
    for (size_t i = 0; i < work->machine.rows.count; i++)
        work->end += work->machine.rows.items[i].length;
    return (work->writer.rows < UNWIND_BLOCK_ROWS &&
            work->writer.rules.keys.size < BLOCK_RULE_BYTES) ||
           finish_block(work, ret);
}

static bool write_blocks(struct writing *work, const struct frame_section sections[2],
                         const spans *code, keyed_blocks *ret)
{
    function_entries entries = {0};
    spans chosen = {0};
    work->machine.budget =
        (sections[0].bytes.size + sections[1].bytes.size + work->go.values.size) * BUDGET_PER_BYTE;
    bool ok = entries_list(&sections[0], &entries, &work->damaged);
    for (size_t i = 0; i < entries.count; i++) {
        entries.items[i].start += work->debug_shift;
        entries.items[i].end += work->debug_shift;
    }
    ok = ok && go_frames_list(&work->go, &entries) &&
         entries_list(&sections[1], &entries, &work->damaged) &&
         choose_functions(&entries, code, &chosen);
    for (size_t i = 0; ok && i < chosen.count; i++)
        ok = write_function(work, &entries.items[chosen.items[i].owner], ret);
    free(entries.items);
    free(chosen.items);
    return ok && finish_block(work, ret);
}

bool unwind_read(struct job *job, const struct elf_file *image, const struct elf_file *debug,
                 const spans *code, keyed_blocks *ret, struct error *error)
{
    if (!unwind_survey(image, debug))
        return true;
    const struct elf_file *holder = elf_debug_section(debug, "frame") || !image ? debug : image;
    struct section_data data = {0};
    if (!section_load(holder, elf_debug_section(holder, "frame"), &data, error)) {
        section_data_clear(&data);
        if (error->fault == FAULT_NOMEM)
            return false;
        job_warn(job, ".debug_frame is left out: %s", error->message);
    }
    struct writing work = {.machine.machine = debug->header.e_machine,
                           .writer = {&work.packer, .machine = debug->header.e_machine}};
    const struct frame_section sections[] = {{.bytes = data.bytes}, find_eh_frame(image)};
    work.debug_shift = elf_debug_shift(image, holder);
    enum fault go_fault = go_table_find(image, &work.go) ?: go_table_locate(&work.go);
    if (go_fault)
        work.go = (struct go_table){0};
    bool ok = go_fault != FAULT_NOMEM && write_blocks(&work, sections, code, ret);
    if (ok && work.damaged)
        job_warn(
            job,
            "%zu of its functions' unwind rules are damaged or of an unknown kind, and left out",
            work.damaged);
    frame_machine_clear(&work.machine);
    unwind_writer_clear(&work.writer);
    packer_clear(&work.packer);
    section_data_clear(&data);
    return ok || fail_nomem(error);
}
