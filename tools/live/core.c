#include "tools/live/core.h"

#include <elf.h>
#include <signal.h>

#include "ingest/elf/tables.h"
#include "tools/live/core_file.h"
#include "tools/live/mappings.h"
#include "tools/live/registers.h"

/* Where things are in elf_prstatus and elf_prpsinfo, on both architectures. */
enum { STATUS_SIGNAL = 12, STATUS_TID = 32, STATUS_REGISTERS = 112, INFO_PID = 24, INFO_NAME = 40 };
enum { INFO_NAME_SIZE = 16, WORD = 8, MAX_NOTE_SEGMENTS = 16, MAX_NOTES_SIZE = 1 << 30 };

#define FIELD(bytes, type, name) number_at(bytes, offsetof(type, name), sizeof(((type *)0)->name))

struct parsing {
    struct core *core;
    enum symlite_arch arch;
    unsigned note_segments;
    struct buffer header, section, headers, notes; /* from the file */
    struct buffer files;                           /* NT_FILE */
    uint64_t vdso, pointer_mask;
    char name[INFO_NAME_SIZE];
};

static uint64_t number_at(struct bytes bytes, uint64_t offset, size_t size)
{
    struct reader reader = reader_at(bytes, offset, false);
    return read_uint(&reader, size);
}

/* As many of them as there are. */
static struct bytes bytes_from(struct bytes bytes, uint64_t offset, uint64_t size)
{
    struct reader reader = reader_at(bytes, offset, false);
    return read_bytes(&reader, MIN(size, reader_left(&reader)));
}

static bool add_thread(struct parsing *parsing, struct bytes status)
{
    struct core *core = parsing->core;
    struct core_thread thread = {.thread.tid = (pid_t)number_at(status, STATUS_TID, 4)};
    /* Every thread's note names the signal, but the first thread got it. */
    if (!core->threads.count)
        thread.thread.signal = (int)number_at(status, STATUS_SIGNAL, 2);
    return !registers_of_set(parsing->arch, bytes_from(status, STATUS_REGISTERS, status.size),
                             &thread.registers) ||
           vec_push(&core->threads, thread);
}

/* It follows its thread's status. gdb writes one for each thread, and Linux for the one that
 * crashed. */
static void take_signal(struct core *core, struct bytes info)
{
    enum { CODE = 8, ADDRESS = 16 };
    int number = (int)number_at(info, 0, 4), code = (int)number_at(info, CODE, 4);
    bool is_fault = number == SIGSEGV || number == SIGBUS || number == SIGILL || number == SIGFPE;
    if (core->has_crashed || !core->threads.count ||
        !(is_fault || number == SIGABRT || number == SIGSYS))
        return;
    core->has_crashed = true;
    core->has_fault_address =
        is_fault && code > 0 && code != SI_KERNEL && info.size >= ADDRESS + WORD;
    core->fault_address = number_at(info, ADDRESS, WORD);
    struct core_thread *threads = core->threads.items, crashed = threads[core->threads.count - 1];
    threads[0].thread.signal = 0;
    memmove(threads + 1, threads, (core->threads.count - 1) * sizeof(*threads));
    threads[0] = crashed;
    threads[0].thread.signal = number;
}

static bool read_notes(struct parsing *parsing, struct bytes bytes)
{
    struct core *core = parsing->core;
    struct reader notes = reader_at(bytes, 0, false);
    for (struct elf_note note; elf_next_note(&notes, 4, &note);) {
        if (note.type == NOTE_ARM_PAC_MASK && core->threads.count)
            parsing->pointer_mask = number_at(note.data, WORD, WORD);
        if (!bytes_equal(note.owner, bytes_of_string("CORE")))
            continue;
        if (note.type == NT_PRSTATUS && !add_thread(parsing, note.data))
            return false;
        if (note.type == NT_SIGINFO)
            take_signal(core, note.data);
        if (note.type == NT_FILE) {
            parsing->files.size = 0;
            put_bytes(&parsing->files, note.data.data, note.data.size);
        }
        if (note.type == NT_PRPSINFO && note.data.size >= INFO_NAME + INFO_NAME_SIZE) {
            core->pid = (pid_t)number_at(note.data, INFO_PID, 4);
            memcpy(parsing->name, note.data.data + INFO_NAME, INFO_NAME_SIZE);
        }
        for (size_t at = 0; note.type == NT_AUXV && at < note.data.size; at += WORD + WORD)
            if (number_at(note.data, at, WORD) == AT_SYSINFO_EHDR)
                parsing->vdso = number_at(note.data, at + WORD, WORD);
    }
    return !parsing->files.failed;
}

