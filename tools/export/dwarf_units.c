#include "tools/export/dwarf_units.h"

#include <dwarf.h>

#include "ext/include/symlite.h"
#include "schema/base/words.h"
#include "schema/names/demangle.h"
#include "tools/export/dwarf_forms.h"

/* A unit ends with its source file once it has the first many rows, and else at the second. */
enum { FEW_ROWS = 2048, MANY_ROWS = 8192, MAX_PADDING = 4096 };

/* Where the first attributes of a unit's DIE are. */
enum { AT_CODE = 12, AT_LANGUAGE, AT_RANGES };

static struct buffer *info_of(const struct unit_writer *units)
{
    return &units->piece->sections[PIECE_INFO];
}

static void put_string(struct unit_writer *units, uint32_t offset)
{
    put_offset(units->target, units->piece, PIECE_STRINGS, offset);
}

void units_start(struct unit_writer *units, const struct target *target,
                 const struct code_sweep *sweep, struct dwarf_piece *piece)
{
    *units = (struct unit_writer){target, sweep, piece, .lines = {target, .sweep = sweep}};
}

static const char *path_of(const struct unit_writer *units, uint32_t file)
{
    return file ? units->sweep->files.items[file - 1] : "<unknown>";
}

static void put_version(const struct unit_writer *units, struct buffer *out, unsigned version)
{
    put_word(units->target, out, version, 2);
}

static void open_unit(struct unit_writer *units, uint32_t file)
{
    const struct target *target = units->target;
    struct buffer *info = info_of(units), *lists = &units->piece->sections[PIECE_RANGES];
    if (!lists->size) {
        open_length(target, lists);
        put_version(units, lists, 5);
        put_bytes(lists, (uint8_t[]){target->address_size, 0, 0, 0, 0, 0}, 6);
    }
    units->number++;
    units->is_open = true;
    units->has_functions = units->is_joined = false;
    units->row_count = units->ranges.count = 0;
    units->file = file;
    struct bytes path = bytes_of_string(path_of(units, file));
    units->language = take_suffix(&path, ".rs") ? DW_LANG_Rust : DW_LANG_C99;
    lines_file_number(&units->lines, file);

    units->start = open_length(target, info);
    put_version(units, info, 5);
    put_bytes(info, (uint8_t[]){DW_UT_compile, target->address_size, 0, 0, 0, 0, 0, 0}, 8);
    put_offset(target, units->piece, PIECE_RANGES, 0);
    put_offset(target, units->piece, PIECE_LINE, units->piece->sections[PIECE_LINE].size);
    put_address(target, info, 0);
    put_string(units, names_string(&units->names, "symlite " SYMLITE_VERSION));
    put_string(units, names_string(&units->names, path_of(units, file)));
}

/* *base is that of the list so far, or UINT64_MAX. */
static void put_range(const struct unit_writer *units, const struct call_range *range,
                      uint64_t *base)
{
    struct buffer *out = &units->piece->sections[PIECE_RANGES];
    if (range->start < *base) {
        put_u8(out, DW_RLE_base_address);
        put_address(units->target, out, *base = range->start);
    }
    put_u8(out, DW_RLE_offset_pair);
    put_varint(out, range->start - *base);
    put_varint(out, range->end - *base);
}

static void put_unit_ranges(struct unit_writer *units)
{
    const struct target *target = units->target;
    struct buffer *index = &units->piece->sections[PIECE_ADDRESS_INDEX],
                  *lists = &units->piece->sections[PIECE_RANGES];
    patch_word(target, info_of(units), units->start + AT_RANGES, lists->size, 4);
    size_t length = open_length(target, index);
    put_version(units, index, 2);
    put_offset(target, units->piece, PIECE_INFO, units->start);
    put_bytes(index, (uint8_t[]){target->address_size, 0, 0, 0, 0, 0}, 6);
    uint64_t base = UINT64_MAX;
    for (size_t i = 0; i < units->ranges.count; i++) {
        const struct call_range *range = &units->ranges.items[i];
        put_range(units, range, &base);
        put_address(target, index, range->start);
        put_address(target, index, range->end - range->start);
    }
    put_u8(lists, DW_RLE_end_of_list);
    put_address(target, index, 0);
    put_address(target, index, 0);
    close_length(target, index, length);
}

static void close_unit(struct unit_writer *units)
{
    struct buffer *info = info_of(units);
    if (!units->is_open)
        return;
    if (units->has_functions)
        put_u8(info, 0);
    patch_word(units->target, info, units->start + AT_CODE,
               die_code(DIE_UNIT, units->has_functions), 1);
    patch_word(units->target, info, units->start + AT_LANGUAGE, units->language, 1);
    close_length(units->target, info, units->start);
    put_unit_ranges(units);
    lines_finish(&units->lines, &units->piece->sections[PIECE_LINE]);
    units->is_open = false;
}

