/* What a mapping is of, and from there what an address in it means. */
#include <sys/sysmacros.h>

#include "ingest/traces/perf/perf.h"

enum { MISC_NOT_CODE = 1 << 13, MISC_HAS_BUILD_ID = 1 << 14 };
enum { RECORDED_PROT_EXEC = 4, KSYMBOL_GONE = 1, MAX_APK_MEMBERS = 1024 };

struct mmap_record {
    struct perf_mapping mapping;
    const char *path;
    struct file_identity identity;
    bool is_code;
};

static bool starts_with(const char *text, const char *prefix)
{
    return !strncmp(text, prefix, strlen(prefix));
}

static uint64_t end_of(uint64_t start, uint64_t size)
{
    return start + MIN(size, UINT64_MAX - start);
}

static bool parse_mmap(struct perf_record *record, struct mmap_record *ret)
{
    struct reader *body = &record->body;
    *ret = (struct mmap_record){.is_code = !(record->misc & MISC_NOT_CODE)};
    ret->mapping.pid = (int32_t)read_u32(body);
    read_u32(body); /* tid */
    ret->mapping.start = read_u64(body);
    ret->mapping.end = end_of(ret->mapping.start, read_u64(body));
    ret->mapping.offset = read_u64(body);
    if (record->type == PERF_RECORD_MMAP2) {
        struct reader identity = read_array(body, 3, sizeof(uint64_t));
        if (record->misc & MISC_HAS_BUILD_ID) {
            size_t size = read_u8(&identity);
            read_bytes(&identity, 3);
            ret->identity.id = read_bytes(&identity, size);
        } else {
            uint32_t major = read_u32(&identity);
            ret->identity.device = makedev(major, read_u32(&identity));
            ret->identity.inode = read_u64(&identity);
            ret->identity.generation = read_u64(&identity);
        }
        ret->is_code |= (read_u32(body) & RECORDED_PROT_EXEC) != 0;
        read_u32(body); /* flags */
        if (identity.failed)
            return false;
    }
    ret->path = read_string(body);
    return !body->failed;
}

static bool is_anonymous(const char *path)
{
    static const char *const prefixes[] = {
        "//anon", "/anon_hugepage", "/dev/zero", "/memfd:", "/SYSV", "[anon", "[heap]", "[stack"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        if (starts_with(path, prefixes[i]))
            return true;
    }
    return !*path;
}

static enum file_kind classify_user(const struct perf *perf, struct mmap_record *mmap)
{
    /* A 32-bit process gets another vDSO under the same name, and must not get its id. */
    bool has_compat =
        !strcmp(perf->recorder->arch, "x86_64") || !strcmp(perf->recorder->arch, "aarch64");
    if (has_compat && !strcmp(mmap->path, VDSO_NAME) && mmap->mapping.start <= UINT32_MAX)
        mmap->path = "[vdso32]";
    return !mmap->identity.id.size && is_anonymous(mmap->path) ? FILE_ANONYMOUS : FILE_ORDINARY;
}

/* simpleperf names no symbol, and starts the mapping at _stext unless that was hidden. */
static enum file_kind classify_kernel(const struct perf *perf, struct mmap_record *mmap)
{
    mmap->mapping.pid = TRACE_NONE;
    const char *symbol = kernel_symbol_in(mmap->path);
    if (!symbol)
        return is_kernel_module(mmap->path) ? FILE_KERNEL_MODULE : FILE_GENERATED;
    if (perf->is_simpleperf) {
        symbol = *symbol ? symbol : "_stext";
        mmap->mapping.offset = mmap->mapping.start;
    }
    mmap->mapping.symbol = *symbol ? symbol : NULL;
    mmap->path = KERNEL_NAME;
    if (!mmap->mapping.end) /* hidden by kptr_restrict */
        mmap->mapping.end = UINT64_MAX;
    return FILE_KERNEL;
}

static void describe_kernel(struct recorder *recorder, const struct mmap_record *mmap)
{
    recorder->text_start = mmap->mapping.offset;
    recorder->text_size = mmap->mapping.end - mmap->mapping.start;
    if (mmap->identity.id.size)
        build_id_set(&recorder->kernel, mmap->identity.id);
}

static bool find_member(struct perf *perf, const struct perf_mapping *mapping,
                        struct perf_member *ret, struct error *error)
{
    const struct trace_builds *builds = trace_archive(perf->trace);
    struct module_clues clues = mapping->file->clues;
    clues.recorder = perf->recorder;
    clues.range = perf_mapping_range(mapping);
    clues.pid = mapping->pid;
    struct zip_member member;
    struct build_id id = {0};
    *ret = (struct perf_member){mapping->offset, 1, NULL};
    if (builds->find_in_apk && !builds->find_in_apk(builds->context, &clues, &member, &id, error))
        return false;
    if (!id.size)
        return true;
    struct file_identity identity = {.id = build_id_bytes(&id)};
    *ret = (struct perf_member){member.start, member.size,
                                perf_file_get(&perf->files, member.path, &identity)};
    return ret->file || fail_nomem(error);
}

/* Make a mapping of an APK one of the library in it. */
static bool enter_apk(struct perf *perf, struct perf_mapping *mapping, struct error *error)
{
    struct perf_file *apk = mapping->file;
    size_t i = 0;
    while (i < apk->members.count &&
           mapping->offset - apk->members.items[i].start >= apk->members.items[i].size)
        i++;
    if (i == MAX_APK_MEMBERS)
        return true;
    if (i == apk->members.count) {
        struct perf_member member;
        if (!find_member(perf, mapping, &member, error))
            return false;
        if (!vec_push(&apk->members, member))
            return fail_nomem(error);
    }
    if (apk->members.items[i].file) {
        mapping->file = apk->members.items[i].file;
        mapping->offset -= apk->members.items[i].start;
    }
    return true;
}

