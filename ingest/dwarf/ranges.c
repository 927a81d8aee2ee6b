#include "ingest/dwarf/ranges.h"

struct list_reader {
    const struct address_context *context;
    struct reader reader;
    uint64_t base;
    uint32_t owner;
    spans *out;
    bool no_memory;
};

static uint64_t highest_address(const struct address_context *context)
{
    unsigned size = context->encoding.address_size;
    return size < 8 ? (UINT64_C(1) << 8 * size) - 1 : UINT64_MAX;
}

static struct bytes from_offset(struct bytes bytes, uint64_t offset)
{
    struct reader reader = reader_at(bytes, offset, false);
    return read_bytes(&reader, reader_left(&reader));
}

bool address_at_index(const struct address_context *context, uint64_t index, uint64_t *ret)
{
    size_t size = context->encoding.address_size;
    struct reader reader = reader_at(context->addresses, MIN(index, UINT32_MAX) * size,
                                     context->handle->bytes.big_endian);
    *ret = read_uint(&reader, size);
    return !reader.failed;
}

/* An index outside the table fails `list`. */
static uint64_t indexed_address(struct list_reader *list, uint64_t index)
{
    uint64_t address;
    if (!address_at_index(list->context, index, &address))
        reader_fail(&list->reader);
    return address;
}

static bool is_indexed(const struct attribute_value *attribute)
{
    unsigned form = attribute->form;
    return form == DW_FORM_addrx || form == DW_FORM_GNU_addr_index ||
           (form >= DW_FORM_addrx1 && form <= DW_FORM_addrx4);
}

static uint64_t attribute_address(struct list_reader *list, struct attributes *die,
                                  enum attribute which)
{
    const struct attribute_value *attribute = attribute_get(die, which);
    if (!attribute)
        return 0;
    if (is_indexed(attribute))
        return indexed_address(list, attribute_raw(die, which));
    if (attribute->form == DW_FORM_addr)
        return attribute_raw(die, which);
    list->reader.failed = true;
    return 0;
}

static struct list_reader list_reader_of(const struct address_context *context, uint32_t owner,
                                         spans *out)
{
    struct reader none = reader_at((struct bytes){0}, 0, context->handle->bytes.big_endian);
    return (struct list_reader){context, none, context->base, owner, out, false};
}

void address_context_init(struct address_context *context, const struct handle *handle,
                          struct encoding encoding, struct attributes *unit)
{
    const struct bytes *of = handle->bytes.of;
    *context = (struct address_context){
        .handle = handle,
        .encoding = encoding,
        .addresses = from_offset(of[DEBUG_ADDR], attribute_raw(unit, AT_ADDR_BASE)),
        .lists = of[encoding.version >= 5 ? DEBUG_RNGLISTS : DEBUG_RANGES],
        .list_table = attribute_raw(unit, AT_RNGLISTS_BASE),
    };
    struct list_reader list = list_reader_of(context, 0, NULL);
    context->base = attribute_address(&list, unit, AT_LOW_PC);
}

void address_context_split(struct address_context *context, const struct handle *handle,
                           struct encoding encoding, struct attributes *skeleton)
{
    if (encoding.version < 5) {
        context->lists = from_offset(context->lists, attribute_raw(skeleton, AT_GNU_RANGES_BASE));
    } else if (handle->bytes.of[DEBUG_RNGLISTS].size) { /* gcc 10 leaves them with the skeleton */
        context->lists = handle->bytes.of[DEBUG_RNGLISTS];
        context->list_table = encoding.offset_size == 8 ? 20 : 12; /* just after the header */
    }
    context->handle = handle;
    context->encoding = encoding;
}

/* Linkers mark what they discarded with the highest address or the one below, or with 0, which only
 * the caller can judge. Whatever wraps around came from such a mark. */
static void add_range(struct list_reader *list, uint64_t base, uint64_t from, uint64_t to)
{
    uint64_t highest = highest_address(list->context);
    if (from >= to || base >= highest - 1 || to > highest - base || base + from >= highest - 1)
        return;
    struct span span = {place_code(list->context->placement, base + from),
                        place_code(list->context->placement, base + to), list->owner};
    list->no_memory |= span.start < span.end && !vec_push(list->out, span);
}

