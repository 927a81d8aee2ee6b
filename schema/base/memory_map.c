#include "schema/base/memory_map.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/sysmacros.h>

#include "schema/base/rows_by_id.h"
#include "schema/base/words.h"

bool strip_deleted(char *path)
{
    static const char mark[] = " (deleted)";
    size_t size = strlen(path), mark_size = sizeof(mark) - 1;
    bool is_deleted = size > mark_size && !strcmp(path + size - mark_size, mark);
    if (is_deleted)
        path[size - mark_size] = 0;
    return is_deleted;
}

bool mapping_parse(char *line, struct mapping *ret)
{
    int path_at = 0;
    line[strcspn(line, "\n")] = 0;
    unsigned major, minor;
    if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %x:%x %" SCNu64 " %n", &ret->start,
               &ret->end, ret->permissions, &ret->offset, &major, &minor, &ret->inode,
               &path_at) != 7)
        return false;
    ret->device = makedev(major, minor);
    ret->path = line + path_at;
    ret->deleted = strip_deleted(ret->path);
    return true;
}

static bool are_permissions(const char *text)
{
    return strspn(text, "r-") && strspn(text + 1, "w-") && strspn(text + 2, "x-") &&
           strspn(text + 3, "ps");
}

/* Start, end, size, offset, permissions and path. Before gdb 12 there are no permissions. */
static bool parse_gdb_mapping(char *line, struct mapping *ret)
{
    int at = 0;
    *ret = (struct mapping){.permissions = "????"};
    if (sscanf(line, "0x%" SCNx64 " 0x%" SCNx64 " %*x %" SCNx64 " %n", &ret->start, &ret->end,
               &ret->offset, &at) != 3)
        return false;
    ret->path = line + at;
    if (are_permissions(ret->path)) {
        memcpy(ret->permissions, ret->path, 4);
        ret->path += 4 + strspn(ret->path + 4, " \t");
    }
    ret->deleted = strip_deleted(ret->path);
    return true;
}

/* Headings, smaps' figures, comments and a Markdown fence. Each mapping starts with an address. */
static bool is_remark(struct bytes line)
{
    struct bytes word = line;
    uint64_t address;
    if (!line.size || line.data[0] == '#' || take_prefix(&word, "```") ||
        take_prefix(&word, "(gdb)"))
        return true;
    return isalpha(line.data[0]) && !(take_hex(&word, &address) && take_prefix(&word, "-"));
}

/* End a part of the map's own text with a NUL. */
static char *cut_out(struct memory_map *map, struct bytes part)
{
    char *text = map->text + ((const char *)part.data - map->text);
    text[part.size] = 0;
    return text;
}

static bool add_line(struct memory_map *map, struct bytes line, struct error *error)
{
    struct listed_mapping listed = {0};
    struct bytes id_text;
    struct build_id id;
    if (take_from_last(&line, "(BuildId: ", &id_text)) {
        if (!take_suffix(&id_text, ")") || !build_id_parse(id_text, &id) || !id.size)
            return fail(error, FAULT_INVALID, "its build id is damaged");
        listed.build_id = cut_out(map, id_text);
    }
    char *text = cut_out(map, bytes_trim(line));
    struct mapping *mapping = &listed.mapping;
    if (!(mapping_parse(text, mapping) && are_permissions(mapping->permissions)) &&
        !parse_gdb_mapping(text, mapping))
        return fail(error, FAULT_INVALID,
                    "not a mapping: expected START-END PERMS OFFSET DEVICE INODE PATH");
    if (mapping->start >= mapping->end)
        return fail(error, FAULT_INVALID, "the mapping does not end after its start");
    return vec_push(&map->all, listed) || fail_nomem(error);
}

bool memory_map_parse(struct bytes text, struct memory_map *ret, struct error *error)
{
    if (!(ret->text = calloc(1, text.size + 1)))
        return fail_nomem(error);
    struct bytes rest = {text.size ? memcpy(ret->text, text.data, text.size) : ret->text,
                         text.size},
                 line;
    take_prefix(&rest, "\xef\xbb\xbf");
    for (size_t number = 1; take_line(&rest, true, &line); number++) {
        line = bytes_trim(line);
        if (!is_remark(line) && !add_line(ret, line, error)) {
            error_prefix(error, "line %zu", number);
            return false;
        }
    }
    vec_sort(&ret->all, compare_ids);
    for (size_t i = 1; i < ret->all.count; i++)
        if (ret->all.items[i].mapping.start < ret->all.items[i - 1].mapping.end)
            return fail(error, FAULT_INVALID,
                        "two mappings hold 0x%" PRIx64 ": a map must be of one process at one time",
                        ret->all.items[i].mapping.start);
    return ret->all.count ||
           fail(error, FAULT_INVALID, "no line is a mapping, as in /proc/PID/maps");
}

void memory_map_clear(struct memory_map *map)
{
    free(map->all.items);
    free(map->text);
    *map = (struct memory_map){0};
}

const struct listed_mapping *memory_map_at(const struct memory_map *map, uint64_t address)
{
    size_t count = vec_count_up_to(&map->all, address);
    return count && address < map->all.items[count - 1].mapping.end ? &map->all.items[count - 1]
                                                                    : NULL;
}
