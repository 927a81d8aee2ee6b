#include "ingest/encode/row_order.h"

#include "schema/archive/tables.h"

/* From SQLite's file format: the leaves of a table, and the overflow pages of a long record. */
enum {
    LEAF_ROOM = ARCHIVE_PAGE_SIZE - 8,
    MOST_LOCAL = ARCHIVE_PAGE_SIZE - 35,
    LEAST_LOCAL = (ARCHIVE_PAGE_SIZE - 12) * 32 / 255 - 23,
    PAGE_NUMBER = 4,
    OVERFLOW_ROOM = ARCHIVE_PAGE_SIZE - PAGE_NUMBER,
    CELL_HEAD = 7, /* its pointer, its size, and an id below 2^21 */
};

/* How many blocks may go before their turn. Few, so that a sweep reads the file nearly in order. */
enum { WINDOW = 48 };

/* The bytes that a whole row takes in its leaf. */
static size_t cell_size(size_t block_size)
{
    size_t type = 2 * block_size + 12;
    size_t record = block_size + 5 + (type >= 1 << 7) + (type >= 1 << 14);
    if (record <= MOST_LOCAL)
        return CELL_HEAD + record;
    size_t local = LEAST_LOCAL + (record - LEAST_LOCAL) % OVERFLOW_ROOM;
    return CELL_HEAD + (local <= MOST_LOCAL ? local : LEAST_LOCAL) + PAGE_NUMBER;
}

struct waiting {
    uint32_t index;
    size_t size;
};

/* Gives `count` if none fits. */
static size_t largest_fitting(const struct waiting *waiting, size_t count, size_t room)
{
    size_t best = count;
    for (size_t i = 0; i < count; i++)
        if (waiting[i].size <= room && (best == count || waiting[i].size > waiting[best].size))
            best = i;
    return best;
}

void row_order_choose(struct block_entry *entries, const struct buffer *blocks, uint32_t count)
{
    struct waiting waiting[WINDOW];
    size_t waiting_count = 0, room = 0;
    for (uint32_t row = 0, next = 0; row < count; row++) {
        for (; waiting_count < WINDOW && next < count; next++)
            waiting[waiting_count++] = (struct waiting){next, cell_size(blocks[next].size)};
        size_t chosen = largest_fitting(waiting, waiting_count, room);
        if (chosen == waiting_count) {
            chosen = 0;
            room = LEAF_ROOM;
        }
        room -= waiting[chosen].size;
        entries[waiting[chosen].index].row = row;
        memmove(waiting + chosen, waiting + chosen + 1,
                (--waiting_count - chosen) * sizeof(*waiting));
    }
}
