#include "tools/builds/machine.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/fs.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "ingest/inputs/maps.h"
#include "ingest/kernel/running.h"
#include "tools/builds/clock.h"
#include "tools/live/mappings.h"
#include "tools/live/threads.h"

void machine_clear(struct machine *machine)
{
    for (size_t i = 0; machine->tables && i < machine->symbols.parts.count; i++)
        symbols_clear(&machine->tables[i]);
    free(machine->tables);
    kallsyms_clear(&machine->symbols);
}

static const struct utsname *names_of(struct machine *machine)
{
    if (!machine->is_named) {
        uname(&machine->names);
        running_kernel_id(&machine->kernel);
        machine->is_named = true;
    }
    return &machine->names;
}

const struct build_id *machine_kernel_id(struct machine *machine)
{
    names_of(machine);
    return &machine->kernel;
}

const char *machine_release(struct machine *machine)
{
    return names_of(machine)->release;
}

const struct kallsyms *machine_kallsyms(struct machine *machine)
{
    if (!machine->has_read_symbols &&
        !kallsyms_read(RUNNING_KALLSYMS, &machine->symbols, &machine->no_symbols)) {
        kallsyms_clear(&machine->symbols);
        error_prefix(&machine->no_symbols, RUNNING_KALLSYMS);
    }
    machine->has_read_symbols = true;
    return machine->symbols.parts.count ? &machine->symbols : NULL;
}

/* perf's mapping of the kernel ends with the code or, in later releases, with the data. */
static bool is_kernel_in_place(const struct kernel_part *kernel, const struct recorder *recorder)
{
    if (recorder->text_start != kernel->start &&
        recorder->text_start != kernel_part_address(kernel, "_stext"))
        return false;
    uint64_t end = recorder->text_start + recorder->text_size;
    uint64_t data_end = kernel_part_address(kernel, "_edata");
    return end == kernel_part_address(kernel, "_etext") || end == data_end || end >= UINT64_MAX - 1;
}

static bool is_since_boot(const struct recorder *recorder)
{
    int64_t start = time_in_this_boot(recorder, recorder->first_time);
    if (start)
        return !recorder->modified || start <= recorder->modified + SECOND;
    return latest_possible_time(recorder, 0) >= boot_time();
}

/* Each container has a host name of its own, so a kernel that lies where ours does stands in. */
bool machine_made(struct machine *machine, const struct recorder *recorder)
{
    if (!recorder || strcmp(recorder->release, machine_release(machine)) != 0)
        return false;
    if (!is_since_boot(recorder))
        return false;
    if (recorder->kernel.size && !build_id_matches(&recorder->kernel, &machine->kernel))
        return false;
    bool is_same_host = !strcmp(recorder->host, machine->names.nodename);
    if (!recorder->text_start || (is_same_host && recorder->kernel.size))
        return is_same_host;
    const struct kallsyms *list = machine_kallsyms(machine);
    return list ? is_kernel_in_place(list->parts.items, recorder) : is_same_host;
}

bool machine_runs_kernel_of(struct machine *machine, const struct recorder *recorder)
{
    if (recorder && recorder->kernel.size)
        return build_id_matches(&recorder->kernel, machine_kernel_id(machine));
    return machine_made(machine, recorder);
}

const struct kernel_part *machine_kernel_part(struct machine *machine,
                                              const struct module_clues *clues)
{
    char name[MODULE_NAME_SIZE];
    kernel_module_name(clues->path, name);
    bool is_kernel = clues->kind == MODULE_KERNEL;
    struct build_id running = *machine_kernel_id(machine);
    if (!is_kernel)
        running_module_id(name, &running);
    if (clues->id.size ? !build_id_matches(&clues->id, &running)
                       : !machine_made(machine, clues->recorder))
        return NULL;
    const struct kallsyms *list = machine_kallsyms(machine);
    if (!list)
        return NULL;
    if (is_kernel)
        return list->parts.items;
    /* A module that was loaded again, and so may have been built again, lies elsewhere. */
    const struct kernel_part *module = kallsyms_module(list, name);
    return module && (clues->id.size || module->start == clues->range.start) ? module : NULL;
}

bool machine_name_kernel_code(struct machine *machine, const struct module_clues *clues,
                              const char *symbol, uint64_t distance, const char **ret,
                              struct error *error)
{
    *ret = NULL;
    const struct kernel_part *part = machine_kernel_part(machine, clues);
    if (!part)
        return true;
    uint64_t anchor = part->name ? part->start : kernel_part_address(part, symbol);
    if (!anchor)
        return true;
    if (!machine->tables)
        machine->tables = array_create(machine->symbols.parts.count, sizeof(*machine->tables));
    if (!machine->tables)
        return fail_nomem(error);
    struct symbol_table *table = &machine->tables[part - machine->symbols.parts.items];
    if (!table->list.count && !kernel_part_table(part, table))
        return fail_nomem(error);
    const struct span *span =
        spans_find(&table->map, part->stored + anchor - part->start + distance);
    *ret = span ? table->list.items[span->owner].name : NULL;
    return true;
}

