#include "schema/blocks/directory.h"

#include "schema/base/hash.h"

enum {
    KINDS,
    CHECKSUM,
    KEY,
    SEGMENTS,
    SECTIONS,
    FINGERPRINT,
    LAYOUTS,
    MISSING_PARTS,
    MARKS,
    LIKENESS,
    ROWS,
    HEADER,
    SONAME,
    COLUMNS
};
enum { CHECKSUM_SIZE = 4 };

static void put_segments(struct buffer *column, const struct segment *segments, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        put_varint(column, segments[i].address);
        put_varint(column, segments[i].offset);
        put_varint(column, segments[i].file_size);
        put_varint(column, segments[i].memory_size);
        put_varint(column, segments[i].flags);
        put_varint(column, segments[i].alignment);
    }
}

static void put_fingerprint(struct buffer *column, const struct fingerprint *fingerprint)
{
    put_varint(column, fingerprint->elf_type);
    put_varint(column, fingerprint->id_is_hashed);
    put_varint(column, fingerprint->code);
    put_varint(column, fingerprint->functions);
    put_varint(column, fingerprint->symtab);
    put_varint(column, fingerprint->dynsym);
    put_varint(column, fingerprint->files);
    put_varint(column, fingerprint->dwarf_size);
}

static void put_header(struct buffer *column, const struct directory *directory)
{
    const struct elf_header *header = &directory->header;
    const uint64_t fields[] = {header->elf_class, header->byte_order, header->machine,
                               header->abi,       header->flags,      header->entry};
    for (size_t i = 0; header->elf_class && i < COUNT_OF(fields); i++)
        put_varint(column, fields[i]);
    size_t count = header->elf_class ? directory->section_count : 0;
    const struct section *sections = directory->sections;
    while (count && sections[count - 1].number == (count > 1 ? sections[count - 2].number : 0) + 1)
        count--;
    for (size_t i = 0; i < count; i++)
        put_varint(column, sections[i].number - (i ? sections[i - 1].number : 0) - 1);
}

/* Sections beyond the column's end follow the one before. */
static bool read_header(struct reader *column, struct directory *directory)
{
    struct elf_header *header = &directory->header;
    uint64_t *fields[] = {&header->elf_class, &header->byte_order, &header->machine,
                          &header->abi,       &header->flags,      &header->entry};
    if (!reader_left(column))
        return true;
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        *fields[i] = read_varint(column);
    for (uint32_t i = 0, number = 0; i < directory->section_count; i++)
        directory->sections[i].number = number +=
            1 + (reader_left(column) ? (uint32_t)read_varint(column) : 0);
    return !column->failed && !reader_left(column);
}

/* The blocks that have one come first. Each is told from the one before. */
static uint32_t marked_blocks(const struct directory *directory)
{
    return directory_is_packed(directory) ? directory->first[BLOCK_UNWIND] : 0;
}

static void put_marks(struct buffer *column, const struct directory *directory)
{
    for (uint32_t i = 0, mark = 0; i < marked_blocks(directory); mark = directory->blocks[i++].mark)
        put_varint(column, zigzag(directory->blocks[i].mark - mark));
}

static bool read_marks(struct reader *column, struct directory *directory)
{
    for (uint32_t i = 0, mark = 0; i < marked_blocks(directory); i++) {
        directory->blocks[i].mark = mark += unzigzag(read_varint(column));
        enum block_kind kind = directory_kind(directory, i);
        if ((kind == BLOCK_FUNCTIONS || kind == BLOCK_FILES) &&
            mark >= directory_count(directory, kind))
            return false;
    }
    return !column->failed;
}

/* Blocks beyond the column's end are in their own rows. */
static void put_rows(struct buffer *column, const struct directory *directory)
{
    uint32_t count = directory->first[BLOCK_KINDS];
    while (count && directory->blocks[count - 1].row == count - 1)
        count--;
    for (uint32_t i = 0; i < count; i++)
        put_varint(column, zigzag(directory->blocks[i].row - i));
}

/* No two blocks may have one row. Until the marks are read, they say which rows are taken. */
static bool read_rows(struct reader *column, struct directory *directory)
{
    struct block_entry *blocks = directory->blocks;
    uint32_t count = directory_total(directory);
    for (uint32_t i = 0; i < count; i++)
        blocks[i].mark = 0;
    for (uint32_t i = 0; i < count; i++) {
        blocks[i].row = i + (reader_left(column) ? unzigzag(read_varint(column)) : 0);
        if (blocks[i].row >= count || blocks[blocks[i].row].mark++)
            return false;
    }
    return !column->failed && !reader_left(column);
}

