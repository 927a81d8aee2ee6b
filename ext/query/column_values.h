/* The spellings of ids, addresses, stacks and maps as SQL values. */
#pragma once

#include "ext/query/process_map.h"
#include "ext/query/stack_text.h"
#include "schema/base/sqlite.h"

/* A value that was passed to a function. The bytes are borrowed. */
struct value {
    int type; /* SQLITE_INTEGER and so on */
    union {
        int64_t integer;
        double real;
    };
    struct bytes bytes; /* of text or a blob */
};

bool value_read(sqlite3_value *value, struct value *ret, struct error *error);

/* None takes SQL's NULL. The messages say what to write instead. */
bool value_to_key(const struct value *value, struct build_key *ret, struct error *error);
bool value_to_address(const struct value *value, uint64_t *ret, struct error *error);
/* Hex digits, with or without 0x. */
bool text_to_address(struct bytes text, uint64_t *ret, struct error *error);

bool value_to_stack(const struct value *value, address_stack *ret, struct error *error);

/* Release *map, which may be NULL, and put the value's there. */
bool value_to_map(struct engine *engine, const struct value *value, struct process_map **map,
                  struct error *error);

/* value_to_key() for SQL, where an unknown build is no error, so a file's path must not pass for a
 * Go build id. */
bool value_to_build(struct engine *engine, const struct value *value, struct build_key *ret,
                    struct error *error);