/* It is known by its scopes, as DIEs around it. */
static void put_origin(struct unit_writer *units, const struct swept_function *function,
                       struct origin *origin)
{
    struct buffer *info = info_of(units);
    if (function->linkage_name && !origin->unit)
        origin->name = names_qualify(&units->names, function->linkage_name);
    if (function->linkage_name && units->language == DW_LANG_C99 &&
        is_mangled(function->linkage_name))
        units->language = DW_LANG_C_plus_plus;
    const uint32_t *parts = units->names.parts.items;
    uint32_t scopes = origin->name.count ? origin->name.count - 1 : 0;
    for (uint32_t i = 0; i < scopes; i++) {
        put_u8(info, die_code(DIE_NAMESPACE, HAS_CHILDREN));
        put_string(units, parts[origin->name.first + i]);
    }
    origin->unit = units->number;
    origin->offset = (uint32_t)(info->size - units->start);
    put_u8(info, die_code(DIE_ORIGIN, (origin->name.count ? HAS_NAME : 0U) |
                                          (function->decl_file ? HAS_FILE : 0U) |
                                          (function->decl_line ? HAS_LINE : 0U)));
    if (origin->name.count) {
        put_string(units, parts[origin->name.first + scopes]);
        put_string(units, origin->name.linkage_name);
    }
    if (function->decl_file)
        put_varint(info, lines_file_number(&units->lines, function->decl_file));
    if (function->decl_line)
        put_varint(info, function->decl_line);
    for (; scopes; scopes--)
        put_u8(info, 0);
}

static void put_call(struct unit_writer *units, const struct function_tree *tree, uint32_t number)
{
    struct buffer *info = info_of(units), *lists = &units->piece->sections[PIECE_RANGES];
    const struct call *call = &tree->calls.items[number];
    const struct call_range *range = first_range(tree, call);
    unsigned flags = (call->first_child ? HAS_CHILDREN : 0U) | (range->next ? HAS_RANGES : 0U) |
                     (call->site.file ? HAS_FILE : 0U) |
                     (call->site.discriminator ? HAS_DISCRIMINATOR : 0U);
    put_u8(info, die_code(number ? DIE_CALL : DIE_FUNCTION, flags));
    put_word(units->target, info, units->origins.items[call->function].offset, 4);
    if (range->next) {
        put_offset(units->target, units->piece, PIECE_RANGES, lists->size);
        for (uint64_t base = UINT64_MAX; range; range = next_range(tree, range))
            put_range(units, range, &base);
        put_u8(lists, DW_RLE_end_of_list);
    } else {
        put_address(units->target, info, range->start);
        put_varint(info, range->end - range->start);
    }
    if (!number)
        return;
    if (call->site.file)
        put_varint(info, lines_file_number(&units->lines, call->site.file));
    put_varint(info, call->site.line);
    put_varint(info, call->site.column);
    if (call->site.discriminator)
        put_varint(info, call->site.discriminator);
}

static void put_function(struct unit_writer *units, const struct function_tree *tree)
{
    struct buffer *info = info_of(units);
    while (!info->failed && units->origins.count < units->sweep->functions.count)
        info->failed = !vec_push(&units->origins, (struct origin){0});
    if (info->failed)
        return;
    for (size_t i = 0; i < tree->calls.count; i++) {
        uint32_t function = tree->calls.items[i].function;
        if (units->origins.items[function].unit != units->number)
            put_origin(units, &units->sweep->functions.items[function],
                       &units->origins.items[function]);
    }
    uint32_t call = 0, depth = 0;
    do {
        put_call(units, tree, call);
        uint32_t before = depth;
        for (call = tree_next_call(tree, call, &depth); before > depth; before--)
            put_u8(info, 0);
    } while (call);
    units->has_functions = true;
}

/* The padding between its functions counts as the unit's, which keeps the index short. */
static bool add_unit_ranges(struct unit_writer *units, const struct function_tree *tree)
{
    const struct call_range *range = first_range(tree, tree->calls.items);
    if (units->is_joined &&
        range->start - units->ranges.items[units->main_range].end < MAX_PADDING) {
        units->ranges.items[units->main_range].end = range->end;
        range = next_range(tree, range);
    } else {
        units->main_range = units->ranges.count;
    }
    for (; range; range = next_range(tree, range))
        if (!vec_push(&units->ranges, *range))
            return units->is_joined = false;
    return units->is_joined = true;
}

void units_add(struct unit_writer *units, const struct function_tree *tree, bool has_die)
{
    uint32_t file = units->sweep->functions.items[tree->calls.items[0].function].decl_file
                        ?: tree->lines.items[0].file;
    if (units->row_count >= (file == units->file ? MANY_ROWS : FEW_ROWS))
        close_unit(units);
    if (!units->is_open)
        open_unit(units, file);
    units->row_count += tree->lines.count;
    info_of(units)->failed |= !add_unit_ranges(units, tree);
    if (has_die)
        put_function(units, tree);
    lines_add(&units->lines, tree);
}

void units_finish(struct unit_writer *units)
{
    close_unit(units);
    if (units->number)
        close_length(units->target, &units->piece->sections[PIECE_RANGES], 0);
    units->piece->sections[PIECE_STRINGS] = names_finish(&units->names);
    lines_clear(&units->lines);
    free(units->origins.items);
    free(units->ranges.items);
}
