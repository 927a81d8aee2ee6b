#include "tools/serve/file_cache.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tools/output/text.h"
#include "tools/serve/made_files.h"

/* Each file is an open descriptor. Two makers let a small file pass a large one. */
enum { MAX_FILES = 256, MAX_MAKERS = 2 };

struct cached_file {
    struct route route;
    uint64_t signature, notes;
    int64_t added;
    bool is_made;
    int descriptor; /* -1 if that has failed */
    uint64_t size;
    size_t users;
    struct error error;
};

static void take_out(struct file_cache *cache, size_t number)
{
    struct cached_file **files = cache->files.items;
    memmove(files + number, files + number + 1,
            (--cache->files.count - number) * VEC_ITEM_SIZE(&cache->files));
}

static void drop(struct file_cache *cache, size_t number)
{
    struct cached_file *file = cache->files.items[number];
    take_out(cache, number);
    if (file->descriptor >= 0)
        close(file->descriptor);
    free(file);
}

/* From the newest down, each stays if it fits. Those that are being sent last until that ends. */
static void trim(struct file_cache *cache)
{
    uint64_t size = 0;
    for (size_t i = cache->files.count, kept = 0; i--;) {
        const struct cached_file *file = cache->files.items[i];
        bool fits = file->descriptor >= 0 && file->size <= cache->limit - size && kept < MAX_FILES;
        size += fits ? file->size : 0;
        kept += fits;
        if (!fits && !file->users)
            drop(cache, i);
    }
}

static bool is_for(const struct cached_file *file, enum route_kind kind,
                   const struct build_outline *build)
{
    return file->route.kind == kind && file->signature == build->signature &&
           (kind != ROUTE_ARCHIVE ||
            (file->notes == build->notes && file->added == build->record.added)) &&
           bytes_equal(build_id_bytes(&file->route.id), build_id_bytes(&build->record.id));
}

/* It is called and returns with the lock held. */
static void make(struct file_cache *cache, struct cached_file *file,
                 const struct build_outline *build)
{
    while (cache->makers == MAX_MAKERS)
        pthread_cond_wait(&cache->has_changed, &cache->lock);
    cache->makers++;
    pthread_mutex_unlock(&cache->lock);
    int descriptor;
    struct stat status = {0};
    char hex[BUILD_ID_HEX_SIZE], size[SIZE_TEXT_SIZE];
    bool ok = make_file(&file->route, build->archive, &descriptor, &file->error);
    if (ok && !fstat(descriptor, &status))
        cache->say(
            "made the %s of %s (%s)", file->route.kind == ROUTE_ARCHIVE ? "archive" : "debug file",
            build_id_format(&file->route.id, hex), format_size((uint64_t)status.st_size, size));
    pthread_mutex_lock(&cache->lock);
    file->descriptor = ok ? descriptor : -1;
    file->size = (uint64_t)status.st_size;
    file->is_made = true;
    cache->makers--;
    pthread_cond_broadcast(&cache->has_changed);
}

/* With one more user, and at the end of the list. NULL when memory runs out. */
static struct cached_file *find_or_add(struct file_cache *cache, enum route_kind kind,
                                       const struct build_outline *build)
{
    struct cached_file *file = NULL;
    for (size_t i = cache->files.count; !file && i--;)
        if (is_for(cache->files.items[i], kind, build)) {
            file = cache->files.items[i];
            take_out(cache, i);
        }
    if (!file && vec_reserve(&cache->files, cache->files.count + 1) &&
        (file = malloc(sizeof(*file))))
        *file = (struct cached_file){{kind, build->record.id},
                                     build->signature,
                                     build->notes,
                                     build->record.added,
                                     .descriptor = -1};
    if (file) {
        cache->files.items[cache->files.count++] = file;
        file->users++;
    }
    return file;
}

bool file_cache_get(struct file_cache *cache, enum route_kind kind,
                    const struct build_outline *build, int *ret, uint64_t *ret_size,
                    struct error *error)
{
    pthread_mutex_lock(&cache->lock);
    struct cached_file *file = find_or_add(cache, kind, build);
    bool ok = file || fail_nomem(error);
    if (file) {
        if (!file->is_made && file->users == 1)
            make(cache, file, build);
        while (!file->is_made)
            pthread_cond_wait(&cache->has_changed, &cache->lock);
        *ret_size = file->size;
        if (!(ok = file->descriptor >= 0))
            *error = file->error;
        else if ((*ret = fcntl(file->descriptor, F_DUPFD_CLOEXEC, 0)) < 0)
            ok = fail(error, FAULT_IO, "%s", strerror(errno));
        file->users--;
        trim(cache);
    }
    pthread_mutex_unlock(&cache->lock);
    return ok;
}

void file_cache_clear(struct file_cache *cache)
{
    while (cache->files.count)
        drop(cache, cache->files.count - 1);
    free(cache->files.items);
}