/* Each gives false at the list's end. */
static bool read_old_entry(struct list_reader *list)
{
    size_t size = list->context->encoding.address_size;
    uint64_t from = read_uint(&list->reader, size), to = read_uint(&list->reader, size);
    if (from == highest_address(list->context))
        list->base = to;
    else
        add_range(list, list->base, from, to);
    return from || to;
}

/* gcc starts the list of a call that is inlined at its unit's first byte with an empty range, which
 * reads like the end. The call's entry point tells it from a list that is empty. */
static void skip_false_end(struct list_reader *list, struct attributes *die)
{
    struct list_reader ahead = *list;
    size_t size = list->context->encoding.address_size;
    if (attribute_get(die, AT_ENTRY_PC) && !read_uint(&ahead.reader, size) &&
        !read_uint(&ahead.reader, size) &&
        attribute_address(&ahead, die, AT_ENTRY_PC) == list->base && !ahead.reader.failed)
        list->reader = ahead.reader;
}

static bool read_entry(struct list_reader *list)
{
    struct reader *reader = &list->reader;
    size_t size = list->context->encoding.address_size;
    uint8_t kind = read_u8(reader);
    uint64_t first;
    if (kind == DW_RLE_end_of_list || kind > DW_RLE_start_length) {
        reader->failed |= kind != DW_RLE_end_of_list;
        return false;
    }
    if (kind >= DW_RLE_base_address)
        first = read_uint(reader, size);
    else
        first = kind == DW_RLE_offset_pair ? read_varint(reader)
                                           : indexed_address(list, read_varint(reader));

    if (kind == DW_RLE_base_address || kind == DW_RLE_base_addressx)
        list->base = first;
    else if (kind == DW_RLE_offset_pair)
        add_range(list, list->base, first, read_varint(reader));
    else if (kind == DW_RLE_start_length || kind == DW_RLE_startx_length)
        add_range(list, first, 0, read_varint(reader));
    else if (kind == DW_RLE_start_end)
        add_range(list, 0, first, read_uint(reader, size));
    else
        add_range(list, 0, first, indexed_address(list, read_varint(reader)));
    return true;
}

static void read_low_and_high(struct list_reader *list, struct attributes *die)
{
    uint64_t low = attribute_address(list, die, AT_LOW_PC);
    if (die->of[AT_HIGH_PC].form == DW_FORM_addr || is_indexed(&die->of[AT_HIGH_PC]))
        add_range(list, 0, low, attribute_address(list, die, AT_HIGH_PC));
    else
        add_range(list, low, 0, attribute_number(die, AT_HIGH_PC));
}

enum fault ranges_read(const struct address_context *context, struct attributes *die,
                       uint32_t owner, uint64_t *budget, spans *ret)
{
    struct list_reader list = list_reader_of(context, owner, ret);
    if (attribute_get(die, AT_RANGES)) {
        uint64_t offset = attribute_raw(die, AT_RANGES);
        if (die->of[AT_RANGES].form == DW_FORM_rnglistx) {
            size_t size = context->encoding.offset_size;
            struct reader table =
                reader_at(context->lists, context->list_table, list.reader.big_endian);
            read_bytes(&table, MIN(offset, UINT32_MAX) * size);
            offset = context->list_table + read_uint(&table, size);
            if (table.failed)
                return FAULT_CORRUPT;
        }
        list.reader = reader_at(context->lists, offset, list.reader.big_endian);
        if (context->encoding.version < 5)
            skip_false_end(&list, die);
        while (context->encoding.version >= 5 ? read_entry(&list) : read_old_entry(&list)) {
            if (!*budget)
                return FAULT_INVALID;
            --*budget;
        }
    } else if (attribute_get(die, AT_LOW_PC) && attribute_get(die, AT_HIGH_PC)) {
        read_low_and_high(&list, die);
    }
    if (list.no_memory)
        return FAULT_NOMEM;
    return list.reader.failed ? FAULT_CORRUPT : FAULT_NONE;
}