static bool add_mapping(struct perf *perf, struct mmap_record *mmap, enum file_kind kind,
                        struct error *error)
{
    struct perf_mapping *mapping = &mmap->mapping;
    if (!mmap->is_code)
        return perf_tasks_map(&perf->tasks, mapping, error);

    struct perf_file *file = perf_file_get(&perf->files, mmap->path, &mmap->identity);
    if (!file)
        return fail_nomem(error);
    mapping->file = file;
    file->kind = kind;
    if (!file->clues.range.end) {
        file->clues.range = perf_mapping_range(mapping);
        file->clues.pid = mapping->pid;
        file->clues.time = perf->time;
    }
    if (kind == FILE_ORDINARY && is_named_like_apk(mmap->path) && !enter_apk(perf, mapping, error))
        return false;
    if (kind == FILE_KERNEL)
        describe_kernel(perf->recorder, mmap);
    if (mapping->symbol) {
        mapping->symbol = arena_copy(&perf->files.texts, bytes_of_string(mapping->symbol));
        if (!mapping->symbol)
            return fail_nomem(error);
    }
    return perf_tasks_map(&perf->tasks, mapping, error);
}

bool perf_take_mmap(struct perf *perf, struct perf_record *record, struct error *error)
{
    struct mmap_record mmap;
    if (!parse_mmap(record, &mmap))
        return fail_record(error, record);
    if (mode_is_guest(record_mode(record)))
        return true;
    bool in_kernel =
        record_mode(record) == PERF_RECORD_MISC_KERNEL || mmap.mapping.pid == TRACE_NONE;
    enum file_kind kind = in_kernel ? classify_kernel(perf, &mmap) : classify_user(perf, &mmap);
    return add_mapping(perf, &mmap, kind, error);
}

bool perf_survey_mmap(struct perf *perf, struct perf_record *record, struct error *error)
{
    struct mmap_record mmap;
    if (!parse_mmap(record, &mmap) || !mmap.is_code || mode_is_guest(record_mode(record)))
        return true;
    return perf_files_note(&perf->files, mmap.path, &mmap.identity) || fail_nomem(error);
}

bool perf_take_ksymbol(struct perf *perf, struct perf_record *record, struct error *error)
{
    struct reader *body = &record->body;
    struct mmap_record mmap = {.path = "[kernel.generated]", .mapping.pid = TRACE_NONE};
    mmap.mapping.start = read_u64(body);
    mmap.mapping.end = end_of(mmap.mapping.start, read_u32(body));
    read_uint(body, 2); /* BPF or a trampoline */
    mmap.is_code = !(read_uint(body, 2) & KSYMBOL_GONE);
    mmap.mapping.symbol = read_string(body);
    if (body->failed)
        return fail_record(error, record);
    return add_mapping(perf, &mmap, FILE_GENERATED, error);
}

static bool name_by_map_of(struct perf *perf, int64_t pid, struct trace_position *position,
                           struct error *error)
{
    const struct perf_task *task = perf_task_get(&perf->tasks, pid, pid);
    if (!task)
        return fail_nomem(error);
    struct jit_process process = {perf->recorder, pid, task->born, perf->time};
    return jit_name(&perf->jit, perf->trace, &process, position->value, &position->name, error);
}

/* Code that was compiled before a fork is in the parent's map. */
static bool name_jit_code(struct perf *perf, int64_t pid, const struct perf_mapping *mapping,
                          struct trace_position *position, struct error *error)
{
    if (!name_by_map_of(perf, pid, position, error))
        return false;
    return position->name || name_by_map_of(perf, mapping->pid, position, error);
}

static bool refine(struct perf *perf, int64_t pid, const struct perf_mapping *mapping,
                   struct trace_position *position, struct error *error)
{
    if (!perf_file_module(mapping->file, perf->trace, &position->module, error))
        return false;
    switch (mapping->file->kind) {
    case FILE_ORDINARY:
        position->kind = POSITION_FILE_OFFSET;
        position->value += mapping->offset - mapping->start;
        position->range = perf_mapping_range(mapping);
        return true;
    case FILE_ANONYMOUS:
        return name_jit_code(perf, pid, mapping, position, error);
    case FILE_GENERATED:
        position->name = mapping->symbol;
        return true;
    default:
        return perf_kernel_position(perf->trace, mapping, position, error);
    }
}

bool perf_locate(struct perf *perf, const struct perf_task *process, uint64_t address,
                 uint32_t *ret, struct error *error)
{
    struct trace_position position = {.kind = POSITION_RAW, .value = address};
    const struct perf_mapping *mapping = perf_mapping_at(&perf->tasks, process, address);
    if (mapping && !refine(perf, process ? process->pid : TRACE_NONE, mapping, &position, error))
        return false;
    return trace_location(perf->trace, position, ret, error);
}

bool perf_store_mappings(struct perf *perf, struct error *error)
{
    for (size_t i = 0; i < perf->tasks.mappings.count; i++) {
        const struct perf_mapping *mapping = &perf->tasks.mappings.items[i];
        struct trace_mapping row = {.pid = mapping->pid,
                                    .start = mapping->start,
                                    .end = mapping->end,
                                    .file_offset =
                                        mapping->file->kind == FILE_ORDINARY ? mapping->offset : 0};
        if (!perf_file_module(mapping->file, perf->trace, &row.module, error) ||
            !trace_mapping(perf->trace, &row, error))
            return false;
    }
    return true;
}
