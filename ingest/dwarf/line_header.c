#include "ingest/dwarf/line_header.h"

#include <dwarf.h>

#include "ingest/dwarf/forms.h"
#include "schema/blocks/block.h"

struct header_reader {
    struct reader reader;
    const struct debug_bytes *bytes, *shared;
    struct line_header *header;
};

bool line_header_add_file(struct line_header *header, const char *name, struct reader *reader)
{
    struct line_file file = {name, (uint32_t)read_varint(reader), 0};
    read_varint(reader); /* time */
    read_varint(reader); /* size */
    return vec_push(&header->files, file);
}

static bool read_old_tables(struct reader *reader, struct line_header *header)
{
    bool ok = vec_push(&header->directories, "") && vec_push(&header->files, (struct line_file){0});
    for (const char *name; ok && *(name = read_string(reader));)
        ok = vec_push(&header->directories, name);
    for (const char *name; ok && *(name = read_string(reader));)
        ok = line_header_add_file(header, name, reader);
    return ok;
}

static const char *read_path(struct header_reader *in, uint64_t form)
{
    if (form == DW_FORM_string)
        return read_string(&in->reader);
    uint64_t offset = form_read(&in->reader, form, in->header->encoding);
    if (form == DW_FORM_line_strp || form == DW_FORM_strp)
        return string_table_get(in->bytes->of[form == DW_FORM_strp ? DEBUG_STR : DEBUG_LINE_STR],
                                offset);
    if (form == DW_FORM_strp_sup || form == DW_FORM_GNU_strp_alt)
        return string_table_get(in->shared->of[DEBUG_STR], offset);
    return NULL;
}

static bool read_table(struct header_reader *in, bool of_files)
{
    struct reader *reader = &in->reader;
    struct {
        uint64_t content, form;
    } fields[UINT8_MAX];
    size_t field_count = read_u8(reader);
    for (size_t i = 0; i < field_count; i++) {
        fields[i].content = read_varint(reader);
        fields[i].form = read_varint(reader);
    }
    uint64_t count = read_varint(reader);
    if (count > reader_left(reader))
        reader_fail(reader);
    for (; count && !reader->failed; count--) {
        struct line_file entry = {0};
        for (size_t i = 0; i < field_count; i++) {
            if (fields[i].content == DW_LNCT_path)
                entry.name = read_path(in, fields[i].form);
            else if (fields[i].content == DW_LNCT_directory_index)
                entry.directory = (uint32_t)form_read(reader, fields[i].form, in->header->encoding);
            else
                form_read(reader, fields[i].form, in->header->encoding);
        }
        if (of_files ? !vec_push(&in->header->files, entry)
                     : !vec_push(&in->header->directories, entry.name ?: ""))
            return false;
    }
    return true;
}

enum fault line_header_read(const struct debug_bytes *bytes, const struct debug_bytes *shared,
                            uint64_t offset, uint8_t address_size, struct line_header *ret)
{
    struct reader section = reader_at(bytes->of[DEBUG_LINE], offset, bytes->big_endian);
    struct reader table = read_measured(&section, &ret->encoding.offset_size);
    uint64_t version = read_uint(&table, 2);
    if (version < 2 || version > 5)
        return FAULT_CORRUPT;
    ret->encoding.version = (uint8_t)version;
    ret->encoding.address_size = address_size;
    read_bytes(&table, version == 5 ? 2 : 0); /* the address and segment sizes */
    struct bytes rest = read_bytes(&table, read_uint(&table, ret->encoding.offset_size));
    ret->program = table;

    struct header_reader in = {reader_at(rest, 0, bytes->big_endian), bytes, shared, ret};
    ret->instruction_size = read_u8(&in.reader);
    ret->operations_per_instruction = version >= 4 ? read_u8(&in.reader) : 1;
    read_u8(&in.reader); /* default_is_stmt */
    ret->line_base = (int8_t)read_u8(&in.reader);
    ret->line_range = read_u8(&in.reader);
    ret->opcode_base = read_u8(&in.reader);
    ret->operand_counts = read_bytes(&in.reader, ret->opcode_base - 1U);
    if (version == 5 ? !read_table(&in, false) || !read_table(&in, true)
                     : !read_old_tables(&in.reader, ret))
        return FAULT_NOMEM;
    return table.failed || in.reader.failed || !ret->line_range ? FAULT_CORRUPT : FAULT_NONE;
}

void line_header_clear(struct line_header *header)
{
    free(header->directories.items);
    free(header->files.items);
    *header = (struct line_header){0};
}

/* Cross-compilers on Windows write drive letters. */
static bool is_absolute(const char *path)
{
    bool has_drive = (path[0] | 0x20) >= 'a' && (path[0] | 0x20) <= 'z' && path[1] == ':';
    const char *root = has_drive ? path + 2 : path;
    return root[0] == '/' || (root[0] == '\\' && (has_drive || root[1] == '\\'));
}

static void append(struct buffer *path, const char *part)
{
    if (is_absolute(part))
        path->size = 0;
    if (*part && path->size && path->data[path->size - 1] != '/')
        put_u8(path, '/');
    put_bytes(path, part, strnlen(part, TEXT_MAX_SIZE));
}

/* The parts are joined as they are: resolving ".." by spelling goes wrong across links. */
void line_header_path(const struct line_header *header, const struct line_file *file,
                      struct buffer *ret)
{
    buffer_reset(ret);
    /* In DWARF 5, directory 0 is the compilation directory, even if it is relative. */
    bool is_first = header->encoding.version == 5 && !file->directory;
    const char *directory = file->directory < header->directories.count
                                ? header->directories.items[file->directory]
                                : "";
    if (header->compilation_directory && (!is_first || !*directory))
        append(ret, header->compilation_directory);
    append(ret, directory);
    append(ret, file->name);
}
