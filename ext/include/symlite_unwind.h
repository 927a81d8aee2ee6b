/* symlite: from registers and a stack to frames, with the unwind rules of an archive.
 *
 * x86-64 and AArch64, on any host. The conventions are those of symlite.h, except that threads may
 * share a map. symlite_live.h fills in maps and registers from processes and core dumps. */
#ifndef SYMLITE_UNWIND_H
#define SYMLITE_UNWIND_H

#include "symlite.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ELF's numbers. */
enum symlite_arch { SYMLITE_X86_64 = 62, SYMLITE_AARCH64 = 183 };

/* Rules */

enum symlite_place_kind {
    SYMLITE_UNDEFINED = 0,
    SYMLITE_SAME_VALUE = 1,
    SYMLITE_AT_OFFSET = 2,     /* saved at the CFA plus `offset` */
    SYMLITE_IS_OFFSET = 3,     /* is the CFA plus `offset` */
    SYMLITE_IN_REGISTER = 4,   /* is in the register whose number is `offset` */
    SYMLITE_AT_EXPRESSION = 5, /* saved at the address that a DWARF expression gives */
    SYMLITE_IS_EXPRESSION = 6,
};

/* Where the caller's value of a register is. */
struct symlite_place {
    uint32_t number; /* DWARF's */
    enum symlite_place_kind kind;
    int64_t offset;
    const uint8_t *expression;
    size_t expression_size;
};

#define SYMLITE_HAS_RULE 0x1U      /* without it, only the interval and the build are set */
#define SYMLITE_OUTERMOST 0x2U     /* the function has no caller */
#define SYMLITE_SIGNAL_FRAME 0x4U  /* its caller was interrupted, and made no call */
#define SYMLITE_SIGNED_RETURN 0x8U /* the return address has a pointer authentication code */

/* One allocation. Later releases add fields at the end. */
struct symlite_recipe {
    uint64_t start, end; /* the addresses with this rule, or with none; an end of 0 is 2^64 */
    uint64_t function_start, function_end;
    uint32_t flags;
    enum symlite_arch arch;
    /* SYMLITE_IS_OFFSET from the register `number`, SYMLITE_IS_EXPRESSION or SYMLITE_UNDEFINED. */
    struct symlite_place cfa;
    uint32_t return_register;
    const struct symlite_place *registers; /* by number; one that is not listed keeps its value */
    size_t register_count;
    struct symlite_build_id build_id; /* as it is stored */
};

/* The rule at an address. SYMLITE_UNKNOWN_BUILD is a failure; no rule there is not. */
SYMLITE_API enum symlite_status symlite_find_recipe(struct symlite *handle,
                                                    const struct symlite_request *request,
                                                    struct symlite_recipe **ret);

/* Accepts NULL. */
SYMLITE_API void symlite_recipe_free(struct symlite_recipe *recipe);

/* Module maps */

#define SYMLITE_DELETED 0x1U /* the file is no longer at its path */
/* On the way in: work `load_bias` out from `file_offset` and the build's segments, for a range that
 * is one mapping or the whole module. On the way out: no one bias fits, so the module has no
 * frames. Regions help, where code and data share a page of the file. */
#define SYMLITE_NO_BIAS 0x2U
/* It has no id, and its path is not to choose a build. */
#define SYMLITE_UNPROVEN 0x4U

/* An executable or library as it is loaded. Without a build id, it is matched by recorded path,
 * unless it is SYMLITE_UNPROVEN. */
struct symlite_module {
    const char *path;
    uint64_t start, end;
    uint64_t file_offset; /* of `start` */
    uint64_t load_bias;   /* a run-time address less this is the ELF address */
    const uint8_t *build_id;
    size_t build_id_size;
    uint32_t flags, reserved;
};

#define SYMLITE_EXECUTABLE 0x1U
/* It is no module's, though it lies between the segments of one. */
#define SYMLITE_FOREIGN 0x2U

/* Memory that is mapped, a module's or not. */
struct symlite_region {
    uint64_t start, end;
    uint32_t flags, reserved;
};

struct symlite_map;

/* An empty map over archives. The arguments are those of symlite_open(). Each call that gives
 * names, rules or a verdict on a build sees the archives as they are then. */
SYMLITE_API enum symlite_status symlite_map_create(const char *path,
                                                   const struct symlite_options *options,
                                                   struct symlite_map **ret);

/* Accepts NULL. Its backtraces stay valid. */
SYMLITE_API void symlite_map_destroy(struct symlite_map *map);

/* Replace the map's contents at once; the order does not matter. Regions must not overlap, nor
 * modules, except that one may lie in a gap between another's segments: it starts later, ends no
 * later, and has the addresses of its range. Regions are optional. With them, a walk can tell a
 * JIT's code from a corrupt stack. */
SYMLITE_API enum symlite_status
symlite_map_set(struct symlite_map *map, const struct symlite_module *modules, size_t module_count,
                const struct symlite_region *regions, size_t region_count);

/* The modules and names that a map gives never change, and last until it is destroyed. */

/* By rising address; NULL after the last. */
SYMLITE_API const struct symlite_module *symlite_map_module(struct symlite_map *map, size_t index);

/* The module that holds a run-time address, or NULL. */
SYMLITE_API const struct symlite_module *symlite_map_find(struct symlite_map *map,
                                                          uint64_t address);

/* 1 if a region holds it or, in a map without regions, a module. */
SYMLITE_API int symlite_map_is_mapped(struct symlite_map *map, uint64_t address);

