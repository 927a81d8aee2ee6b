#include "tools/builds/saved_map.h"

#include <linux/magic.h>
#include <sys/vfs.h>

#include "ingest/inputs/text_decoder.h"
#include "ingest/traces/stream.h"
#include "tools/builds/choose.h"
#include "tools/builds/clock.h"

enum { MAX_MAP_SIZE = 256 << 20 };

static int64_t time_taken(const char *path, const struct stream *stream)
{
    struct statfs system;
    if (!statfs(path, &system) && system.f_type == PROC_SUPER_MAGIC)
        return calendar_time();
    struct stat status;
    return stream_status(stream, &status) ? nanoseconds_of(status.st_mtim) : 0;
}

bool saved_map_read(const char *path, struct saved_map *ret, struct error *error)
{
    struct stream *stream = NULL;
    struct bytes bytes;
    bool ok = stream_open(path, &stream, error);
    ret->taken = ok ? time_taken(path, stream) : 0;
    ok = ok && stream_peek(stream, MAX_MAP_SIZE, &bytes, error) &&
         (bytes.size < MAX_MAP_SIZE ||
          fail(error, FAULT_INVALID, "a memory map must be under 256 MiB")) &&
         text_decode_all(bytes, &ret->text, error) &&
         memory_map_parse(buffer_bytes(&ret->text), &ret->map, error);
    if (!ok)
        error_prefix(error, "%s", path);
    stream_close(stream);
    return ok;
}

void saved_map_clear(struct saved_map *saved)
{
    free(saved->text.data);
    memory_map_clear(&saved->map);
}

struct module_clues saved_map_clues(const struct saved_map *saved,
                                    const struct listed_mapping *listed)
{
    const struct mapping *mapping = &listed->mapping;
    return (struct module_clues){
        .path = mapping->path,
        .id = listed_build_id(listed),
        .range = {mapping->start, mapping->end, mapping->offset, mapping->permissions[2] == 'x'},
        .device = mapping->device,
        .inode = mapping->deleted ? 0 : mapping->inode,
        .seen_here = saved->taken};
}

bool saved_map_choose(void *context, const struct listed_mapping *listed, struct build_id *ret,
                      struct error *error)
{
    const struct map_choice *work = context;
    struct module_clues clues = saved_map_clues(work->saved, listed);
    struct build_choice choice = {0};
    bool ok = (clues.path[0] == '[' && !clues.id.size) ||
              finder_choose(work->finder, &clues, NULL, &choice, error);
    *ret = choice.id;
    return ok;
}
