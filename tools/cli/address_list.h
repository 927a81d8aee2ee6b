/* Reads lists of hex addresses as people paste them: with or without 0x, in any case, between
 * blanks, commas or semicolons, in quotes or brackets, with # comments, in UTF-8 or UTF-16. */
#pragma once

#include "ingest/inputs/text_decoder.h"
#include "schema/base/vec.h"

/* Zero it and set the first three. */
struct address_list {
    const char *name; /* for messages; NULL for arguments, which have no lines */
    /* Gives the address of NAME+OFFSET, or false. May be NULL. */
    bool (*resolve)(void *context, struct bytes word, uint64_t *ret);
    void *context;
    VEC(uint64_t) addresses;
    size_t bad_words; /* each was reported and passed over */

    struct text_decoder decoder;
    struct buffer text; /* a word or comment that has not ended yet */
    size_t line;
};

/* The list's next bytes, which may be cut anywhere. Fails only if they cannot be decoded. */
bool address_list_feed(struct address_list *list, struct bytes more, bool is_last,
                       struct error *error);

/* The same for an argument, which may also be a name alone, or one with blanks and brackets. */
bool address_list_add_argument(struct address_list *list, const char *argument,
                               struct error *error);

void address_list_clear(struct address_list *list);
