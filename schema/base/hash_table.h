/* Hash tables of any type of entry, with linear probing, at most half full. A zeroed one is empty.
 * The caller hashes and compares, so an entry can hold its key or only lead to it:
 *
 *     static bool is_named(struct user *const *entry, const char *name);
 *
 *     HASH_TABLE(struct user *) users = {0};
 *     struct user **found = hash_table_find(&users, hash, is_named, name);
 *     if (!found && !hash_table_add(&users, hash, user))
 *         return fail_nomem(error);
 *
 * Only the low 31 bits of a hash count. A pointer to an entry is valid until the next addition or
 * removal. The macros evaluate `table` more than once. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

/* A slot's tag is 0 if it is empty, and else its entry's hash with the top bit set. */
#define HASH_TABLE(type)                                                                           \
    struct {                                                                                       \
        struct {                                                                                   \
            uint32_t tag;                                                                          \
            type entry;                                                                            \
        } * slots;                                                                                 \
        size_t count, capacity;                                                                    \
    }

/* For items that live in an array: each entry is a position there. */
typedef HASH_TABLE(uint32_t) hash_index;

/* The entry with this hash for which `matches(entry pointer, ...)` holds, or NULL. */
#define hash_table_find(table, hash, matches, ...)                                                 \
    ({                                                                                             \
        __typeof__(&(table)->slots->entry) found_ = NULL;                                          \
        uint32_t tag_ = hash_table_tag(hash);                                                      \
        size_t mask_ = (table)->capacity - 1;                                                      \
        if ((table)->slots)                                                                        \
            for (size_t at_ = tag_ & mask_; (table)->slots[at_].tag; at_ = (at_ + 1) & mask_)      \
                if ((table)->slots[at_].tag == tag_ &&                                             \
                    matches(&(table)->slots[at_].entry, __VA_ARGS__)) {                            \
                    found_ = &(table)->slots[at_].entry;                                           \
                    break;                                                                         \
                }                                                                                  \
        found_;                                                                                    \
    })

/* Add an entry, without looking for an equal one, and yield a pointer to it. When memory runs out
 * this yields NULL, and the table is unchanged. */
#define hash_table_add(table, hash, ...)                                                           \
    ({                                                                                             \
        __typeof__(&(table)->slots->entry) added_ = NULL;                                          \
        if (2 * (table)->count < (table)->capacity ||                                              \
            hash_table_grow(&(table)->slots, &(table)->capacity, sizeof(*(table)->slots))) {       \
            __typeof__((table)->slots) slot_ = hash_table_claim(                                   \
                (table)->slots, (table)->capacity, sizeof(*slot_), hash_table_tag(hash));          \
            added_ = &slot_->entry;                                                                \
            *added_ = (__VA_ARGS__);                                                               \
            (table)->count++;                                                                      \
        }                                                                                          \
        added_;                                                                                    \
    })

/* Both take a pointer that finding or adding gave. The distance is the number of other entries that
 * a search passes on its way to this one. */
#define hash_table_remove(table, pointer)                                                          \
    (hash_table_vacate((table)->slots, (table)->capacity, sizeof(*(table)->slots), pointer),       \
     (void)(table)->count--)
#define hash_table_distance(table, pointer)                                                        \
    hash_table_displacement((table)->slots, (table)->capacity, sizeof(*(table)->slots), pointer)

/* The bytes that it has allocated. */
#define hash_table_size(table) ((table)->capacity * sizeof(*(table)->slots))

/* Free it, and leave it empty. */
#define hash_table_clear(table) (free((table)->slots), (void)(*(table) = (__typeof__(*(table))){0}))

/* The rest serves the macros. */

static inline uint32_t hash_table_tag(uint64_t hash)
{
    return (uint32_t)hash | UINT32_C(1) << 31;
}

static inline uint32_t *hash_table_slot(void *slots, size_t slot_size, size_t at)
{
    return (uint32_t *)((char *)slots + at * slot_size);
}

/* Tag the first empty slot that a search for the tag meets. */
static inline void *hash_table_claim(void *slots, size_t capacity, size_t slot_size, uint32_t tag)
{
    size_t at = tag & (capacity - 1);
    while (*hash_table_slot(slots, slot_size, at))
        at = (at + 1) & (capacity - 1);
    *hash_table_slot(slots, slot_size, at) = tag;
    return hash_table_slot(slots, slot_size, at);
}

static inline size_t hash_table_displacement(void *slots, size_t capacity, size_t slot_size,
                                             const void *within_slot)
{
    size_t at = (size_t)((const char *)within_slot - (char *)slots) / slot_size;
    return (at - *hash_table_slot(slots, slot_size, at)) & (capacity - 1);
}

/* `slots` is the address of the table's pointer. */
bool hash_table_grow(void *slots, size_t *capacity, size_t slot_size);
void hash_table_vacate(void *slots, size_t capacity, size_t slot_size, const void *within_slot);