enum fault directory_encode(struct packer *packer, const struct directory *directory,
                            struct buffer *ret)
{
    struct buffer *columns = packer->columns;
    for (enum block_kind kind = 0; kind < BLOCK_KINDS; kind++) {
        uint64_t key = 0;
        put_varint(&columns[KINDS], directory_count(directory, kind));
        for (uint32_t i = directory->first[kind]; i < directory->first[kind + 1]; i++) {
            put_uint(&columns[CHECKSUM], directory->blocks[i].checksum, CHECKSUM_SIZE);
            put_varint(&columns[KEY], directory->blocks[i].key - key);
            key = directory->blocks[i].key;
        }
    }
    put_segments(&columns[SEGMENTS], directory->segments, directory->segment_count);
    for (size_t i = 0; i < directory->section_count; i++) {
        const struct section *section = &directory->sections[i];
        put_varint(&columns[SECTIONS], section->address);
        put_varint(&columns[SECTIONS], section->size);
        put_varint(&columns[SECTIONS], section->flags);
        put_bytes(&columns[SECTIONS], section->name, strlen(section->name) + 1);
    }
    put_fingerprint(&columns[FINGERPRINT], &directory->fingerprint);
    for (size_t i = 0; i < directory->layout_count; i++) {
        const struct segment_table *layout = &directory->layouts[i];
        put_varint(&columns[LAYOUTS], layout->count);
        put_segments(&columns[LAYOUTS], layout->segments, layout->count);
    }
    for (size_t i = 0; i < directory->missing_part_count; i++)
        put_varint(&columns[MISSING_PARTS], directory->missing_parts[i]);
    put_marks(&columns[MARKS], directory);
    for (size_t i = 0; directory->has_likeness && i < LIKENESS_SIZE; i++)
        put_uint(&columns[LIKENESS], directory->likeness[i], sizeof(uint32_t));
    put_rows(&columns[ROWS], directory);
    put_header(&columns[HEADER], directory);
    if (directory->soname)
        put_text(&columns[SONAME], directory->soname);
    return packer_finish(packer, COLUMNS, ret);
}

static struct segment read_segment(struct reader *reader)
{
    struct segment segment;
    segment.address = read_varint(reader);
    segment.offset = read_varint(reader);
    segment.file_size = read_varint(reader);
    segment.memory_size = read_varint(reader);
    segment.flags = read_varint(reader);
    segment.alignment = read_varint(reader);
    return segment;
}

static struct section read_section(struct reader *reader)
{
    struct section section = {0};
    section.address = read_varint(reader);
    section.size = read_varint(reader);
    section.flags = read_varint(reader);
    section.name = read_string(reader);
    return section;
}

/* Fields beyond the column's end read as 0. */
static struct fingerprint read_fingerprint(struct reader *reader)
{
    uint64_t fields[8] = {0};
    for (size_t i = 0; i < COUNT_OF(fields) && reader_left(reader); i++)
        fields[i] = read_varint(reader);
    return (struct fingerprint){fields[0], fields[1], fields[2], fields[3],
                                fields[4], fields[5], fields[6], fields[7]};
}

static bool measure_layouts(struct reader reader, size_t *ret_layouts, size_t *ret_segments)
{
    for (; reader_left(&reader); ++*ret_layouts) {
        uint64_t count = read_varint(&reader);
        if (count > reader_left(&reader))
            return false;
        for (uint64_t i = 0; i < count; i++)
            read_segment(&reader);
        *ret_segments += count;
    }
    return !reader.failed;
}

/* Their segments go to `room`. */
static void decode_layouts(struct reader *reader, struct directory *directory, struct segment *room)
{
    for (size_t i = 0; i < directory->layout_count; i++) {
        size_t count = read_varint(reader);
        directory->layouts[i] = (struct segment_table){room, count};
        for (size_t k = 0; k < count; k++)
            *room++ = read_segment(reader);
    }
}

/* Fill in the counts and the fingerprint. */
static bool measure(struct reader *columns, struct directory *ret)
{
    size_t blocks_left = reader_left(&columns[CHECKSUM]) / CHECKSUM_SIZE;
    for (enum block_kind kind = 0; kind < BLOCK_KINDS; kind++) {
        uint64_t count = reader_left(&columns[KINDS]) ? read_varint(&columns[KINDS]) : 0;
        if (count > blocks_left)
            return false;
        blocks_left -= count;
        ret->first[kind + 1] = ret->first[kind] + (uint32_t)count;
    }
    ret->unknown_blocks = (uint32_t)blocks_left;
    struct reader segments = columns[SEGMENTS], sections = columns[SECTIONS];
    for (; reader_left(&segments); ret->segment_count++)
        read_segment(&segments);
    for (; reader_left(&sections); ret->section_count++)
        read_section(&sections);
    struct reader parts = columns[MISSING_PARTS];
    for (; reader_left(&parts); ret->missing_part_count++)
        read_varint(&parts);
    ret->has_likeness = reader_left(&columns[LIKENESS]) == sizeof(ret->likeness);
    for (size_t i = 0; ret->has_likeness && i < LIKENESS_SIZE; i++)
        ret->likeness[i] = (uint32_t)read_uint(&columns[LIKENESS], sizeof(uint32_t));
    ret->fingerprint = read_fingerprint(&columns[FINGERPRINT]);
    ret->has_additions = ret->unknown_blocks || reader_left(&columns[FINGERPRINT]) ||
                         columns_follow(columns, COLUMNS);
    return !columns[KINDS].failed && !segments.failed && !sections.failed && !parts.failed &&
           !columns[FINGERPRINT].failed;
}

