/* What the loading of samples and of executed ranges share. */
#pragma once

#include "tools/report/profile.h"

/* For queries: the events that the filter lets through, and their recordings. ?3 is whether
 * weights are wanted. */
#define LOADED_EVENTS                                                                              \
    "(SELECT id FROM events WHERE (?1 IS NULL OR name = ?1) AND ?2 IN (0, recording_id))"
#define LOADED_RECORDINGS "(SELECT recording_id FROM events WHERE id IN " LOADED_EVENTS ")"

/* A row's id, and where it went. These are sorted by id. */
struct renumbered {
    uint64_t id;
    uint32_t index;
};
typedef VEC(struct renumbered) renumbering;

/* Zero it and set the first three. */
struct loader {
    struct trace_source source;
    struct profile_filter filter;
    struct profile *profile;

    struct intern module_keys, function_keys, label_keys;
    VEC(uint32_t) file_distances; /* by function: of the frame that gave its file */
    renumbering modules;
    uint32_t range_root; /* the stack under which ranges go, or NO_CALLER */
    bool out_of_memory;  /* in keeping a text */
};

void loader_clear(struct loader *loader);

typedef bool row_reader(void *context, sqlite3_stmt *row, struct error *error);

bool loader_each_row(struct loader *loader, const char *sql, row_reader *read, void *context,
                     struct error *error);

/* Yields false. */
bool loader_damaged(const struct loader *loader, const char *what, struct error *error);

static inline uint64_t column_word(sqlite3_stmt *row, int column)
{
    return (uint64_t)sqlite3_column_int64(row, column);
}

/* The profile's copy. NULL stays NULL. */
const char *loader_keep_text(struct loader *loader, const char *text);
const char *loader_column_text(struct loader *loader, sqlite3_stmt *row, int column);

/* For a function's decl_file, since units spell a header's path in different ways. */
const char *loader_keep_file_key(struct loader *loader, const char *path);

/* `missing` for an id that is not there. */
uint32_t renumber(const renumbering *list, uint64_t id, uint32_t missing);

/* Find or add the function with this kept name, module and declaration. Without a name it is the
 * module's unknown code. False when memory runs out. */
bool loader_find_function(struct loader *loader, struct profile_function function, uint32_t *ret,
                          bool *ret_is_new);

/* Add a function that stays apart from its namesakes. False when memory runs out. */
bool loader_add_function(struct loader *loader, struct profile_function function, uint32_t *ret);

/* Add a frame of a function that is not inlined, and give its index. False when memory runs out. */
bool loader_add_lone_frame(struct loader *loader, struct profile_function function, uint32_t *ret);

/* Let a frame say which file its function is in. */
void loader_note_file(struct loader *loader, const struct profile_frame *frame);

/* Add to the profile's totals. */
bool loader_add_cost(struct loader *loader, int64_t hits, int64_t weight, struct error *error);
