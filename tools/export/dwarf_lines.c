#include "tools/export/dwarf_lines.h"

#include <dwarf.h>

enum { LINE_BASE = -5, LINE_RANGE = 14, OPCODE_BASE = 13 };

uint32_t lines_file_number(struct line_writer *lines, uint32_t file)
{
    bool ok = true;
    while (ok && lines->numbers.count <= file)
        ok = vec_push(&lines->numbers, 0);
    if (ok && !lines->numbers.items[file] && (ok = vec_push(&lines->files, file)))
        lines->numbers.items[file] = (uint32_t)lines->files.count;
    lines->program.failed |= !ok;
    return ok ? lines->numbers.items[file] : 0;
}

static void put_operation(struct buffer *out, uint8_t opcode, uint64_t operand)
{
    put_u8(out, opcode);
    put_varint(out, operand);
}

static void close_sequence(struct line_writer *lines)
{
    if (lines->state.is_open) {
        put_operation(&lines->program, DW_LNS_advance_pc, lines->state.end - lines->state.address);
        put_bytes(&lines->program, (uint8_t[]){0, 1, DW_LNE_end_sequence}, 3);
    }
    lines->state.is_open = false;
}

/* Its file is always set, since readers disagree on which it starts with. */
static void open_sequence(struct line_writer *lines, uint64_t address)
{
    put_bytes(&lines->program,
              (uint8_t[]){0, (uint8_t)(1 + lines->target->address_size), DW_LNE_set_address}, 3);
    put_address(lines->target, &lines->program, address);
    lines->state = (struct line_state){address, address, 0, 1, 0, true};
}

static void put_discriminator(struct buffer *out, uint32_t discriminator)
{
    put_bytes(out, (uint8_t[]){0, 0, DW_LNE_set_discriminator}, 3);
    size_t start = out->size - 1;
    put_varint(out, discriminator);
    if (!out->failed)
        out->data[start - 1] = (uint8_t)(out->size - start);
}

static void put_row(struct line_writer *lines, const struct tree_line *row)
{
    struct buffer *out = &lines->program;
    struct line_state *state = &lines->state;
    if (state->end != row->start)
        close_sequence(lines);
    if (!state->is_open)
        open_sequence(lines, row->start);
    uint32_t file = lines_file_number(lines, row->file);
    if (file != state->file)
        put_operation(out, DW_LNS_set_file, file);
    if (row->column != state->column)
        put_operation(out, DW_LNS_set_column, row->column);
    if (row->discriminator)
        put_discriminator(out, row->discriminator);
    int64_t step = (int64_t)row->line - state->line;
    if (step < LINE_BASE || step >= LINE_BASE + LINE_RANGE) {
        put_u8(out, DW_LNS_advance_line);
        put_signed(out, step);
        step = 0;
    }
    uint64_t opcode = (uint64_t)(step - LINE_BASE) + OPCODE_BASE,
             distance = row->start - state->address;
    if (distance > (UINT8_MAX - opcode) / LINE_RANGE) {
        put_operation(out, DW_LNS_advance_pc, distance);
        distance = 0;
    }
    put_u8(out, (uint8_t)(opcode + distance * LINE_RANGE));
    *state = (struct line_state){row->start, row->end, file, row->line, row->column, true};
}

/* An inlined call has no instruction of its own. A row of no length lets a debugger stop at its
 * line. */
static void put_call_rows(struct line_writer *lines, const struct function_tree *tree,
                          size_t number)
{
    const struct tree_line *row = &tree->lines.items[number];
    size_t end = number + 1 < tree->lines.count ? row[1].first_call : tree->calls.count;
    for (size_t i = row->first_call; i < end; i++) {
        const struct swept_frame *site = &tree->calls.items[i].site;
        if (site->line && site->file == row->file && site->line != row->line)
            put_row(lines, &(struct tree_line){row->start, row->start, site->file, site->line,
                                               .column = site->column});
    }
}

void lines_add(struct line_writer *lines, const struct function_tree *tree)
{
    for (size_t i = 0; i < tree->lines.count; i++) {
        const struct tree_line *row = &tree->lines.items[i];
        if (!row->file && !row->line)
            continue;
        put_call_rows(lines, tree, i);
        put_row(lines, row);
    }
    /* Readers doubt a sequence that starts where linkers put discarded code. */
    if (tree->lines.items[0].start <= 1)
        close_sequence(lines);
}

/* Directory 0 is empty, for paths that would not be the same when put together again. */
static void put_file(const struct line_writer *lines, uint32_t file, struct intern *directories,
                     struct buffer *out)
{
    const char *path = file ? lines->sweep->files.items[file - 1] : "", *slash = strrchr(path, '/');
    uint32_t directory = 0;
    bool is_new;
    if (slash && slash > path && slash[1] && slash[-1] != '/' && slash[1] != '\\' &&
        slash[2] != ':') {
        directory = intern_add(
            directories, (struct bytes){(const uint8_t *)path, (size_t)(slash - path)}, &is_new);
        out->failed |= !directory;
        path = slash + 1;
    }
    put_bytes(out, path, strlen(path) + 1);
    put_varint(out, directory);
}

/* File 0 is not used, since some readers take it for none. */
static void put_files(const struct line_writer *lines, struct buffer *out)
{
    struct intern directories = {0};
    struct buffer files = {0};
    put_bytes(&files, "<none>\0", sizeof("<none>\0"));
    for (size_t i = 0; i < lines->files.count; i++)
        put_file(lines, lines->files.items[i], &directories, &files);
    put_bytes(out, (uint8_t[]){1, DW_LNCT_path, DW_FORM_string}, 3);
    put_varint(out, directories.ends.count + 1);
    put_u8(out, 0);
    for (uint32_t i = 1; i <= directories.ends.count; i++) {
        struct bytes directory = intern_key(&directories, i);
        put_bytes(out, directory.data, directory.size);
        put_u8(out, 0);
    }
    put_bytes(out,
              (uint8_t[]){2, DW_LNCT_path, DW_FORM_string, DW_LNCT_directory_index, DW_FORM_udata},
              5);
    put_varint(out, lines->files.count + 1);
    put_bytes(out, files.data, files.size);
    out->failed |= files.failed;
    intern_clear(&directories);
    free(files.data);
}

void lines_finish(struct line_writer *lines, struct buffer *out)
{
    static const uint8_t settings[] = {1, 1, 1, (uint8_t)LINE_BASE, LINE_RANGE, OPCODE_BASE};
    static const uint8_t operand_counts[OPCODE_BASE - 1] = {0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1};
    const struct target *target = lines->target;
    close_sequence(lines);
    size_t unit = open_length(target, out);
    put_word(target, out, 5, 2);
    put_bytes(out, (uint8_t[]){target->address_size, 0}, 2);
    size_t header = open_length(target, out);
    put_bytes(out, settings, sizeof(settings));
    put_bytes(out, operand_counts, sizeof(operand_counts));
    put_files(lines, out);
    close_length(target, out, header);
    put_bytes(out, lines->program.data, lines->program.size);
    close_length(target, out, unit);
    out->failed |= lines->program.failed;
    buffer_reset(&lines->program);
    while (lines->files.count)
        lines->numbers.items[lines->files.items[--lines->files.count]] = 0;
}

void lines_clear(struct line_writer *lines)
{
    free(lines->files.items);
    free(lines->numbers.items);
    free(lines->program.data);
}