static bool decode_entries(struct reader *columns, struct directory *directory)
{
    for (enum block_kind kind = 0; kind < BLOCK_KINDS; kind++) {
        uint64_t key = 0;
        for (uint32_t i = directory->first[kind]; i < directory->first[kind + 1]; i++) {
            if (__builtin_add_overflow(key, read_varint(&columns[KEY]), &key))
                return false;
            directory->blocks[i].key = key;
        }
    }
    if (!read_rows(&columns[ROWS], directory))
        return false;
    for (uint32_t i = 0; i < directory_total(directory); i++) {
        directory->blocks[i].checksum = (uint32_t)read_uint(&columns[CHECKSUM], CHECKSUM_SIZE);
        directory->blocks[i].mark = 0;
    }
    return !columns[KEY].failed && read_marks(&columns[MARKS], directory);
}

enum fault directory_decode(struct reader *columns, struct directory **ret, size_t *ret_size)
{
    struct directory counts = {0};
    if (!measure(columns, &counts))
        return FAULT_CORRUPT;
    size_t all_segments = counts.segment_count;
    if (!measure_layouts(columns[LAYOUTS], &counts.layout_count, &all_segments))
        return FAULT_CORRUPT;

    size_t text_size = reader_left(&columns[SECTIONS]), soname_size = reader_left(&columns[SONAME]);
    size_t size = sizeof(counts) + directory_total(&counts) * sizeof(struct block_entry) +
                  all_segments * sizeof(struct segment) +
                  counts.layout_count * sizeof(struct segment_table) +
                  counts.missing_part_count * sizeof(uint64_t) +
                  counts.section_count * sizeof(struct section) + text_size + soname_size + 1;
    struct directory *directory = malloc(size);
    if (!directory)
        return FAULT_NOMEM;
    *directory = counts;
    directory->blocks = (struct block_entry *)(directory + 1);
    directory->segments = (struct segment *)(directory->blocks + directory_total(&counts));
    directory->layouts = (struct segment_table *)(directory->segments + all_segments);
    directory->missing_parts = (uint64_t *)(directory->layouts + counts.layout_count);
    directory->sections = (struct section *)(directory->missing_parts + counts.missing_part_count);
    if (!decode_entries(columns, directory)) {
        free(directory);
        return FAULT_CORRUPT;
    }
    for (size_t i = 0; i < counts.segment_count; i++)
        directory->segments[i] = read_segment(&columns[SEGMENTS]);
    decode_layouts(&columns[LAYOUTS], directory, directory->segments + counts.segment_count);
    for (size_t i = 0; i < counts.missing_part_count; i++)
        directory->missing_parts[i] = read_varint(&columns[MISSING_PARTS]);

    /* The names point into a copy of their column. */
    void *copy =
        memcpy(directory->sections + counts.section_count, columns[SECTIONS].at, text_size);
    struct reader sections = reader_at((struct bytes){copy, text_size}, 0, false);
    for (size_t i = 0; i < counts.section_count; i++)
        directory->sections[i] = read_section(&sections);
    if (soname_size) {
        char *soname = memcpy((char *)copy + text_size, columns[SONAME].at, soname_size);
        soname[soname_size] = 0;
        directory->soname = soname;
    }
    if (!read_header(&columns[HEADER], directory)) {
        free(directory);
        return FAULT_CORRUPT;
    }
    *ret = directory;
    *ret_size = size;
    return FAULT_NONE;
}

enum fault directory_load(struct unpacker *unpacker, struct bytes stored, uint64_t digest,
                          struct directory **ret, size_t *ret_size)
{
    if (hash64(stored.data, stored.size, 0) != digest)
        return FAULT_CORRUPT;
    enum fault fault = unpacker_open(unpacker, stored);
    return fault ? fault : directory_decode(unpacker->columns, ret, ret_size);
}

struct interval block_interval(const struct directory *directory, enum block_kind kind,
                               uint32_t number)
{
    const struct block_entry *entries = directory->blocks + directory->first[kind];
    uint64_t first = entries[number].key;
    return (struct interval){first, number + 1 < directory_count(directory, kind)
                                        ? MAX(entries[number + 1].key, first + 1) - 1
                                        : UINT64_MAX};
}
