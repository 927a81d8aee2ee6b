/* Reads lists of hex addresses as people paste them: with or without 0x, in any case, between
 * blanks, commas or semicolons, in quotes or brackets, with # comments, in UTF-8 or UTF-16. */
#pragma once

#include "schema/base/bytes.h"
#include "schema/base/vec.h"

enum { ADDRESS_WORD_SIZE = 48 };

/* Zero it and set `source`. Input may be cut anywhere. */
struct address_list {
    const char *source; /* for messages; NULL for arguments, which have no lines */
    VEC(uint64_t) addresses;
    size_t bad_words; /* each was reported and passed over */

    size_t line, offset, word_size;
    char word[ADDRESS_WORD_SIZE];
    uint8_t held; /* the first byte of a UTF-16 unit */
    enum { BYTES, UTF16_LITTLE, UTF16_BIG } encoding;
    bool in_comment;
};

void address_list_feed(struct address_list *list, struct bytes text);

/* The text has ended, and with it the last word. */
void address_list_end(struct address_list *list);
