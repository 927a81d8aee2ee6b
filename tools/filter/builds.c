#include "tools/filter/builds.h"

#include <ctype.h>
#include <time.h>

#include "tools/filter/words.h"

/* How well a recorded path fits, from worst to best. */
enum fit { FIT_NONE, FIT_SONAME, FIT_NAME, FIT_TAIL, FIT_PATH };

static double seconds(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

void builds_age(struct builds *builds)
{
    if (builds->is_fresh && seconds(CLOCK_MONOTONIC) > builds->fresh_until)
        builds->is_fresh = false;
}

static void take_list(struct builds *builds, struct engine *engine)
{
    double start = seconds(CLOCK_THREAD_CPUTIME_ID);
    strings damage = {0};
    builds->error.fault = FAULT_NONE;
    builds->inventory.damage = &damage;
    if (!inventory_take(engine, &builds->inventory, &builds->error))
        inventory_clear(&builds->inventory);
    else if (damage.count)
        error_set(&builds->error, FAULT_CORRUPT, "%s", damage.items[0]);
    else
        builds->error.fault = FAULT_NONE;
    builds->inventory.damage = NULL;
    strings_clear(&damage);
    builds->is_fresh = true;
    builds->fresh_until =
        seconds(CLOCK_MONOTONIC) + 10 * (seconds(CLOCK_THREAD_CPUTIME_ID) - start);
}

struct bytes module_file_name(struct bytes path)
{
    take_through(&path, ".apk!", NULL);
    return last_part(path, '/');
}

static enum fit fit_file(struct bytes recorded, struct bytes path)
{
    struct bytes name = module_file_name(path), own = last_part(recorded, '/');
    if (!name.size || own.size < name.size || !bytes_equal(text_before(own, name.size), name))
        return FIT_NONE;
    struct bytes more = text_from(own, name.size);
    if (take_suffix(&more, ".debug"))
        take_suffix(&recorded, ".debug");
    /* The loader's libz.so.1 is a link to libz.so.1.2.13. */
    if (more.size)
        return text_has(name, ".so") && take_prefix(&more, ".") && more.size &&
                       isdigit(more.data[0])
                   ? FIT_SONAME
                   : FIT_NONE;
    if (bytes_equal(recorded, path))
        return FIT_PATH;
    while (take_prefix(&path, "./") || take_prefix(&path, "../") || take_prefix(&path, "/"))
        continue;
    bool is_tail = path.size > name.size && recorded.size > path.size &&
                   recorded.data[recorded.size - path.size - 1] == '/' &&
                   bytes_equal(text_from(recorded, recorded.size - path.size), path);
    return is_tail ? FIT_TAIL : FIT_NAME;
}

/* The kernel spells a module's dashes as underscores. */
static bool is_module_file(struct bytes file, struct bytes name)
{
    if (file.size < name.size)
        return false;
    for (size_t i = 0; i < name.size; i++)
        if (file.data[i] != name.data[i] && !(file.data[i] == '-' && name.data[i] == '_'))
            return false;
    file = text_from(file, name.size);
    return take_prefix(&file, ".ko") && (!file.size || file.data[0] == '.');
}

/* The release in ".../modules/RELEASE/..." or ".../vmlinux-RELEASE"; empty if there is none. */
static struct bytes release_in(struct bytes path)
{
    struct bytes release = last_part(path, '/');
    take_suffix(&release, ".debug");
    bool found = take_prefix(&release, "vmlinux-") ||
                 (take_through(&path, "/modules/", NULL) && take_through(&path, "/", &release));
    return found && release.size && isdigit(release.data[0]) ? release : (struct bytes){0};
}

static enum fit fit_kernel(struct bytes recorded, const struct sighting *frame)
{
    struct bytes file = last_part(recorded, '/');
    if (frame->kind == MODULE_OF_KERNEL
            ? !is_module_file(file, frame->module)
            : !take_prefix(&file, "vmlinux") ||
                  (file.size && file.data[0] != '-' && !text_is(file, ".debug")))
        return FIT_NONE;
    struct bytes release = release_in(recorded);
    if (!release.size || !frame->release[0])
        return FIT_NAME;
    return text_is(release, frame->release) ? FIT_PATH : FIT_NONE;
}

static enum fit fit_build(const struct inventory_entry *entry, const struct sighting *frame)
{
    enum fit best = FIT_NONE;
    for (size_t i = 0; i < entry->paths.count; i++) {
        struct bytes recorded = bytes_of_string(entry->paths.items[i]);
        enum fit fit =
            frame->kind ? fit_kernel(recorded, frame) : fit_file(recorded, frame->module);
        best = MAX(best, fit);
    }
    return best;
}

bool builds_match(struct builds *builds, struct engine *engine, const struct sighting *frame,
                  build_ids *ret, struct error *error)
{
    if (!builds->is_fresh)
        take_list(builds, engine);
    enum fit best = FIT_SONAME;
    for (size_t i = 0; i < builds->inventory.entries.count; i++) {
        const struct inventory_entry *entry = &builds->inventory.entries.items[i];
        enum fit fit = fit_build(entry, frame);
        struct build_id id;
        if (fit < best || !build_id_parse(bytes_of_string(entry->hex_id), &id))
            continue;
        if (fit > best)
            ret->count = 0;
        best = fit;
        if (!vec_push(ret, id))
            return fail_nomem(error);
    }
    if (builds->error.fault)
        *error = builds->error;
    return !builds->error.fault;
}

void builds_clear(struct builds *builds)
{
    inventory_clear(&builds->inventory);
}
