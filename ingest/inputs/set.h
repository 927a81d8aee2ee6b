/* The ELF files of one run, from wherever they came. All are gathered before any is read, so that a
 * binary finds its debug, dwz and .dwo files among the others. */
#pragma once

#include <stdatomic.h>
#include <sys/stat.h>

#include "ingest/elf/file.h"
#include "schema/base/build_id.h"
#include "schema/base/hash_table.h"

struct input {
    char *name;     /* for messages */
    char *location; /* on disk; NULL if it is in the set's scratch file */
    uint64_t offset, size;
    strings paths; /* to record */
    bool named;    /* by the user, rather than met in a directory, package or process */
    dev_t device;
    ino_t inode;

    /* From input_set_survey(). */
    uint8_t *id;
    size_t id_size;
    bool has_image, has_dwarf;
    bool is_repeat;    /* an earlier input has its id, and is also a binary or also not */
    atomic_bool taken; /* as another's companion */
    atomic_bool binary_has_moved; /* since this debug file was split off */
};

/* What gathering tells its caller. Gathering goes on after a failure. */
struct gather_events {
    void (*failed)(void *context, const char *name, const struct error *error);
    void (*warn)(void *context, const char *message);
    void (*progress)(void *context, const char *name, const char *stage, uint64_t done,
                     uint64_t total);
    void *context;
    void (*opened)(const struct stat *status); /* each binary or package; may be NULL */
};

struct input_key {
    uint64_t hash;
    struct input *input;
};

typedef VEC(struct input_key) input_keys;

/* Zero it and set `events`. */
struct input_set {
    struct gather_events events;
    VEC(struct input) inputs;
    hash_index by_inode;
    input_keys by_id, by_file_name; /* sorted */
    /* One file without a name holds all that was unpacked or fetched. No member's name can lead
     * anywhere, and nothing is left behind, however the process ends. */
    int scratch;
    bool has_scratch;
    uint64_t scratch_size;
};

void input_set_clear(struct input_set *set);

/* Add the file at `location`, or find it if it was added under another name. Valid until the next
 * is added; NULL when memory runs out. */
struct input *input_add_file(struct input_set *set, const char *name, const char *location,
                             const struct stat *status);

/* Add an empty input in the scratch file, and then append to it. One that cannot be completed must
 * be dropped. */
bool input_add_scratch(struct input_set *set, const char *name, struct input **ret,
                       struct error *error);
bool input_append(struct input_set *set, struct bytes bytes, struct error *error);
void input_drop_last(struct input_set *set);

/* Append all that `descriptor` has from where it stands, up to `limit` bytes. */
bool input_append_file(struct input_set *set, int descriptor, uint64_t limit, struct error *error);

/* False when memory runs out. */
bool input_add_path(struct input *input, const char *path);

bool input_open(const struct input_set *set, const struct input *input, struct elf_file **ret,
                struct error *error);

/* Read each input's id and index them all; none may be added afterwards. What cannot be read is
 * left for its ingest to report. False when memory runs out. */
bool input_set_survey(struct input_set *set, unsigned threads);

/* Note that the file at `path`, if it is an input, has served as a companion. */
void input_set_mark_taken(const struct input_set *set, const char *path);

/* Note that prelink has moved the binary that has this id. */
void input_set_mark_moved(const struct input_set *set, struct bytes id);

/* The inputs that may have an id or a file name, and how many they are. */
const struct input_key *inputs_with_key(const input_keys *keys, struct bytes key,
                                        size_t *ret_count);
