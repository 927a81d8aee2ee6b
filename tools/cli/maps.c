/* symlite maps */
#include <inttypes.h>
#include <sys/sysmacros.h>

#include "ext/query/status.h"
#include "tools/cli/module_table.h"
#include "tools/cli/processes.h"
#include "tools/live/mappings.h"
#include "tools/output/text.h"

/* As far as the kernel pads a line before its path. */
enum { PATH_COLUMN = 73 };

/* With an id, the offset is in that ELF file, even if it lies in an APK or was copied to huge
 * pages. */
static void put_mapping(struct buffer *out, struct mapping mapping,
                        const struct symlite_module *module)
{
    char hex[BUILD_ID_HEX_SIZE];
    const char *path = mapping.path, *id = module_id_format(module, hex);
    if (id && !strcmp(module->path, path)) {
        mapping.offset -= MIN(module->file_offset, mapping.offset);
    } else if (id && mapping.start == module->start) {
        path = module->path;
        mapping.offset = 0;
    } else {
        id = NULL;
    }
    size_t start = out->size;
    put_format(out, "%08" PRIx64 "-%08" PRIx64 " %s %08" PRIx64 " %02x:%02x %" PRIu64,
               mapping.start, mapping.end, mapping.permissions, mapping.offset,
               major(mapping.device), minor(mapping.device), mapping.inode);
    if (*path)
        put_format(out, "%*s", MAX(PATH_COLUMN - (int)(out->size - start), 1), "");
    put_terminal_text(out, path);
    put_text(out, mapping.deleted ? " (deleted)" : "");
    if (id)
        put_format(out, " (BuildId: %s)", id);
    put_u8(out, '\n');
}

static bool put_map(pid_t pid, struct buffer *out, struct error *error)
{
    static const struct symlite_options nothing = {sizeof(nothing), .flags = SYMLITE_IGNORE_PATH};
    struct symlite_process *process = NULL;
    struct mapping_list list = {0};
    pid_t tid;
    bool ok = succeeded(symlite_process_open(pid, NULL, &nothing, 0, &process), error) &&
              mappings_read(pid, &list, &tid, error);
    for (size_t i = 0; ok && i < list.all.count; i++) {
        const struct mapping *mapping = &list.all.items[i];
        /* The process may change its mappings while they are read. */
        if (!i || mapping->start >= mapping[-1].end)
            put_mapping(out, *mapping,
                        symlite_map_find(symlite_process_map(process), mapping->start));
    }
    mappings_clear(&list);
    symlite_process_close(process);
    return ok;
}

static int run(const struct verb *verb, int argc, char **argv)
{
    static const struct option options[] = {HELP_OPTION, {0}};
    while (next_option(verb, argc, argv, ":h", options) != -1)
        continue;
    if (argc - optind != 1)
        usage_error(verb, "maps needs the number of one process");
    struct buffer out = {0};
    struct error error;
    bool ok = put_map(parse_task_id(verb, "maps", argv[optind]), &out, &error);
    need_memory(!out.failed);
    buffer_write(&out, stdout);
    free(out.data);
    return ok ? EXIT_SUCCESS : say_error(&error);
}

const struct verb maps_verb = {
    "maps", "print a process's memory map, with build ids",
    "usage: symlite maps PID\n\n"
    "Prints /proc/PID/maps, with each file's build id. Keep it with a trace of run-time\n"
    "addresses: symbolize_stack(), report, lookup and filter all read it. The process is not\n"
    "stopped.\n\n"
    "Examples:\n"
    "  symlite maps 4711 > server.maps\n",
    run};
