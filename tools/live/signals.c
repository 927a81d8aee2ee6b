/* Having another thread of this process copy its own stack. It goes on at once: were it to wait
 * while its stack is walked, a lock that it holds could stop the walk for ever. */
#include "tools/live/signals.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tools/live/memory.h"
#include "tools/live/threads.h"

enum {
    CAPTURE_SIZE = 64 << 20, /* only the pages that are written cost anything */
    /* Emulators and Valgrind keep the highest signals for themselves. */
    SIGNALS_LEFT_ALONE = 3,
    /* The C library blocks all signals for moments, as when a thread starts. */
    BLOCKED_PATIENCE_US = 200 * 1000,
};
enum { IDLE = 0, COPYING = -1, COPIED = -2 };

/* One request at a time. Its state is one of those, or the thread that is asked. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_int state;
static void *request_buffer;
static int signal_number;

/* A child of fork() has not got the thread that was asking. */
static void forget_request(void)
{
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    atomic_store(&state, IDLE);
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_request);
}

static void on_signal(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info;
    int asked = gettid();
    if (!atomic_compare_exchange_strong(&state, &asked, COPYING))
        return;
    symlite_capture(context, request_buffer, CAPTURE_SIZE);
    atomic_store(&state, COPIED);
}

static bool take_signal(int number)
{
    struct sigaction old,
        ours = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK};
    sigfillset(&ours.sa_mask);
    if (sigaction(number, NULL, &old) ||
        (old.sa_sigaction != on_signal &&
         (old.sa_handler != SIG_DFL || sigaction(number, &ours, NULL))))
        return false;
    signal_number = number;
    return true;
}

enum symlite_status symlite_use_signal(int number)
{
    pthread_mutex_lock(&lock);
    bool ok = take_signal(number);
    pthread_mutex_unlock(&lock);
    return ok ? SYMLITE_OK
              : symlite_fail(SYMLITE_INVALID, "that signal cannot be caught, or is in use");
}

/* The program may have put its own handler in place of ours meanwhile. */
static bool choose_signal(struct error *error)
{
    if (signal_number && take_signal(signal_number))
        return true;
    for (int number = SIGRTMAX - SIGNALS_LEFT_ALONE; number >= SIGRTMIN; number--)
        if (take_signal(number))
            return true;
    return fail(error, FAULT_IO, "every real-time signal is in use; call symlite_use_signal()");
}

/* In sigwait(), a thread seems not to block the signal, but would take it for one of its own. */
static bool blocks_signal(pid_t tid)
{
    if (status_number(getpid(), tid, "SigBlk", 16) >> (signal_number - 1) & 1)
        return true;
    char text[TASK_TEXT_SIZE], *end;
    if (strtol(task_text(getpid(), tid, "syscall", text), &end, 10) != SYS_rt_sigtimedwait)
        return false;
    uint64_t awaited = UINT64_MAX;
    read_process_memory(tid, strtoull(end, NULL, 16), &awaited, sizeof(awaited));
    return awaited >> (signal_number - 1) & 1;
}

static bool explain_silence(pid_t tid, struct error *error)
{
    bool blocks = blocks_signal(tid);
    if (thread_has_exited(getpid(), tid))
        return fail_exited(getpid(), tid, error);
    if (blocks)
        return fail(error, FAULT_IO,
                    "thread %d blocks signal %d, by which it is asked for its stack", tid,
                    signal_number);
    return fail(error, FAULT_IO, "thread %d did not answer signal %d in time", tid, signal_number);
}

static bool ask(pid_t tid, struct error *error)
{
    uint64_t waited = 0;
    while (blocks_signal(tid))
        if (!wait_a_little(&waited) || waited > BLOCKED_PATIENCE_US)
            return explain_silence(tid, error);
    atomic_store(&state, tid);
    bool sent = !tgkill(getpid(), tid, signal_number);
    while (sent && atomic_load(&state) == tid && wait_a_little(&waited) &&
           (waited < 1000 || !thread_has_exited(getpid(), tid)))
        continue;
    /* Withdraw the request, unless the copying has begun. That cannot block. */
    int asked = tid;
    if (atomic_compare_exchange_strong(&state, &asked, IDLE))
        return explain_silence(tid, error);
    for (waited = 0; atomic_load(&state) != COPIED;)
        wait_a_little(&waited);
    atomic_store(&state, IDLE);
    return true;
}

bool capture_by_signal(pid_t tid, struct symlite_capture **ret, struct error *error)
{
    if (tid < 0)
        return fail_exited(getpid(), tid, error);
    void *buffer = mmap(NULL, CAPTURE_SIZE, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (buffer == MAP_FAILED)
        return fail_nomem(error);
    pthread_mutex_lock(&lock);
    request_buffer = buffer;
    bool ok = choose_signal(error) && ask(tid, error);
    pthread_mutex_unlock(&lock);
    if (ok)
        *ret = buffer;
    else
        capture_release(buffer);
    return ok;
}

void capture_release(struct symlite_capture *capture)
{
    munmap(capture, CAPTURE_SIZE);
}