static void expect_bytes(struct core *core, uint64_t offset, uint64_t size)
{
    uint64_t end = size > UINT64_MAX - offset ? UINT64_MAX : offset + size;
    uint64_t whole = (uint64_t)core->file->status.st_size;
    if (size && end > whole)
        core->missing_bytes = MAX(core->missing_bytes, end - whole);
}

static bool read_segment(struct parsing *parsing, struct bytes header, struct error *error)
{
    struct core *core = parsing->core;
    uint64_t type = FIELD(header, Elf64_Phdr, p_type), start = FIELD(header, Elf64_Phdr, p_vaddr);
    uint64_t offset = FIELD(header, Elf64_Phdr, p_offset),
             size = FIELD(header, Elf64_Phdr, p_filesz);
    struct core_segment segment = {start, start + FIELD(header, Elf64_Phdr, p_memsz), offset,
                                   core_file_extent(core->file, offset, size),
                                   (uint32_t)FIELD(header, Elf64_Phdr, p_flags)};
    expect_bytes(core, offset, size);
    if (type == PT_NOTE && parsing->note_segments++ < MAX_NOTE_SEGMENTS) {
        if (!core_file_read(core->file, offset, MIN(size, MAX_NOTES_SIZE), &parsing->notes, error))
            return false;
        return read_notes(parsing, buffer_bytes(&parsing->notes)) || fail_nomem(error);
    }
    if (type != PT_LOAD || segment.end <= segment.start)
        return true;
    return vec_push(&core->segments, segment) || fail_nomem(error);
}

/* Segments and mappings both begin with their start and end. */
static int compare_ranges(const void *left, const void *right)
{
    const uint64_t *a = left, *b = right;
    return COMPARE(a[0], b[0]) ?: COMPARE(a[1], b[1]);
}

static const struct core_segment *segment_at(const struct core *core, uint64_t address)
{
    size_t count = vec_count_up_to(&core->segments, address);
    return count && address < core->segments.items[count - 1].end ? &core->segments.items[count - 1]
                                                                  : NULL;
}

static bool add_mapping(struct core *core, struct mapping mapping)
{
    const struct core_segment *segment = segment_at(core, mapping.start);
    memcpy(mapping.permissions,
           !segment                ? "????"
           : segment->flags & PF_X ? "r-xp"
                                   : "r--p",
           sizeof(mapping.permissions));
    return mapping.start >= mapping.end || vec_push(&core->mappings.all, mapping);
}

/* NT_FILE: a count, the page size, three words for each mapping, and then their paths. */
static bool list_files(struct parsing *parsing)
{
    static const char vdso[] = "[vdso]";
    struct buffer *text = &parsing->core->mappings.text;
    put_bytes(text, vdso, sizeof(vdso));
    put_bytes(text, parsing->files.data, parsing->files.size);
    if (text->failed)
        return false;
    struct reader table = reader_at(buffer_bytes(text), sizeof(vdso), false);
    uint64_t count = read_uint(&table, WORD), page_size = read_uint(&table, WORD);
    struct reader paths = table;
    read_bytes(&paths, MIN(count, UINT32_MAX) * 3 * WORD);
    for (; count; count--) {
        struct mapping mapping = {.start = read_uint(&table, WORD)};
        mapping.end = read_uint(&table, WORD);
        mapping.offset = read_uint(&table, WORD) * page_size;
        mapping.path = (char *)read_string(&paths);
        if (paths.failed)
            break;
        mapping.deleted = strip_deleted(mapping.path);
        if (!add_mapping(parsing->core, mapping))
            return false;
    }
    return true;
}

static void sort_without_overlaps(struct mapping_list *list)
{
    vec_sort(&list->all, compare_ranges);
    size_t kept = 0;
    for (size_t i = 0; i < list->all.count; i++)
        if (!kept || list->all.items[i].start >= list->all.items[kept - 1].end)
            list->all.items[kept++] = list->all.items[i];
    list->all.count = kept;
}

static bool list_mappings(struct parsing *parsing)
{
    struct core *core = parsing->core;
    vec_sort(&core->segments, compare_ranges);
    if (!list_files(parsing))
        return false;
    sort_without_overlaps(&core->mappings);
    struct mapping_list files = core->mappings;
    char *vdso = (char *)core->mappings.text.data;
    for (size_t i = 0; i < core->segments.count; i++) {
        const struct core_segment *segment = &core->segments.items[i];
        struct mapping mapping = {segment->start, segment->end,
                                  .path = segment->start == parsing->vdso ? vdso : strchr(vdso, 0)};
        files.all.items = core->mappings.all.items;
        if (!mapping_at(&files, segment->start) && !add_mapping(core, mapping))
            return false;
    }
    sort_without_overlaps(&core->mappings);
    return true;
}

