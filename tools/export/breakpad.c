/* A Breakpad symbol file. Readers want the files and inlined functions first, so the code is read
 * twice. Code that only a symbol describes is a FUNC too, since a PUBLIC has no end, and would name
 * what follows it. */
#include <ctype.h>
#include <elf.h>

#include "schema/base/words.h"
#include "schema/names/demangle.h"
#include "tools/export/breakpad_frames.h"
#include "tools/export/function_tree.h"
#include "tools/export/target.h"
#include "tools/output/text.h"

struct symbol_file {
    uint64_t base;
    FILE *stream;
    struct buffer out;
    struct code_sweep sweep;
    struct function_tree tree;
    VEC(uint32_t) origins; /* by the sweep's number: that of its INLINE_ORIGIN, plus 1 */
    uint32_t origin_count;
    bool has_unknown_file;
};

const char *breakpad_id(const struct build_id *id, char ret[BREAKPAD_ID_SIZE])
{
    static const uint8_t order[16] = {3, 2, 1, 0, 5, 4, 7, 6, 8, 9, 10, 11, 12, 13, 14, 15};
    for (size_t i = 0; i < sizeof(order); i++)
        snprintf(ret + 2 * i, 3, "%02X", order[i] < id->size ? id->data[order[i]] : 0);
    memcpy(ret + 2 * sizeof(order), "0", 2);
    return ret;
}

static const char *architecture_of(const struct target *target)
{
    static const struct {
        uint16_t machine;
        const char *names[2]; /* by 64 bits */
    } known[] = {{EM_386, {"x86"}},
                 {EM_X86_64, {NULL, "x86_64"}},
                 {EM_ARM, {"arm"}},
                 {EM_AARCH64, {NULL, "arm64"}},
                 {EM_MIPS, {"mips", "mips64"}},
                 {EM_PPC, {"ppc"}},
                 {EM_PPC64, {NULL, "ppc64"}},
                 {EM_S390, {"s390", "s390"}},
                 {EM_SPARCV9, {NULL, "sparcv9"}},
                 {EM_RISCV, {"riscv", "riscv64"}}};
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (known[i].machine == target->header.machine)
            return known[i].names[target->address_size == 8];
    return NULL;
}

/* A debug file is often named after its binary. */
const char *breakpad_name(const struct build_outline *outline, char ret[BREAKPAD_NAME_SIZE])
{
    struct bytes name = bytes_of_string(basename(outline->soname ?: outline->path ?: ""));
    if (!outline->soname && !(record_total(&outline->record).contents & CONTENTS_IMAGE) &&
        !take_suffix(&name, ".debug"))
        take_suffix(&name, ".dbg");
    snprintf(ret, BREAKPAD_NAME_SIZE, "%.*s", (int)name.size, name.data);
    return ret[strspn(ret, ".")] ? ret : build_id_format(&outline->record.id, ret);
}

static bool put_module(struct symbol_file *file, const struct build_outline *outline,
                       struct error *error)
{
    const struct build_record *record = &outline->record;
    struct target target;
    if (!target_of(outline, &target, error))
        return false;
    if (!architecture_of(&target))
        return fail(error, FAULT_INVALID, "Breakpad has no name for its architecture, %s",
                    record->arch);
    if (!outline->segments.count)
        return fail(error, FAULT_INVALID,
                    "it has no load segments, from which Breakpad counts addresses");
    if (!outline_has_gnu_id(outline))
        return fail(error, FAULT_INVALID,
                    "it has no GNU build id, so minidumps know it by bytes that no archive holds");
    char id[BREAKPAD_ID_SIZE], hex[BUILD_ID_HEX_SIZE], name[BREAKPAD_NAME_SIZE];
    build_id_format(&record->id, hex);
    file->base = outline->segments.items[0].address;
    put_format(&file->out, "MODULE Linux %s %s ", architecture_of(&target),
               breakpad_id(&record->id, id));
    put_terminal_text(&file->out, breakpad_name(outline, name));
    put_text(&file->out, "\nINFO CODE_ID ");
    for (const char *digit = hex; *digit; digit++)
        put_u8(&file->out, (uint8_t)toupper(*digit));
    put_u8(&file->out, '\n');
    return true;
}

static void put_number(struct buffer *out, uint64_t number)
{
    put_u8(out, ' ');
    put_decimal(out, number);
}

/* It ends the line. */
static void put_name(struct symbol_file *file, uint32_t function)
{
    const char *name = file->sweep.functions.items[function].linkage_name;
    char *demangled = NULL;
    file->out.failed |= name && demangle(name, DEMANGLE_FULL, &demangled);
    put_u8(&file->out, ' ');
    put_terminal_text(&file->out, demangled ?: name ?: "<name omitted>");
    put_u8(&file->out, '\n');
    free(demangled);
}

