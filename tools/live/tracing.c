/* Stopping one thread of another process.
 *
 * The tracer is a thread that ends with the visit. The kernel then lets go of a tracee that never
 * stopped, which no ptrace request can do. No signal is sent, and no stop or exit is consumed, so
 * even if this process is killed the tracee loses nothing, and its parent still gets its status. */
#include "tools/live/tracing.h"

#include <elf.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/live/registers.h"
#include "tools/live/threads.h"

struct tracing {
    pid_t pid, tid;
    stopped_visitor *visit;
    void *context;
    struct error *error;
    bool ok;
};

static long request(long what, pid_t tid, uintptr_t address, uintptr_t data)
{
    return syscall(SYS_ptrace, what, (long)tid, address, data);
}

static bool has_exited(const struct tracing *tracing)
{
    return fail_exited(tracing->pid, tracing->tid, tracing->error);
}

static bool explain_refusal(const struct tracing *tracing, pid_t tracer, int cause)
{
    if (cause == ESRCH || thread_has_exited(tracing->pid, tracing->tid))
        return has_exited(tracing);
    if (tracer)
        return fail(tracing->error, FAULT_IO,
                    "ptrace of thread %d was refused: process %d traces it already", tracing->tid,
                    tracer);
    return fail(tracing->error, FAULT_IO,
                "ptrace of thread %d was refused: %s; that needs its user or CAP_SYS_PTRACE, and "
                "kernel.yama.ptrace_scope may forbid it",
                tracing->tid, strerror(cause));
}

/* Two of this process's threads may want the same tracee at once. */
static bool seize(const struct tracing *tracing)
{
    if (thread_has_exited(tracing->pid, tracing->tid))
        return has_exited(tracing);
    for (uint64_t waited = 0, refusals = 0; request(PTRACE_SEIZE, tracing->tid, 0, 0);) {
        int cause = errno;
        pid_t tracer = (pid_t)status_number(tracing->pid, tracing->tid, "TracerPid", 10);
        refusals = tracer && !tgkill(getpid(), tracer, 0) ? 0 : refusals + 1;
        if (refusals > 4 || !wait_a_little(&waited))
            return explain_refusal(tracing, tracer, cause);
    }
    return true;
}

/* Gives what waitid() does: the signal, and above it the ptrace event. */
static bool await_stop(const struct tracing *tracing, int *ret)
{
    if (request(PTRACE_INTERRUPT, tracing->tid, 0, 0))
        return has_exited(tracing);
    for (uint64_t waited = 0;;) {
        siginfo_t info = {0};
        if (waitid(P_PID, (id_t)tracing->tid, &info,
                   WSTOPPED | WEXITED | WNOHANG | WNOWAIT | __WALL) ||
            (info.si_pid && info.si_code != CLD_TRAPPED))
            return has_exited(tracing);
        *ret = info.si_status;
        if (info.si_pid)
            return true;
        /* Another thread of ours that waits for any child can take the news. */
        if (waited > 1000 && !request(PTRACE_GETSIGINFO, tracing->tid, 0, (uintptr_t)&info)) {
            *ret = info.si_code >> 8 == PTRACE_EVENT_STOP ? info.si_code : info.si_signo;
            return true;
        }
        if (waited > 1000 && thread_has_exited(tracing->pid, tracing->tid))
            return has_exited(tracing);
        if (!wait_a_little(&waited))
            return fail(tracing->error, FAULT_IO,
                        "thread %d did not stop in time: it is in an uninterruptible wait",
                        tracing->tid);
    }
}

/* A few calls fail with EINTR after any stop, where the others start again. */
static void undo_interruption(pid_t tid, uint64_t *words, struct iovec *set)
{
#if defined(HOST_ARCH) && defined(__x86_64__)
    enum { RESULT_WORD = 10, CALL_WORD = 15, RESTART_UNLESS_HANDLED = 514, EPOLL_PWAIT2 = 441 };
    static const uint16_t calls[] = {
        SYS_epoll_wait, SYS_epoll_pwait,  EPOLL_PWAIT2, SYS_rt_sigtimedwait, SYS_semop,
        SYS_semtimedop, SYS_io_getevents, SYS_read,     SYS_readv,           SYS_recvfrom,
        SYS_recvmsg,    SYS_recvmmsg,     SYS_accept,   SYS_accept4,         SYS_write,
        SYS_writev,     SYS_sendto,       SYS_sendmsg};
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        if (words[CALL_WORD] != calls[i] || words[RESULT_WORD] != (uint64_t)-EINTR)
            continue;
        words[RESULT_WORD] = (uint64_t)-RESTART_UNLESS_HANDLED;
        request(PTRACE_SETREGSET, tid, NT_PRSTATUS, (uintptr_t)set);
    }
#else
    (void)tid, (void)words, (void)set;
#endif
}

static bool visit_stopped(const struct tracing *tracing, int status)
{
    uint64_t words[REGISTER_SET_WORDS] = {0}, masks[2] = {0};
    struct iovec set = {words, sizeof(words)}, mask_set = {masks, sizeof(masks)};
    struct symlite_registers registers;
    if (request(PTRACE_GETREGSET, tracing->tid, NT_PRSTATUS, (uintptr_t)&set))
        return has_exited(tracing);
    if (!HOST_ARCH_OR_NONE ||
        !registers_of_set(HOST_ARCH_OR_NONE, (struct bytes){(uint8_t *)words, set.iov_len},
                          &registers))
        return fail(tracing->error, FAULT_INVALID, "thread %d runs neither x86-64 nor AArch64 code",
                    tracing->tid);
    if (registers.arch == SYMLITE_AARCH64 &&
        !request(PTRACE_GETREGSET, tracing->tid, NOTE_ARM_PAC_MASK, (uintptr_t)&mask_set))
        registers.pointer_mask = masks[1];
    if (status == (PTRACE_EVENT_STOP << 8 | SIGTRAP))
        undo_interruption(tracing->tid, words, &set);
    return tracing->visit(tracing->context, &registers, tracing->error);
}

static void *trace(void *context)
{
    struct tracing *tracing = context;
    int status = 0;
    if (!seize(tracing) || !await_stop(tracing, &status))
        return NULL;
    tracing->ok = visit_stopped(tracing, status);
    /* A signal that was on its way is delivered after all. */
    request(PTRACE_DETACH, tracing->tid, 0, status >> 8 ? 0 : (uintptr_t)status);
    return NULL;
}

bool while_stopped(pid_t pid, pid_t tid, stopped_visitor *visit, void *context, struct error *error)
{
    struct tracing tracing = {pid, tid, visit, context, error, false};
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes))
        return fail_nomem(error);
    sigset_t all;
    sigfillset(&all);
    pthread_t tracer;
    int code = pthread_attr_setsigmask_np(&attributes, &all)
                   ?: pthread_create(&tracer, &attributes, trace, &tracing) ?: pthread_join(tracer, NULL);
    pthread_attr_destroy(&attributes);
    return code ? fail(error, FAULT_IO, "cannot start a thread: %s", strerror(code)) : tracing.ok;
}