static bool check_header(struct bytes file, struct error *error)
{
    uint64_t machine = FIELD(file, Elf64_Ehdr, e_machine);
    if (file.size < SELFMAG || memcmp(file.data, ELFMAG, SELFMAG) != 0)
        return fail(error, FAULT_FORMAT, "not a core dump: %s",
                    file.size
                        ? "not an ELF file; unpack it first if it is compressed, unless with zstd"
                        : "it is empty");
    if (file.size < sizeof(Elf64_Ehdr))
        return fail(error, FAULT_CORRUPT, "the core dump is truncated inside its header");
    if (file.data[EI_DATA] == ELFDATA2LSB && FIELD(file, Elf64_Ehdr, e_type) != ET_CORE)
        return fail(error, FAULT_FORMAT, "not a core dump: it is another kind of ELF file");
    return (file.data[EI_CLASS] == ELFCLASS64 && file.data[EI_DATA] == ELFDATA2LSB &&
            (machine == EM_X86_64 || machine == EM_AARCH64)) ||
           fail(error, FAULT_FORMAT, "only core dumps of x86-64 and AArch64 can be read");
}

static bool parse_with(struct parsing *parsing, struct error *error)
{
    struct core *core = parsing->core;
    if (!core_file_read(core->file, 0, sizeof(Elf64_Ehdr), &parsing->header, error))
        return false;
    struct bytes file = buffer_bytes(&parsing->header);
    if (!check_header(file, error))
        return false;
    parsing->arch = (enum symlite_arch)FIELD(file, Elf64_Ehdr, e_machine);
    uint64_t count = FIELD(file, Elf64_Ehdr, e_phnum), sections = FIELD(file, Elf64_Ehdr, e_shoff);
    if (!core_file_read(core->file, sections, sizeof(Elf64_Shdr), &parsing->section, error))
        return false;
    expect_bytes(core, sections, FIELD(file, Elf64_Ehdr, e_shnum) * sizeof(Elf64_Shdr));
    if (count == PN_XNUM)
        count = FIELD(buffer_bytes(&parsing->section), Elf64_Shdr, sh_info) ?: count;
    if (!core_file_read(core->file, FIELD(file, Elf64_Ehdr, e_phoff), count * sizeof(Elf64_Phdr),
                        &parsing->headers, error))
        return false;
    struct reader headers = reader_at(buffer_bytes(&parsing->headers), 0, false);
    for (; count && !headers.failed; count--)
        if (!read_segment(parsing, read_bytes(&headers, sizeof(Elf64_Phdr)), error))
            return false;
    if (!core->threads.count)
        return fail(error, FAULT_CORRUPT, "the core dump %s",
                    core->missing_bytes || headers.failed
                        ? "is truncated before the registers of its threads"
                        : "has no threads");
    for (size_t i = 0; i < core->threads.count; i++) {
        memcpy(core->threads.items[i].thread.name, parsing->name, INFO_NAME_SIZE);
        core->threads.items[i].registers.pointer_mask = parsing->pointer_mask;
    }
    core->pid = core->pid ?: core->threads.items[0].thread.tid;
    return list_mappings(parsing) || fail_nomem(error);
}

static bool parse(struct core *core, const char *path, struct error *error)
{
    if (!core || !(core->path = strdup(path)))
        return fail_nomem(error);
    if (!core_file_open(path, &core->file, error))
        return false;
    struct parsing parsing = {.core = core};
    bool ok = parse_with(&parsing, error);
    free(parsing.header.data);
    free(parsing.section.data);
    free(parsing.headers.data);
    free(parsing.notes.data);
    free(parsing.files.data);
    return ok;
}

bool core_check(const struct core *core, struct error *error)
{
    if (stable_file_check(core->file, error))
        return true;
    error_prefix(error, "%s", core->path);
    return false;
}

bool core_open(const char *path, struct core **ret, struct error *error)
{
    struct core *core = calloc(1, sizeof(*core));
    if (parse(core, path, error)) {
        *ret = core;
        return true;
    }
    core_close(core);
    error_prefix(error, "%s", path);
    return false;
}

void core_close(struct core *core)
{
    if (!core)
        return;
    core_file_close(core->file);
    free(core->path);
    free(core->segments.items);
    free(core->threads.items);
    mappings_clear(&core->mappings);
    free(core);
}

size_t core_read(const struct core *core, uint64_t address, void *buffer, size_t size)
{
    size_t done = 0;
    for (const struct core_segment *segment;
         done < size && (segment = segment_at(core, address + done));) {
        uint64_t at = address + done - segment->start;
        size_t step = at < segment->size ? (size_t)MIN(size - done, segment->size - at) : 0;
        if (!step ||
            !stable_file_read(core->file, segment->offset + at, (uint8_t *)buffer + done, step))
            break;
        done += step;
    }
    return done;
}