static bool note_row(void *context, const struct swept_row *row, struct error *error)
{
    struct symbol_file *file = context;
    while (file->origins.count < file->sweep.functions.count)
        if (!vec_push(&file->origins, 0))
            return fail_nomem(error);
    for (uint32_t level = MAX(row->shared, 1); level < row->depth; level++)
        file->origins.items[row->frames[level].function] = 1;
    for (uint32_t level = row->shared; level < row->depth; level++)
        file->has_unknown_file |=
            !row->frames[level].file && (row->frames[level].line || row->depth > 1);
    return true;
}

static bool put_tables(struct symbol_file *file, struct error *error)
{
    for (size_t i = !file->has_unknown_file; i <= file->sweep.files.count; i++) {
        put_format(&file->out, "FILE %zu ", i);
        put_terminal_text(&file->out, i && *file->sweep.files.items[i - 1]
                                          ? file->sweep.files.items[i - 1]
                                          : "<unknown>");
        put_u8(&file->out, '\n');
    }
    for (uint32_t i = 0; i < file->origins.count; i++) {
        if (!file->origins.items[i])
            continue;
        put_format(&file->out, "INLINE_ORIGIN %u", file->origin_count);
        file->origins.items[i] = ++file->origin_count;
        put_name(file, i);
        if (!breakpad_flush(&file->out, file->stream, false, error))
            return false;
    }
    return true;
}

static void put_range(struct symbol_file *file, uint64_t start, uint64_t end)
{
    put_breakpad_number(&file->out, start - file->base);
    put_breakpad_number(&file->out, end - start);
}

static void put_calls(struct symbol_file *file)
{
    const struct function_tree *tree = &file->tree;
    for (uint32_t depth = 0, number = 0; (number = tree_next_call(tree, number, &depth));) {
        const struct call *call = &tree->calls.items[number];
        put_text(&file->out, "INLINE");
        put_number(&file->out, depth - 1);
        put_number(&file->out, call->site.line);
        put_number(&file->out, call->site.file);
        put_number(&file->out, call->function < file->origins.count
                                   ? file->origins.items[call->function] - 1
                                   : 0);
        for (const struct call_range *range = first_range(tree, call); range;
             range = next_range(tree, range))
            put_range(file, range->start, range->end);
        put_u8(&file->out, '\n');
    }
}

/* There are no columns, so rows of one line are one record. */
static void put_lines(struct symbol_file *file)
{
    const struct function_tree *tree = &file->tree;
    for (size_t first = 0, next = 0; first < tree->lines.count; first = next) {
        const struct tree_line *lines = tree->lines.items;
        while (next < tree->lines.count && lines[next].file == lines[first].file &&
               lines[next].line == lines[first].line)
            next++;
        if (!lines[first].file && !lines[first].line &&
            !(tree->calls.count > 1 && file->has_unknown_file))
            continue;
        char memory[NUMBER_TEXT_SIZE];
        struct bytes start = format_hex(lines[first].start - file->base, memory);
        put_bytes(&file->out, start.data + 2, start.size - 2);
        put_breakpad_number(&file->out, lines[next - 1].end - lines[first].start);
        put_number(&file->out, lines[first].line);
        put_number(&file->out, lines[first].file);
        put_u8(&file->out, '\n');
    }
}

static void put_function(struct symbol_file *file)
{
    struct function_tree *tree = &file->tree;
    if (!tree->calls.count)
        return;
    const struct call_range *range = first_range(tree, tree->calls.items);
    put_text(&file->out, "FUNC");
    put_range(file, range->start, range->end);
    put_text(&file->out, " 0");
    put_name(file, tree->calls.items[0].function);
    put_calls(file);
    put_lines(file);
    tree_reset(tree);
}

static bool take_row(void *context, const struct swept_row *row, struct error *error)
{
    struct symbol_file *file = context;
    if (!tree_goes_on(&file->tree, row))
        put_function(file);
    return (tree_add_row(&file->tree, row) || fail_nomem(error)) &&
           breakpad_flush(&file->out, file->stream, false, error);
}

static bool put_code(struct symbol_file *file, struct error *error)
{
    struct interval window = {file->base, UINT64_MAX - 1};
    if (!code_sweep_visit(&file->sweep, window, note_row, file, error) ||
        !put_tables(file, error) || !code_sweep_visit(&file->sweep, window, take_row, file, error))
        return false;
    put_function(file);
    return true;
}

bool export_breakpad(const struct export_source *source, FILE *stream, struct error *error)
{
    struct symbol_file *file = calloc(1, sizeof(*file));
    if (!file)
        return fail_nomem(error);
    file->stream = stream;
    file->sweep.engine = source->handles[0]->engine;
    file->sweep.key = build_key_of(&source->outline->record.id);
    bool ok = put_module(file, source->outline, error) && put_code(file, error) &&
              put_breakpad_frames(source, file->base, &file->out, stream, error) &&
              breakpad_flush(&file->out, stream, true, error);
    tree_clear(&file->tree);
    code_sweep_clear(&file->sweep);
    free(file->origins.items);
    free(file->out.data);
    free(file);
    return ok;
}
