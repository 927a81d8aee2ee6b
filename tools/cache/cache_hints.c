#include "tools/cache/cache_hints.h"

#include <fcntl.h>
#include <unistd.h>

#include "ingest/scratch.h"
#include "schema/base/hash.h"
#include "tools/cache/cache_file.h"

enum { SLOTS = 1024 };

/* Processes write without locks, and the checksum shows a torn hint. */
struct hint {
    uint8_t key[HASH128_SIZE];
    uint8_t size, answer[39];
    uint64_t checksum;
};

static uint64_t checksum_of(const struct hint *hint)
{
    return hash64(hint, offsetof(struct hint, checksum), 0);
}

static off_t offset_of_key(const uint8_t key[HASH128_SIZE])
{
    return (off_t)(hash64(key, HASH128_SIZE, 0) % SLOTS * sizeof(struct hint));
}

/* Negative if it cannot be had. */
static int open_table(bool to_write)
{
    char *path;
    struct stat status;
    struct error ignored;
    if (!cache_path("hints", to_write, &path, &status, &ignored))
        return -1;
    int descriptor = open(path, (to_write ? O_WRONLY : O_RDONLY) | O_CLOEXEC | O_NONBLOCK);
    free(path);
    return descriptor;
}

bool cache_hint_get(struct bytes question, struct build_id *ret)
{
    int descriptor = open_table(false);
    if (descriptor < 0)
        return false;
    uint8_t key[HASH128_SIZE];
    hash128(question, key);
    struct hint hint;
    bool is_whole = pread(descriptor, &hint, sizeof(hint), offset_of_key(key)) == sizeof(hint);
    close(descriptor);
    if (!is_whole || hint.checksum != checksum_of(&hint) || hint.size > sizeof(hint.answer) ||
        memcmp(hint.key, key, sizeof(key)) != 0)
        return false;
    build_id_set(ret, (struct bytes){hint.answer, hint.size});
    return true;
}

void cache_hint_put(struct bytes question, const struct build_id *answer)
{
    struct hint hint = {.size = (uint8_t)answer->size};
    if (answer->size > sizeof(hint.answer) || !may_write_file_of(SLOTS * sizeof(hint)))
        return;
    int descriptor = open_table(true);
    if (descriptor < 0)
        return;
    hash128(question, hint.key);
    memcpy(hint.answer, answer->data, answer->size);
    hint.checksum = checksum_of(&hint);
    (void)!pwrite(descriptor, &hint, sizeof(hint), offset_of_key(hint.key));
    close(descriptor);
}
