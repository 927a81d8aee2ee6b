/* An input is a core dump. Only archives may answer, so no file that it names is opened. */
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/fuzz/harness.h"
#include "tools/live/symlite_live.h"

static void walk_threads(struct symlite_process *process)
{
    struct symlite_thread *threads;
    size_t count;
    require(!symlite_process_threads(process, &threads, &count) && count);
    for (size_t i = 0; i < count; i++) {
        struct symlite_backtrace *backtrace;
        require(strlen(threads[i].name) < sizeof(threads[i].name));
        require(!symlite_backtrace(process, threads[i].tid, 0, &backtrace) &&
                backtrace->frame_count);
        for (size_t number = 0; number < backtrace->frame_count; number++)
            require(symlite_frame_format(&backtrace->frames[number], NULL, 0));
        symlite_backtrace_free(backtrace);
    }
    free(threads);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int descriptor = memfd_create("core", 0);
    require(descriptor >= 0 && write(descriptor, data, size) == (ssize_t)size);
    char path[32];
    snprintf(path, sizeof(path), "/proc/self/fd/%d", descriptor);
    struct symlite_options alone = {sizeof(alone), .flags = SYMLITE_IGNORE_PATH};
    struct symlite_process *process = NULL;
    if (symlite_process_open_core(path, NULL, &alone, SYMLITE_ARCHIVES_ONLY, &process))
        require(*symlite_error_message());
    else
        walk_threads(process);
    symlite_process_close(process);
    close(descriptor);
    return 0;
}
