#include "ingest/inputs/maps.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/sysmacros.h>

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

/* The path as it is here comes first, since debug files lie around it. The process's own root is
 * for containers. The last two reach deleted files, and the first of those needs privileges. */
bool mapping_locate(pid_t pid, const struct mapping *mapping, char ret[PATH_MAX],
                    struct stat *ret_status)
{
    struct stat own;
    snprintf(ret, PATH_MAX, "/proc/%d/root%s", pid, mapping->path);
    if (!mapping->deleted && !stat(ret, ret_status)) {
        if (!stat(mapping->path, &own) && same_file(&own, ret_status))
            snprintf(ret, PATH_MAX, "%s", mapping->path);
        return true;
    }
    /* After chroot(), the paths still count from our root. */
    snprintf(ret, PATH_MAX, "%s", mapping->path);
    if (!mapping->deleted && !stat(ret, ret_status) && ret_status->st_ino == mapping->inode)
        return true;
    snprintf(ret, PATH_MAX, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, mapping->start,
             mapping->end);
    if (!stat(ret, ret_status))
        return true;
    snprintf(ret, PATH_MAX, "/proc/%d/exe", pid);
    return !stat(ret, ret_status) && ret_status->st_ino == mapping->inode;
}
