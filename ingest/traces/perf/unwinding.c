/* --call-graph dwarf: a sample has the user's registers and the top of the stack. */
#include <elf.h>

#include "ingest/traces/perf/perf.h"
#include "schema/traces/trace_tables.h"

struct unwinding {
    struct perf *perf;
    const struct perf_task *process;
};

static bool locate(void *context, uint64_t address, struct sampled_code *ret, struct error *error)
{
    const struct unwinding *work = context;
    const struct perf_mapping *mapping =
        perf_mapping_at(&work->perf->tasks, work->process, address);
    *ret =
        (struct sampled_code){mapping, .in_file = mapping && mapping->file->kind == FILE_ORDINARY};
    if (!mapping || !ret->in_file)
        return true;
    uint32_t module;
    ret->range = perf_mapping_range(mapping);
    ret->file_offset = address - mapping->start + mapping->offset;
    return perf_file_module(mapping->file, work->perf->trace, &module, error) &&
           trace_module_build(work->perf->trace, module, &ret->build, error);
}

static bool add(void *context, uint64_t address, uint32_t *location, struct error *error)
{
    const struct unwinding *work = context;
    return (*location || perf_locate(work->perf, work->process, address, location, error)) &&
           (vec_push(&work->perf->frames, *location) || fail_nomem(error));
}

/* False unless they are of a 64-bit process on x86-64 or AArch64, with its pc and sp. */
static bool convert_registers(const struct perf *perf, const struct perf_sample *sample,
                              struct sampled_stack *ret)
{
    enum { PC = 32, OTHER };
    /* DWARF's numbers, by the kernel's. AArch64's are the same. */
    static const uint8_t x86[] = {0,     3,     2,     1,     4, 5, 6,  7,  PC, OTHER, OTHER, OTHER,
                                  OTHER, OTHER, OTHER, OTHER, 8, 9, 10, 11, 12, 13,    14,    15};
    uint64_t mask = sample->user_registers.mask;
    /* A recording that was cut short has lost its architecture. */
    bool is_x86 =
        *perf->recorder->arch ? !strcmp(perf->recorder->arch, "x86_64") : mask == 0xff0fff;
    bool is_arm = *perf->recorder->arch ? !strcmp(perf->recorder->arch, "aarch64") ||
                                              !strcmp(perf->recorder->arch, "arm64")
                                        : (mask & 0x1ffffffff) == 0x1ffffffff;
    if (sample->user_registers.abi != PERF_SAMPLE_REGS_ABI_64 || perf->big_endian ||
        !(is_x86 || is_arm))
        return false;
    ret->machine = is_x86 ? EM_X86_64 : EM_AARCH64;
    struct reader values = sample->user_registers.values;
    for (; mask; mask &= mask - 1) {
        unsigned bit = (unsigned)__builtin_ctzll(mask);
        unsigned number = is_arm ? bit : bit < COUNT_OF(x86) ? x86[bit] : OTHER;
        uint64_t value = read_u64(&values);
        if (number <= PC) {
            *(number == PC ? &ret->pc : &ret->registers[number]) = value;
            ret->known |= UINT64_C(1) << number;
        }
    }
    return ret->known >> PC & ret->known >> (is_x86 ? 7 : 31) & 1;
}

bool perf_can_unwind(const struct perf *perf, const struct perf_sample *sample)
{
    struct sampled_stack stack = {0};
    return sample->event->sample_type & PERF_SAMPLE_STACK_USER &&
           trace_archive(perf->trace)->unwind && !mode_is_guest(sample->mode) &&
           convert_registers(perf, sample, &stack);
}

bool perf_unwind(struct perf *perf, const struct perf_task *process,
                 const struct perf_sample *sample, struct error *error)
{
    const struct trace_builds *builds = trace_archive(perf->trace);
    struct unwinding work = {perf, process};
    uint64_t version = (perf->map_changes + perf->files.id_changes + 1) << 33 |
                       (uint64_t)!process->map_before_exec.count << 32 | (uint32_t)process->pid;
    struct sampled_stack stack = {.bytes = sample->user_stack,
                                  .map_version = version,
                                  .memory = &perf->unwinder_memory,
                                  .context = &work,
                                  .locate = locate,
                                  .add = add};
    enum stack_end end;
    convert_registers(perf, sample, &stack);
    if (!builds->unwind(builds->context, &stack, &end, error))
        return false;
    perf->stack_ends[end]++;
    if (end != STACK_LACKS_BUILD)
        return true;
    uint32_t cut;
    if (!trace_cut_location(perf->trace, &cut, error))
        return false;
    return vec_push(&perf->frames, cut) || fail_nomem(error);
}

void perf_report_unwinding(struct perf *perf)
{
    const uint64_t *ends = perf->stack_ends;
    uint64_t total = 0;
    for (size_t i = 0; i < STACK_ENDS; i++)
        total += ends[i];
    /* A few are always caught in the dynamic loader's start, or in code without rules. */
    if (ends[STACK_TOO_DEEP] > total / 100)
        trace_warn(
            perf->trace,
            "%llu of %llu stacks lack their outer frames, which perf did not copy; record with "
            "--call-graph dwarf,65528 for more",
            (unsigned long long)ends[STACK_TOO_DEEP], (unsigned long long)total);
    if (ends[STACK_LACKS_BUILD] > total / 100)
        trace_warn(perf->trace,
                   "%llu of %llu stacks end in code whose unwind rules the archive lacks, and "
                   "stand under " TRACE_CUT_STACK
                   "; ingest those binaries, not only their debug files, and import again",
                   (unsigned long long)ends[STACK_LACKS_BUILD], (unsigned long long)total);
    if (ends[STACK_LACKS_RULES] > total / 100)
        trace_warn(perf->trace, "%llu of %llu stacks end in code that has no unwind rules",
                   (unsigned long long)ends[STACK_LACKS_RULES], (unsigned long long)total);
    if (perf->unwound_none)
        trace_warn(perf->trace, "%llu stacks are not unwound: only x86-64 and AArch64 can be",
                   (unsigned long long)perf->unwound_none);
}
