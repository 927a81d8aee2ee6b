/* A profiler that needs no privileges. Linked into a program, it notes where SIGPROF finds it, and
 * at exit writes the samples to samples.csv as build ids and ELF addresses. */
#include <link.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

enum { MAX_SAMPLES = 1 << 16, INTERVAL_NS = 200 * 1000 };

static uintptr_t samples[MAX_SAMPLES];
static atomic_size_t sample_count;

static void take_sample(int number, siginfo_t *info, void *context)
{
    (void)number;
    (void)info;
    const mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;
#if defined(__x86_64__)
    uintptr_t pc = (uintptr_t)machine->gregs[REG_RIP];
#elif defined(__aarch64__)
    uintptr_t pc = machine->pc;
#else
#error "the demo's sampler knows x86-64 and AArch64"
#endif
    size_t slot = sample_count++;
    if (slot < MAX_SAMPLES)
        samples[slot] = pc;
}

static void print_build_id(FILE *out, const struct dl_phdr_info *module)
{
    for (size_t i = 0; i < module->dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &module->dlpi_phdr[i];
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers */
        const uint8_t *notes = (const uint8_t *)(module->dlpi_addr + segment->p_vaddr);
        for (size_t at = 0; segment->p_type == PT_NOTE && at < segment->p_memsz;) {
            const Elf64_Nhdr *note = (const Elf64_Nhdr *)(notes + at);
            size_t body = at + sizeof(*note) + ((note->n_namesz + 3) & ~3U);
            if (note->n_type == NT_GNU_BUILD_ID && !strcmp((const char *)(note + 1), "GNU"))
                for (size_t k = 0; k < note->n_descsz; k++)
                    fprintf(out, "%02x", notes[body + k]);
            at = body + ((note->n_descsz + 3) & ~3U);
        }
    }
}

static int print_module_samples(struct dl_phdr_info *module, size_t size, void *out)
{
    (void)size;
    for (size_t i = 0; i < sample_count && i < MAX_SAMPLES; i++) {
        uintptr_t address = samples[i] - module->dlpi_addr;
        for (size_t k = 0; k < module->dlpi_phnum; k++) {
            const Elf64_Phdr *segment = &module->dlpi_phdr[k];
            if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_memsz) {
                print_build_id(out, module);
                fprintf(out, ",0x%zx\n", address);
            }
        }
    }
    return 0;
}

__attribute__((constructor)) static void start_sampling(void)
{
    struct sigaction action = {.sa_sigaction = take_sample, .sa_flags = SA_SIGINFO | SA_RESTART};
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGPROF};
    timer_t timer;
    struct itimerspec period = {{0, INTERVAL_NS}, {0, INTERVAL_NS}};
    /* The wall clock, because timers on CPU time fire no faster than the kernel's tick. */
    if (sigaction(SIGPROF, &action, NULL) || timer_create(CLOCK_MONOTONIC, &event, &timer) ||
        timer_settime(timer, 0, &period, NULL))
        perror("cannot start sampling");
}

__attribute__((destructor)) static void write_samples(void)
{
    signal(SIGPROF, SIG_IGN);
    FILE *out = fopen("samples.csv", "w");
    if (out) {
        fputs("build_id,addr\n", out);
        dl_iterate_phdr(print_module_samples, out);
    }
    if (!out || fclose(out))
        perror("samples.csv");
}
