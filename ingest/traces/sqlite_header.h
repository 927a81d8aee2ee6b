/* What the first bytes of a SQLite database say. */
#pragma once

#include "schema/base/bytes.h"

enum { SQLITE_HEADER_SIZE = 100, PAGE_SIZE_OFFSET = 16, PAGE_COUNT_OFFSET = 28 };

static inline bool starts_as_sqlite(struct bytes head)
{
    static const char magic[] = "SQLite format 3";
    return head.size >= sizeof(magic) && !memcmp(head.data, magic, sizeof(magic));
}

static inline uint64_t page_size_of(struct bytes head)
{
    struct reader reader = reader_at(head, PAGE_SIZE_OFFSET, true);
    uint64_t size = read_uint(&reader, 2);
    return size == 1 ? 65536 : size;
}

/* Whether a file of this size has fewer pages than its header says. */
static inline bool is_cut_sqlite(struct bytes head, uint64_t size)
{
    struct reader reader = reader_at(head, PAGE_COUNT_OFFSET, true);
    return size < SQLITE_HEADER_SIZE || size < read_uint(&reader, 4) * page_size_of(head);
}
