/* symlite-live: backtraces and module maps of this process, of others, and of core dumps.
 *
 * Link with -lsymlite-live -lsymlite. The conventions are those of symlite_unwind.h, and threads
 * may share a process. Only symlite_capture() and symlite_capture_read() are safe in a signal
 * handler.
 *
 * A module that no archive has is read from its file, or from the target's memory, into an archive
 * in memory, so names need no set-up. Nothing is written to disk. */
#ifndef SYMLITE_LIVE_H
#define SYMLITE_LIVE_H

#include <sys/types.h>

#include "symlite_unwind.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Read a module's DWARF too, if no archive has it, so that its frames expand. That takes longer. */
#define SYMLITE_READ_DWARF 0x1U
/* Read the modules anew only in symlite_process_refresh(), not for each backtrace. */
#define SYMLITE_MANUAL_REFRESH 0x2U
/* Use the archives and nothing else. */
#define SYMLITE_ARCHIVES_ONLY 0x4U
/* Take a module whose id cannot be had, as in some core dumps, for the build at its path. */
#define SYMLITE_TRUST_PATHS 0x8U

struct symlite_process;

/* A running process, which is not stopped by this; a pid of 0 is the calling one. `archive` and
 * `options` are those of symlite_open(), and may be NULL. */
SYMLITE_API enum symlite_status symlite_process_open(pid_t pid, const char *archive,
                                                     const struct symlite_options *options,
                                                     uint32_t flags, struct symlite_process **ret);

/* The process of an x86-64 or AArch64 core dump. A truncated one gives what it holds. */
SYMLITE_API enum symlite_status symlite_process_open_core(const char *path, const char *archive,
                                                          const struct symlite_options *options,
                                                          uint32_t flags,
                                                          struct symlite_process **ret);

/* Accepts NULL. Its backtraces stay valid. */
SYMLITE_API void symlite_process_close(struct symlite_process *process);

SYMLITE_API pid_t symlite_process_id(const struct symlite_process *process);

/* The bytes that a truncated core dump lacks; else 0. */
SYMLITE_API uint64_t symlite_process_missing_bytes(const struct symlite_process *process);

/* 1 if it is a core dump whose first thread died of a fault at a known address; else 0. */
SYMLITE_API int symlite_process_fault_address(const struct symlite_process *process, uint64_t *ret);

/* Its modules and regions. The process owns the map. */
SYMLITE_API struct symlite_map *symlite_process_map(struct symlite_process *process);

/* Bring the map up to date, as after dlopen() or dlclose(). */
SYMLITE_API enum symlite_status symlite_process_refresh(struct symlite_process *process);

/* Eight bytes of its memory. A bad address is SYMLITE_IO, in this process too. */
SYMLITE_API enum symlite_status symlite_process_read_word(struct symlite_process *process,
                                                          uint64_t address, uint64_t *ret);

struct symlite_thread {
    pid_t tid;
    int signal;    /* that it died of, in a core dump; else 0 */
    char name[24]; /* in a core dump, the process's */
};

/* Its threads now, the main one or the one that crashed first. Release the array with free(). */
SYMLITE_API enum symlite_status symlite_process_threads(struct symlite_process *process,
                                                        struct symlite_thread **ret,
                                                        size_t *ret_count);

/* The stack of a thread, without its first `skip` frames. A `tid` of 0 is the calling thread in
 * this process, whose first frame is then the caller's, and the first thread in any other. A NULL
 * `process` is this one, opened for the call with the archives of SYMLITE_PATH: sharing one is much
 * quicker.
 *
 * Another thread of this process is sent a signal, and copies its own stack. A thread of another
 * process is stopped with ptrace, and then goes on as it was. SYMLITE_IO means that this was
 * refused, or that the thread blocks the signal or did not answer in two seconds. SYMLITE_GONE
 * means that it has exited. */
SYMLITE_API enum symlite_status symlite_backtrace(struct symlite_process *process, pid_t tid,
                                                  size_t skip, struct symlite_backtrace **ret);

/* Choose that signal. By default it is a high real-time one that has no handler. */
SYMLITE_API enum symlite_status symlite_use_signal(int number);

/* A thread's registers and stack. The stack's bytes follow it, and it holds no pointers, so it can
 * be copied, or written to a file. */
struct symlite_capture {
    uint64_t size; /* with those bytes */
    struct symlite_registers registers;
    struct {
        uint64_t address, size;
    } pieces[2]; /* the second is the thread's own stack, if the first is its signal stack */
};

/* Capture the calling thread, as much of it as fits: where it was interrupted, given a signal
 * handler's third argument, or with NULL where it calls this. `buffer` must be aligned to 8 bytes.
 * Gives `buffer`, or NULL if that is too small or not aligned. It keeps errno, and never faults. */
SYMLITE_API struct symlite_capture *symlite_capture(const void *ucontext, void *buffer,
                                                    size_t size);

/* A symlite_reader whose context is a capture, to unwind it over any map. */
SYMLITE_API int symlite_capture_read(void *capture, uint64_t address, void *buffer, size_t size);

/* Unwind a capture over a process's modules as they are now. */
SYMLITE_API enum symlite_status symlite_backtrace_capture(struct symlite_process *process,
                                                          const struct symlite_capture *capture,
                                                          size_t skip,
                                                          struct symlite_backtrace **ret);

#ifdef __cplusplus
}
#endif

#endif
