/* symlite: turn (build id, address) into source frames, from archives alone.
 *
 * One thread uses a handle at a time; handles are independent. No function prints or exits, none
 * keeps a pointer that it was given, and none is safe in a signal handler. A function that fails
 * leaves its outputs untouched, and symlite_error_message() says why. */
#ifndef SYMLITE_H
#define SYMLITE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SYMLITE_VERSION "0.1.0"
#define SYMLITE_API __attribute__((visibility("default")))

enum symlite_status {
    SYMLITE_OK = 0,
    SYMLITE_NOMEM = 1,
    SYMLITE_IO = 2,            /* no such file, no permission, locked for too long */
    SYMLITE_NOT_ARCHIVE = 3,   /* the file is something else */
    SYMLITE_CORRUPT = 4,       /* the archive is damaged */
    SYMLITE_NEWER_FORMAT = 5,  /* a later release wrote the archive */
    SYMLITE_INVALID = 6,       /* a bad argument */
    SYMLITE_UNKNOWN_BUILD = 7, /* no archive holds it */
    SYMLITE_AMBIGUOUS = 8,     /* a name fits several builds; the message lists them */
    SYMLITE_GONE = 9,          /* a thread or process has exited */
};

/* The version of the library that is running. */
SYMLITE_API const char *symlite_version(void);

/* The file and the cause of this thread's last failure. Valid until its next one. */
SYMLITE_API const char *symlite_error_message(void);

/* For callbacks, and libraries that build on this one: set that message, and give `status`. */
SYMLITE_API enum symlite_status symlite_fail(enum symlite_status status, const char *message);

struct symlite;

/* Do not search the archives that SYMLITE_PATH names. */
#define SYMLITE_IGNORE_PATH 0x1U

/* Zero it, then set `size` to its sizeof: later releases add fields at the end. */
struct symlite_options {
    size_t size;
    uint32_t flags;
    size_t cache_bytes; /* the bound on cached blocks, names and frames; 0 for the default */
};

/* Open an archive, or a directory of archives, for queries. Those of SYMLITE_PATH are searched
 * after it, or alone if `path` is NULL. `options` may be NULL. */
SYMLITE_API enum symlite_status
symlite_open(const char *path, const struct symlite_options *options, struct symlite **ret);

/* The same for an archive's bytes, which are copied. */
SYMLITE_API enum symlite_status symlite_open_memory(const void *data, size_t size,
                                                    const struct symlite_options *options,
                                                    struct symlite **ret);

/* Search one more archive or directory, after all the others. */
SYMLITE_API enum symlite_status symlite_add(struct symlite *handle, const char *path);

/* Accepts NULL. Results stay valid. */
SYMLITE_API void symlite_close(struct symlite *handle);

/* As a build id's size: the id is a NUL-terminated string, spelled in any way that SQL accepts. */
#define SYMLITE_TEXT SIZE_MAX

struct symlite_request {
    const void *build_id;
    size_t build_id_size; /* of the raw bytes, or SYMLITE_TEXT */
    uint64_t address;     /* the ELF virtual address */
};

/* What is unknown is NULL or 0. Its size is fixed: a later release puts more about frames in arrays
 * at the end of symlite_result. */
struct symlite_frame {
    const char *function; /* demangled */
    const char *linkage_name;
    const char *file;
    uint64_t function_offset; /* 0 in an inlined frame */
    uint32_t line, column, discriminator;
    uint32_t decl_line;
    uint32_t inlined; /* 1 in all of a range's frames but the last */
    uint32_t reserved;
};

/* One request's frames, innermost first. An unknown address has none, and is no error.
 * Equal requests may share theirs. */
struct symlite_range {
    uint32_t offset, count;
};

/* A request that failed, and so has no frames. */
struct symlite_error {
    size_t request;
    enum symlite_status status;
    const char *message;
};

/* One allocation holds this and all that it points to. Later releases add fields at the end. */
struct symlite_result {
    const struct symlite_range *ranges; /* one for each request, in order */
    size_t range_count;
    const struct symlite_frame *frames;
    size_t frame_count;
    const struct symlite_error *errors; /* in the order of their requests */
    size_t error_count;
    const char *strings; /* every string above lies in here */
    size_t strings_size;
};

/* Leave `function`, or `linkage_name`, NULL and save its time and memory. */
#define SYMLITE_NO_FUNCTION 0x1U
#define SYMLITE_NO_LINKAGE_NAME 0x2U

/* Symbolize a batch, in any order and of any mix of builds. An unknown or damaged build fails only
 * its own requests; the call fails when memory runs out. */
SYMLITE_API enum symlite_status symlite_symbolize(struct symlite *handle,
                                                  const struct symlite_request *requests,
                                                  size_t count, uint32_t flags,
                                                  struct symlite_result **ret);

/* Accepts NULL. */
SYMLITE_API void symlite_result_free(struct symlite_result *result);

struct symlite_build_id {
    size_t size;
    uint8_t data[256];
};

/* Take `name` as a recorded path and as nothing else. */
#define SYMLITE_PATH_ONLY 0x1U

/* The build that `name` means: an id, a unique prefix of one, a recorded path or file name, or
 * LABEL:PATH. */
SYMLITE_API enum symlite_status symlite_find_build(struct symlite *handle, const char *name,
                                                   uint32_t flags, struct symlite_build_id *ret);

#ifdef __cplusplus
}
#endif

#endif
