#include "tools/builds/build_paths.h"

#include <dirent.h>
#include <fts.h>
#include <stdio.h>

#define SYSTEM_DEBUG_DIR "/usr/lib/debug"

/* The user's directories, then the system's. NULL after the last. */
static const char *debug_directory(const struct finder *finder, size_t number)
{
    const strings *given = &finder->ingest.debug_dirs;
    if (number < given->count)
        return given->items[number];
    return number == given->count ? SYSTEM_DEBUG_DIR : NULL;
}

static bool add_by_id(const char *root, const struct build_id *id, const char *suffix, strings *ret)
{
    char hex[BUILD_ID_HEX_SIZE];
    if (id->size < 2 || build_id_is_go(id))
        return true;
    build_id_format(id, hex);
    return strings_add(ret, "%s/.build-id/%.2s/%s%s", root, hex, hex + 2, suffix);
}

static bool find_cache_of_perf(char ret[PATH_MAX])
{
    const char *given = secure_getenv("PERF_BUILDID_DIR"), *home = secure_getenv("HOME");
    if (given && *given)
        return snprintf(ret, PATH_MAX, "%s", given) < PATH_MAX;
    return home && snprintf(ret, PATH_MAX, "%s/.debug", home) < PATH_MAX;
}

static bool add_in_cache_of_perf(const struct build_id *id, const char *suffix, strings *ret)
{
    char root[PATH_MAX];
    return !find_cache_of_perf(root) || add_by_id(root, id, suffix, ret);
}

bool cached_by_perf(const struct build_id *id, strings *ret)
{
    return add_in_cache_of_perf(id, "/elf", ret);
}

bool cached_by_perf_at(const char *path, strings *ret)
{
    char root[PATH_MAX], folder[2 * PATH_MAX];
    if (path[0] != '/' || !find_cache_of_perf(root))
        return true;
    snprintf(folder, sizeof(folder), "%s%s", root, path);
    DIR *builds = opendir(folder);
    bool ok = true;
    for (struct dirent *entry; ok && builds && (entry = readdir(builds));)
        ok = entry->d_name[0] == '.' || strings_add(ret, "%s/%s/elf", folder, entry->d_name);
    if (builds)
        closedir(builds);
    return ok;
}

bool binaries_by_id(const struct finder *finder, const struct build_id *id, strings *ret)
{
    if (!cached_by_perf(id, ret) || !add_in_cache_of_perf(id, "/vdso", ret) ||
        !add_in_cache_of_perf(id, "", ret) || !add_by_id("/usr/lib", id, "", ret))
        return false;
    const char *directory;
    for (size_t i = 0; (directory = debug_directory(finder, i)); i++)
        if (!add_by_id(directory, id, "", ret))
            return false;
    return true;
}

bool debug_files_by_id(const struct finder *finder, const struct build_id *id, strings *ret)
{
    const char *directory;
    for (size_t i = 0; (directory = debug_directory(finder, i)); i++)
        if (!add_by_id(directory, id, ".debug", ret))
            return false;
    return add_in_cache_of_perf(id, "/debug", ret);
}

bool kallsyms_by_id(const struct build_id *id, strings *ret)
{
    return add_in_cache_of_perf(id, "/kallsyms", ret);
}

static bool add_kernels(const char *root, const char *release, strings *ret)
{
    return strings_add(ret, "%s/boot/vmlinux-%s", root, release) &&
           strings_add(ret, "%s/lib/modules/%s/vmlinux", root, release) &&
           strings_add(ret, "%s/lib/modules/%s/build/vmlinux", root, release);
}

static bool add_modules(const char *root, const char *release, const char *wanted, strings *ret)
{
    char top[PATH_MAX], name[MODULE_NAME_SIZE];
    snprintf(top, sizeof(top), "%s/lib/modules/%s", root, release);
    FTS *walk = fts_open((char *[]){top, NULL}, FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT, NULL);
    bool ok = true;
    for (FTSENT *entry; ok && walk && (entry = fts_read(walk));) {
        const char *suffix = strchr(entry->fts_name, '.');
        if (suffix && (!strcmp(suffix, ".ko") || !strcmp(suffix, ".ko.debug")) &&
            !strcmp(kernel_module_name(entry->fts_name, name), wanted))
            ok = strings_add(ret, "%s", entry->fts_path);
    }
    if (walk)
        fts_close(walk);
    return ok;
}

static bool add_of_release(const struct module_clues *clues, const char *root, const char *release,
                           strings *ret)
{
    char name[MODULE_NAME_SIZE];
    if (clues->kind == MODULE_KERNEL)
        return add_kernels(root, release, ret);
    return add_modules(root, release, kernel_module_name(clues->path, name), ret);
}

bool paths_by_name(struct finder *finder, const struct module_clues *clues, strings *ret)
{
    if (clues->kind == MODULE_FILE)
        return machine_ways_to(clues, ret);
    const char *release = clues->recorder ? clues->recorder->release : "";
    if (!*release || strchr(release, '/'))
        release = machine_release(&finder->machine);
    const char *directory;
    for (size_t i = 0; (directory = debug_directory(finder, i)); i++)
        if (!add_of_release(clues, directory, release, ret))
            return false;
    if (clues->path[0] == '/')
        return strings_add(ret, "%s", clues->path);
    return add_of_release(clues, "", release, ret);
}
