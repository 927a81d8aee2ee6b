#include "schema/archive/new_archive.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <unistd.h>

#include "schema/archive/transaction.h"

enum { FD_PATH_SIZE = 32 };

/* The caller gives the bytes to sqlite3_free(). NULL on failure. */
static unsigned char *make_image(sqlite3_int64 *ret_size)
{
    sqlite3 *db;
    struct archive *archive = NULL;
    if (connection_open(NULL, true, &db) == SQLITE_OK)
        archive = archive_borrow(db, "main");
    struct error ignored;
    unsigned char *image = NULL;
    if (archive && archive_start_file(archive, &ignored))
        image = sqlite3_serialize(db, "main", ret_size, 0);
    archive_close(archive);
    sqlite3_close(db);
    return image;
}

static bool write_image(int fd)
{
    sqlite3_int64 size;
    unsigned char *image = make_image(&size);
    bool ok = image && pwrite(fd, image, (size_t)size, 0) == size && !fdatasync(fd);
    sqlite3_free(image);
    return ok;
}

static int open_nameless(const char *path, mode_t mode)
{
    char *copy = strdup(path);
    if (!copy)
        return -1;
    int fd = open(dirname(copy), O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
    free(copy);
    return fd;
}

static const char *path_of_fd(int fd, char ret[FD_PATH_SIZE])
{
    snprintf(ret, FD_PATH_SIZE, "/proc/self/fd/%d", fd);
    return ret;
}

/* SQLite discards a journal that it finds beside an empty file, and would apply it to a full one.
 */
static bool has_side_file(const char *path)
{
    static const char *const suffixes[] = {"-journal", "-wal"};
    bool found = false;
    for (size_t i = 0; !found && i < COUNT_OF(suffixes); i++) {
        char *side = sqlite3_mprintf("%s%s", path, suffixes[i]);
        found = !side || !access(side, F_OK);
        sqlite3_free(side);
    }
    return found;
}

void new_archive_create(const char *path, mode_t mode)
{
    if (!access(path, F_OK) || has_side_file(path))
        return;
    int writer = open_nameless(path, mode);
    if (writer < 0)
        return;
    /* Once the file has a name, another thread may lock it. Closing a descriptor would drop that
     * lock, unless it is one of O_PATH. */
    char name[FD_PATH_SIZE];
    int handle = write_image(writer) ? open(path_of_fd(writer, name), O_PATH | O_CLOEXEC) : -1;
    close(writer);
    if (handle < 0)
        return;
    (void)!linkat(AT_FDCWD, path_of_fd(handle, name), AT_FDCWD, path, AT_SYMLINK_FOLLOW);
    close(handle);
}
