/* Registers as Linux lays them out, and those of a function's caller. */
#pragma once

#include "schema/base/bytes.h"
#include "tools/live/symlite_live.h"

#if defined(__x86_64__) && defined(__LP64__)
#define HOST_ARCH SYMLITE_X86_64
/* Define a public function that calls `target` with its own arguments, up to four, and as the fifth
 * a `struct caller`. C cannot get at the registers as the caller left them. */
#define WITH_CALLER(name, target)                                                                  \
    __asm__(".pushsection .text\n.globl " #name "\n.type " #name ", @function\n" #name ":\n"       \
            ".cfi_startproc\nendbr64\nsub $72, %rsp\n.cfi_adjust_cfa_offset 72\n"                  \
            "mov 72(%rsp), %rax\nmov %rax, (%rsp)\nlea 80(%rsp), %rax\nmov %rax, 8(%rsp)\n"        \
            "mov %rbx, 16(%rsp)\nmov %rbp, 24(%rsp)\nmov %r12, 32(%rsp)\nmov %r13, 40(%rsp)\n"     \
            "mov %r14, 48(%rsp)\nmov %r15, 56(%rsp)\nmov %rsp, %r8\ncall " #target "\n"            \
            "add $72, %rsp\n.cfi_adjust_cfa_offset -72\nret\n.cfi_endproc\n"                       \
            ".size " #name ", . - " #name "\n.popsection")
#elif defined(__aarch64__) && defined(__LP64__) && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
#define HOST_ARCH SYMLITE_AARCH64
#define WITH_CALLER(name, target)                                                                  \
    __asm__(".pushsection .text\n.balign 4\n.globl " #name "\n.type " #name ", %function\n" #name  \
            ":\n.cfi_startproc\nhint 34\nmov x4, sp\nstp x30, x4, [sp, -112]!\n"                   \
            ".cfi_adjust_cfa_offset 112\n.cfi_offset 30, -112\n"                                   \
            "stp x19, x20, [sp, 16]\nstp x21, x22, [sp, 32]\nstp x23, x24, [sp, 48]\n"             \
            "stp x25, x26, [sp, 64]\nstp x27, x28, [sp, 80]\nstr x29, [sp, 96]\n"                  \
            "mov x4, sp\nbl " #target "\nldr x30, [sp], 112\n.cfi_restore 30\n"                    \
            ".cfi_adjust_cfa_offset -112\nret\n.cfi_endproc\n"                                     \
            ".size " #name ", . - " #name "\n.popsection")
#endif

#ifdef HOST_ARCH
#define HOST_ARCH_OR_NONE HOST_ARCH
#else
#define HOST_ARCH_OR_NONE ((enum symlite_arch)0)
#endif

struct caller {
    uint64_t pc, sp;
    uint64_t saved[11]; /* the callee-saved registers, by rising number */
};

/* These two give an `arch` of 0 on a host that is neither. They are safe in a signal handler. */
struct symlite_registers registers_of_caller(const struct caller *caller);
struct symlite_registers registers_of_context(const void *ucontext);

/* From NT_PRSTATUS's register set, of a core dump or ptrace. False if it is too short. */
bool registers_of_set(enum symlite_arch arch, struct bytes set, struct symlite_registers *ret);

enum { REGISTER_SET_WORDS = 34, NOTE_ARM_PAC_MASK = 0x406 };

static inline uint64_t stack_pointer(const struct symlite_registers *registers)
{
    return registers->values[registers->arch == SYMLITE_X86_64 ? 7 : 31];
}

/* symlite_capture(), and symlite_backtrace(). Only assembly calls them. */
__attribute__((used)) struct symlite_capture *capture_with_caller(const void *ucontext,
                                                                  void *buffer, size_t size,
                                                                  void *unused,
                                                                  const struct caller *caller);
__attribute__((used)) enum symlite_status backtrace_with_caller(struct symlite_process *process,
                                                                pid_t tid, size_t skip,
                                                                struct symlite_backtrace **ret,
                                                                const struct caller *caller);