bool machine_ways_to(const struct module_clues *clues, strings *ret)
{
    const char *own = clues->mapped_path ?: clues->path;
    if (!own[0] || own[0] == '[')
        return true;
    if (!strings_add(ret, "%s", own))
        return false;
    if (clues->pid <= 0 || clues->pid > INT32_MAX || own[0] != '/')
        return true;
    char path[PATH_MAX], located[PATH_MAX];
    snprintf(path, sizeof(path), "%s", own);
    struct mapping mapping = {clues->range.start, clues->range.end, .inode = clues->inode};
    mapping.path = path;
    mapping.deleted = strip_deleted(path);
    struct stat status;
    if (!mapping_locate((pid_t)clues->pid, &mapping, located, &status))
        return true;
    return !strcmp(located, own) || strings_add(ret, "%s", located);
}

/* Under btrfs and overlayfs, a mapping has another device or inode than stat() gives. */
static bool maps_as(int descriptor, const struct module_clues *clues)
{
    void *page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, descriptor, 0);
    if (page == MAP_FAILED)
        return false;
    struct mapping_list own = {0};
    struct error ignored;
    pid_t tid;
    const struct mapping *mapping =
        mappings_read(getpid(), &own, &tid, &ignored) ? mapping_at(&own, (uintptr_t)page) : NULL;
    bool is_same = mapping && mapping->inode == clues->inode &&
                   (!clues->device || mapping->device == clues->device);
    mappings_clear(&own);
    munmap(page, 1);
    return is_same;
}

static bool is_same_inode(struct machine *machine, const struct module_clues *clues, int descriptor,
                          const struct stat *status)
{
    bool has_number =
        status->st_ino == clues->inode && (!clues->device || status->st_dev == clues->device);
    if (!has_number && !maps_as(descriptor, clues))
        return false;
    long generation = 0;
    if (clues->generation && !ioctl(descriptor, FS_IOC_GETVERSION, &generation) && generation)
        return !memcmp(&generation, &(uint32_t){(uint32_t)clues->generation}, sizeof(uint32_t));
    /* Machines that were made from one image have the same numbers. */
    const struct recorder *recorder = clues->recorder;
    return !recorder || !recorder->host[0] ||
           !strcmp(recorder->host, names_of(machine)->nodename) || machine_made(machine, recorder);
}

/* 0 if the file system does not say. */
static int64_t time_of_birth(const char *path)
{
    struct statx status;
    if (statx(AT_FDCWD, path, 0, STATX_BTIME, &status) || !(status.stx_mask & STATX_BTIME))
        return 0;
    return nanoseconds_of((struct timespec){status.stx_btime.tv_sec, status.stx_btime.tv_nsec});
}

static bool is_packaged(const char *path)
{
    return (!strncmp(path, "/usr/", 5) && strncmp(path, "/usr/local/", 11) != 0) ||
           !strncmp(path, "/lib/", 5) || !strncmp(path, "/lib64/", 7);
}

/* cp -p and rsync can overwrite a file and set its time of modification back, so the time of its
 * last change decides. But that moves too whenever perf links the file into its cache, as soon
 * happens to every system library; and a package manager never overwrites, it makes a new file. */
static bool is_unchanged_since(const char *path, const struct stat *status, int64_t time)
{
    if (nanoseconds_of(status->st_ctim) <= time)
        return true;
    return is_packaged(path) && nanoseconds_of(status->st_mtim) <= time &&
           time_of_birth(path) <= time;
}

static bool has_mapped_inode(struct machine *machine, const struct module_clues *clues,
                             const char *path, struct stat *ret)
{
    if (!clues->inode || stat(path, ret) || !S_ISREG(ret->st_mode))
        return false;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (descriptor < 0)
        return false;
    bool is_same = !fstat(descriptor, ret) && is_same_inode(machine, clues, descriptor, ret);
    close(descriptor);
    return is_same;
}

/* 0 if that is not known. */
static int64_t latest_time_of_mapping(const struct module_clues *clues)
{
    return clues->recorder ? latest_possible_time(clues->recorder, clues->time) : clues->seen_here;
}

bool machine_is_mapped_file(struct machine *machine, const struct module_clues *clues,
                            const char *path)
{
    struct stat status;
    if (!has_mapped_inode(machine, clues, path, &status))
        return false;
    int64_t mapped = latest_time_of_mapping(clues);
    return mapped && is_unchanged_since(path, &status, mapped);
}

