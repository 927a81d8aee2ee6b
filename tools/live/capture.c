/* Copying a thread's registers and stack. All of it is safe in a signal handler, and it needs
 * nothing of the library but memory.c and registers.c. */
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <ucontext.h>
#include <unistd.h>

#include "schema/base/vec.h"
#include "tools/live/memory.h"
#include "tools/live/registers.h"

enum {
    RED_ZONE = 128,
    /* After an overflow, the stack pointer is this far beyond the stack at most. */
    OVERFLOW_MAX_SIZE = 2 << 20,
};

static void copy_piece(struct symlite_capture *capture, size_t capacity, size_t piece, uint64_t sp,
                       uint64_t top)
{
    uint8_t *out = (uint8_t *)capture + capture->size;
    uint64_t address = sp - MIN(sp, RED_ZONE), size = 0;
    for (; address < top && address < sp + OVERFLOW_MAX_SIZE && capture->size < capacity;
         address = (address | (SMALLEST_PAGE - 1)) + 1)
        if ((size = read_process_memory(gettid(), address, out,
                                        MIN(capacity - capture->size, top - address))))
            break;
    capture->pieces[piece].address = address;
    capture->pieces[piece].size = size;
    capture->size += size;
}

/* glibc keeps a thread's own record at the top of its stack. The main thread's ends at a hole. */
static uint64_t stack_top(uint64_t sp)
{
    uint64_t self = (uint64_t)pthread_self();
    return self > sp && gettid() != getpid() ? self : UINT64_MAX;
}

/* The first signal left its context near the top of the signal stack, and that context names the
 * stack. The search is in the copy, since sanitizers guard parts of the original. */
static uint64_t find_interrupted_sp(const struct symlite_capture *capture, const stack_t *stack)
{
    enum { ALIGNMENT = 16, USED_SIZE = offsetof(ucontext_t, uc_mcontext) + 40 * sizeof(uint64_t) };
    uint64_t start = capture->pieces[0].address, end = start + capture->pieces[0].size;
    for (uint64_t at = (end - USED_SIZE) & -(uint64_t)ALIGNMENT; at >= start && at < end;
         at -= ALIGNMENT) {
        stack_t named;
        memcpy(&named,
               (const uint8_t *)(capture + 1) + (at - start) + offsetof(ucontext_t, uc_stack),
               sizeof(named));
        if (named.ss_sp != stack->ss_sp || named.ss_size != stack->ss_size)
            continue;
        // NOLINTNEXTLINE(performance-no-int-to-ptr): the original, which unlike the copy is aligned
        struct symlite_registers registers = registers_of_context((const void *)(uintptr_t)at);
        return stack_pointer(&registers);
    }
    return 0;
}

struct symlite_capture *capture_with_caller(const void *ucontext, void *buffer, size_t size,
                                            void *unused, const struct caller *caller)
{
    (void)unused;
    struct symlite_capture *capture = buffer;
    if (!buffer || (uintptr_t)buffer % _Alignof(struct symlite_capture) || size < sizeof(*capture))
        return NULL;
    int saved_errno = errno;
    *capture = (struct symlite_capture){sizeof(*capture),
                                        .registers = ucontext ? registers_of_context(ucontext)
                                                              : registers_of_caller(caller)};
    uint64_t sp = stack_pointer(&capture->registers);
    stack_t stack;
    if (!sigaltstack(NULL, &stack) && !(stack.ss_flags & SS_DISABLE) &&
        sp - (uintptr_t)stack.ss_sp < stack.ss_size) {
        copy_piece(capture, size, 0, sp, (uintptr_t)stack.ss_sp + stack.ss_size);
        if ((sp = find_interrupted_sp(capture, &stack)))
            copy_piece(capture, size, 1, sp, stack_top(sp));
    } else {
        copy_piece(capture, size, 0, sp, stack_top(sp));
    }
    errno = saved_errno;
    return capture->registers.arch ? capture : NULL;
}

#ifdef HOST_ARCH
WITH_CALLER(symlite_capture, capture_with_caller);
#else
struct symlite_capture *symlite_capture(const void *ucontext, void *buffer, size_t size)
{
    return capture_with_caller(ucontext, buffer, size, NULL, NULL);
}
#endif

int symlite_capture_read(void *context, uint64_t address, void *buffer, size_t size)
{
    const struct symlite_capture *capture = context;
    uint64_t start = sizeof(*capture);
    for (size_t i = 0; i < COUNT_OF(capture->pieces) && start <= capture->size; i++) {
        uint64_t held = MIN(capture->pieces[i].size, capture->size - start);
        uint64_t offset = address - capture->pieces[i].address;
        if (offset <= held && size <= held - offset) {
            memcpy(buffer, (const uint8_t *)capture + start + offset, size);
            return 0;
        }
        start += held;
    }
    return -1;
}
