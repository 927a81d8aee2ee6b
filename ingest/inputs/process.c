/* What a running process has mapped. The process is not stopped. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "ingest/inputs/gather.h"
#include "ingest/inputs/maps.h"
#include "ingest/inputs/zip_member.h"

/* Up to `size` bytes from where the descriptor stands. */
static bool add_copy(struct input_set *set, const char *path, int descriptor, uint64_t size,
                     struct error *error)
{
    struct input *input;
    if (!input_add_scratch(set, path, &input, error))
        return false;
    if ((input_add_path(input, path) || fail_nomem(error)) &&
        input_append_file(set, descriptor, size, error))
        return true;
    input_drop_last(set);
    return false;
}

static bool add_mapped_member(struct input_set *set, const char *location,
                              const struct mapping *mapping, struct error *error)
{
    int descriptor = open(location, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return fail(error, FAULT_IO, "%s", strerror(errno));
    struct zip_member member;
    bool ok = true;
    if (zip_member_at(descriptor, mapping->path, mapping->offset, &member)) {
        lseek(descriptor, (off_t)member.start, SEEK_SET);
        ok = add_copy(set, member.path, descriptor, member.size, error);
    }
    close(descriptor);
    return ok;
}

static bool add_mapped_file(struct input_set *set, pid_t pid, const struct mapping *mapping,
                            struct error *error)
{
    char location[PATH_MAX];
    struct stat status;
    bool is_elf = false, is_code = mapping->permissions[2] == 'x' && mapping->permissions[3] == 'p';
    /* Data files and shared memory may be out of reach too, and are no loss. */
    if (!mapping_locate(pid, mapping, location, &status))
        return !is_code || !strncmp(mapping->path, "/memfd:", 7) ||
               fail(error, FAULT_IO,
                    "the file is gone, and only root can read it from the process");
    if (S_ISREG(status.st_mode) && !starts_like_elf(location, &is_elf, error))
        return !is_code;
    if (!is_elf)
        return !is_code || !is_named_like_apk(mapping->path) ||
               add_mapped_member(set, location, mapping, error);
    struct input *input = input_add_file(set, mapping->path, location, &status);
    return (input && input_add_path(input, mapping->path)) || fail_nomem(error);
}

static int elf_class_of(const char *path)
{
    uint8_t ident[EI_NIDENT] = {0};
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    bool ok = descriptor >= 0 && read(descriptor, ident, sizeof(ident)) == sizeof(ident);
    if (descriptor >= 0)
        close(descriptor);
    return ok ? ident[EI_CLASS] : ELFCLASSNONE;
}

/* Reading another's memory may be forbidden, but programs of one class have the same vDSO. */
static int open_vdso(pid_t pid, const struct mapping *mapping)
{
    char path[64];
    snprintf(path, sizeof(path), "/proc/%d/mem", pid);
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    uint64_t address = mapping->start;
    snprintf(path, sizeof(path), "/proc/%d/exe", pid);
    if (descriptor < 0 && elf_class_of(path) == elf_class_of("/proc/self/exe")) {
        descriptor = open("/proc/self/mem", O_RDONLY | O_CLOEXEC);
        address = getauxval(AT_SYSINFO_EHDR);
    }
    if (descriptor >= 0)
        lseek(descriptor, (off_t)address, SEEK_SET);
    return descriptor;
}

static bool add_vdso(struct input_set *set, pid_t pid, const struct mapping *mapping,
                     struct error *error)
{
    int descriptor = open_vdso(pid, mapping);
    if (descriptor < 0)
        return fail(error, FAULT_IO, "cannot read the memory of process %d", pid);
    bool ok = add_copy(set, mapping->path, descriptor, mapping->end - mapping->start, error);
    close(descriptor);
    return ok;
}

void gather_process(struct input_set *set, pid_t pid)
{
    char name[32], path[64];
    snprintf(name, sizeof(name), "process %d", pid);
    snprintf(path, sizeof(path), "/proc/%d/maps", pid);
    struct error error;
    FILE *maps = fopen(path, "re");
    if (!maps) {
        error_set(&error, FAULT_IO, "%s", strerror(errno == ENOENT ? ESRCH : errno));
        gather_failed(set, name, &error);
        return;
    }
    char *line = NULL;
    size_t capacity = 0, count = 0;
    for (struct mapping mapping;
         getline(&line, &capacity, maps) > 0 && mapping_parse(line, &mapping); count++) {
        bool ok = !strcmp(mapping.path, "[vdso]")
                      ? add_vdso(set, pid, &mapping, &error)
                      : mapping.path[0] != '/' || add_mapped_file(set, pid, &mapping, &error);
        if (!ok)
            gather_failed(set, mapping.path, &error);
    }
    if (!count) {
        error_set(&error, FAULT_IO, "it has nothing mapped: it has exited, or is a kernel thread");
        gather_failed(set, name, &error);
    }
    free(line);
    fclose(maps);
}