struct symlite_function {
    const char *name, *linkage_name; /* NULL if unknown */
    uint64_t start, offset;          /* run-time; both 0 if no function is known there */
    /* 1 in the bottom frame of a process or thread: _start, clone, clone3, or code whose rule says
     * that it has no caller. */
    uint32_t is_bottom, reserved;
};

/* The function, not an inlined one, that holds a run-time address. Unknown code is no failure. */
SYMLITE_API enum symlite_status symlite_map_function(struct symlite_map *map, uint64_t address,
                                                     struct symlite_function *ret);

/* Whether the archives have the build of a module that this map gave. If not, the message says why,
 * and whether the loader stood in for them. */
SYMLITE_API enum symlite_status symlite_map_check(struct symlite_map *map,
                                                  const struct symlite_module *module);

/* Asked once for each build that the archives lack, or whose unwind rules they lack, when it is
 * first needed. It gives a handle on an archive of that one build, which the map takes over, or
 * fails through symlite_fail(); after SYMLITE_GONE or SYMLITE_NOMEM it is asked again. It must not
 * use the map. */
typedef enum symlite_status symlite_loader(void *context, const struct symlite_module *module,
                                           struct symlite **ret);

/* `loader` may be NULL. */
SYMLITE_API void symlite_map_set_loader(struct symlite_map *map, symlite_loader *loader,
                                        void *context);

/* Unwinding */

/* `pc` is a return address, not the instruction that was about to run. */
#define SYMLITE_PC_RETURNS 0x1U

struct symlite_registers {
    enum symlite_arch arch;
    uint32_t flags;
    uint64_t pc;
    /* By DWARF's numbers. x86-64: rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8 to r15. AArch64: x0 to
     * x30, sp. */
    uint64_t values[32];
    uint64_t known;        /* a bit for each of those that is set */
    uint64_t pointer_mask; /* AArch64: the bits of an authentication code; 0 if not known */
};

/* Copy `size` bytes of the target's memory, and give 0; or give anything else. */
typedef int symlite_reader(void *context, uint64_t address, void *buffer, size_t size);

/* How a frame was found from the one before. */
enum symlite_method {
    SYMLITE_BY_REGISTERS = 0, /* it is the first */
    SYMLITE_BY_RULE = 1,
    SYMLITE_BY_FRAME_POINTER = 2, /* frames may be missing before it */
    SYMLITE_BY_CALL = 3,          /* the callee had only just been called */
    SYMLITE_BY_SIGNAL_CONTEXT = 4,
};

/* Why a walk ended. Later releases may add reasons. */
enum symlite_end {
    SYMLITE_END_BOTTOM = 0, /* the stack is complete */
    SYMLITE_END_LIMIT = 1,
    SYMLITE_END_MISSING_BUILD = 2, /* and no frame pointer to follow */
    SYMLITE_END_NO_RULE = 3,       /* likewise */
    SYMLITE_END_UNREADABLE = 4,    /* memory, or a register, that is needed is not there */
    SYMLITE_END_CORRUPT = 5,       /* the stack makes no sense */
    SYMLITE_END_FAILED = 6,        /* an archive could not be read */
};

/* What is unknown is NULL or 0. */
struct symlite_stack_frame {
    uint64_t pc, sp;     /* in a caller, `pc` is the return address */
    uint64_t stack_size; /* from its sp to its caller's */
    const struct symlite_module *module;
    /* What to symbolize: the ELF address, inside the call in a caller. Run-time outside modules. */
    uint64_t address;
    const char *function, *linkage_name; /* not an inlined one */
    uint64_t function_offset;            /* of `address` */
    uint32_t number;
    enum symlite_method method;
    uint32_t flags; /* SYMLITE_SIGNAL_FRAME, SYMLITE_OUTERMOST */
    uint32_t reserved[3];
};

/* Later releases add fields at the end. */
struct symlite_backtrace {
    const struct symlite_stack_frame *frames; /* innermost first */
    size_t frame_count;
    enum symlite_end end;
    const char *end_message;
};

enum { SYMLITE_MAX_FRAMES = 1 << 20 };

/* Walk a stack, leaving out the first `skip` frames, up to `limit` more; 0 is SYMLITE_MAX_FRAMES.
 * The target is touched only through `read`, which must not use the map. A walk that ends early is
 * no failure. */
SYMLITE_API enum symlite_status symlite_unwind(struct symlite_map *map,
                                               const struct symlite_registers *registers,
                                               symlite_reader *read, void *context, size_t skip,
                                               size_t limit, struct symlite_backtrace **ret);

/* Accepts NULL. */
SYMLITE_API void symlite_backtrace_free(struct symlite_backtrace *backtrace);

/* A frame's inlined calls and source lines: a result with one range, which is empty for unknown
 * code. `flags` are those of symlite_symbolize(). */
SYMLITE_API enum symlite_status symlite_backtrace_expand(const struct symlite_backtrace *backtrace,
                                                         size_t number, uint32_t flags,
                                                         struct symlite_result **ret);

/* "#00 pc 00000000000011c1  /bin/app (main+17) (BuildId: 93ac...)", as in Android's tombstones.
 * Like snprintf(), it gives the whole length, however much fitted. */
SYMLITE_API size_t symlite_frame_format(const struct symlite_stack_frame *frame, char *buffer,
                                        size_t size);

/* One word for each, such as "rule" and "bottom". */
SYMLITE_API const char *symlite_method_name(enum symlite_method method);
SYMLITE_API const char *symlite_end_name(enum symlite_end end);

#ifdef __cplusplus
}
#endif

#endif
