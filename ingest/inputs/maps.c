#include "ingest/inputs/maps.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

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