bool machine_may_be_mapped_file(struct machine *machine, const struct module_clues *clues,
                                const char *path)
{
    struct stat status;
    if (clues->inode ? !has_mapped_inode(machine, clues, path, &status)
                     : !machine_made(machine, clues->recorder) || stat(path, &status))
        return false;
    return nanoseconds_of(status.st_mtim) <= latest_time_of_mapping(clues);
}

/* perf makes a folder for the build, and in it a link to the file, which is then older than the
 * folder, or else a copy. */
bool machine_cached_another_file(struct machine *machine, const struct module_clues *clues,
                                 const char *link)
{
    const struct recorder *recorder = clues->recorder;
    char folder[PATH_MAX];
    snprintf(folder, sizeof(folder), "%.*s", (int)(strrchr(link, '/') - link), link);
    int64_t cached = time_of_birth(folder), born = time_of_birth(link);
    struct stat status;
    if (!recorder || !clues->inode || !born || born >= cached || cached > recorder->modified ||
        stat(link, &status) || status.st_dev != clues->device)
        return false;
    int64_t mapped = time_in_this_boot(recorder, clues->time ?: recorder->first_time);
    if (!mapped || cached < mapped || !machine_made(machine, recorder))
        return false;
    int64_t written = nanoseconds_of(status.st_mtim);
    return !has_mapped_inode(machine, clues, link, &status) ||
           (written > mapped && written <= recorder->modified);
}

bool machine_saw_rewrite(struct machine *machine, const struct module_clues *clues)
{
    const struct recorder *recorder = clues->recorder;
    struct stat status;
    if (!recorder || !clues->inode || stat(clues->path, &status))
        return false;
    int64_t written = nanoseconds_of(status.st_mtim);
    if (written > recorder->modified || time_of_birth(clues->path) > recorder->modified)
        return false;
    /* Another file may have been moved there, and keeps its times but for this one. */
    if (status.st_dev == clues->device && status.st_ino != clues->inode)
        written = nanoseconds_of(status.st_ctim);
    else if (written < boot_time())
        return false;
    int64_t mapped = time_in_this_boot(recorder, clues->time ?: recorder->first_time);
    return mapped && written > mapped && machine_made(machine, recorder);
}

/* 0 if there is no such process. */
static int64_t start_of_process(pid_t pid)
{
    enum { FIELDS_BEFORE_START = 20 };
    char text[TASK_TEXT_SIZE];
    const char *field = strrchr(task_text(pid, pid, "stat", text), ')');
    for (int i = 0; field && i < FIELDS_BEFORE_START; i++)
        field = strchr(field + 1, ' ');
    return field ? boot_time() + strtoll(field, NULL, 10) * (SECOND / sysconf(_SC_CLK_TCK)) : 0;
}

/* The number that a process has in its own container. */
static long own_number(pid_t pid)
{
    char text[TASK_TEXT_SIZE];
    char *line = strstr(task_text(pid, pid, "status", text), "\nNSpid:");
    if (!line)
        return pid;
    *strchrnul(line + 1, '\n') = 0;
    const char *last = strrchr(line, '\t');
    return last ? strtol(last, NULL, 10) : pid;
}

/* Numbers are used again, maps are never deleted, and anybody can write one. */
bool machine_find_jit_map(struct machine *machine, const struct jit_process *process,
                          char ret[PATH_MAX])
{
    if (process->pid <= 0 || process->pid > INT32_MAX || !machine_made(machine, process->recorder))
        return false;
    pid_t pid = (pid_t)process->pid;
    int64_t started = start_of_process(pid);
    bool is_running = started && started <= latest_possible_time(process->recorder, process->seen);
    if (is_running)
        snprintf(ret, PATH_MAX, "/proc/%d/root/tmp/perf-%ld.map", pid, own_number(pid));
    struct stat status;
    if (!is_running || stat(ret, &status)) {
        snprintf(ret, PATH_MAX, "/tmp/perf-%d.map", pid);
        if (stat(ret, &status))
            return false;
    }
    bool is_own = !status.st_uid || status.st_uid == geteuid() ||
                  (is_running && status.st_uid == status_number(pid, pid, "Uid", 10));
    /* A file's time lags by up to a tick of the kernel. */
    int64_t written = nanoseconds_of(status.st_mtim) + SECOND / 100;
    int64_t born = is_running ? started : time_in_this_boot(process->recorder, process->born);
    if (!is_own || written < MAX(born, boot_time()))
        return false;
    if (is_running)
        return true;
    /* A process that has gone may have had successors, which have gone too. */
    int64_t ended = process->recorder->modified;
    return (!started || written < started) && (!ended || nanoseconds_of(status.st_mtim) <= ended);
}
