#include "tools/builds/clock.h"

#include <linux/perf_event.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A file that was written in less than this is a copy: no recording is so short. */
#define COPYING_TIME (SECOND / 50)
enum { COPYING_NANOSECONDS_PER_BYTE = 10 };

static int64_t read_clock(clockid_t clock)
{
    struct timespec now;
    return clock_gettime(clock, &now) ? 0 : nanoseconds_of(now);
}

int64_t calendar_time(void)
{
    return read_clock(CLOCK_REALTIME);
}

int64_t boot_time(void)
{
    return calendar_time() - read_clock(CLOCK_BOOTTIME);
}

/* Mapping a page makes a record, which ends with its time. */
static int64_t stamp_a_mapping(const struct perf_event_mmap_page *ring, size_t page)
{
    void *probe = mmap(NULL, page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (probe == MAP_FAILED)
        return 0;
    munmap(probe, page);
    uint64_t head = __atomic_load_n(&ring->data_head, __ATOMIC_ACQUIRE);
    int64_t time = 0;
    if (head >= sizeof(time) && head <= page)
        memcpy(&time, (const char *)ring + page + head - sizeof(time), sizeof(time));
    return time;
}

/* perf stamps with the scheduler's clock, which drifts from all that clock_gettime() reads. */
static int64_t read_clock_of_perf(void)
{
    struct perf_event_attr attr = {PERF_TYPE_SOFTWARE, sizeof(attr), .config = PERF_COUNT_SW_DUMMY};
    attr.sample_type = PERF_SAMPLE_TIME;
    attr.sample_id_all = attr.mmap_data = attr.exclude_kernel = attr.exclude_hv = 1;
    int event = (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
    if (event < 0)
        return 0;
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    void *ring = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_SHARED, event, 0);
    int64_t time = 0;
    if (ring != MAP_FAILED) {
        time = stamp_a_mapping(ring, page);
        munmap(ring, 2 * page);
    }
    close(event);
    return time;
}

/* Opening the machine's first event can take milliseconds, so it is done once. */
static int64_t now_for_perf(void)
{
    static bool is_known;
    static int64_t reading, taken;
    if (!is_known) {
        reading = read_clock_of_perf();
        taken = read_clock(CLOCK_MONOTONIC_RAW);
        is_known = true;
    }
    return reading ? reading + read_clock(CLOCK_MONOTONIC_RAW) - taken : 0;
}

int64_t time_in_this_boot(const struct recorder *recorder, uint64_t time)
{
    if (!time || recorder->clock < CLOCK_OF_PERF || recorder->clock > CLOCK_TAI)
        return 0;
    int64_t now = recorder->clock == CLOCK_OF_PERF ? now_for_perf() : read_clock(recorder->clock);
    if (now <= 0 || time > (uint64_t)(now + SECOND))
        return 0;
    return calendar_time() - (now - (int64_t)time);
}

/* A copy is as young as the copying, unless it was given the time of its original. */
static bool keeps_its_time(const struct recorder *recorder)
{
    int64_t writing = recorder->modified - recorder->created;
    return recorder->created &&
           (writing < 0 || writing > COPYING_TIME + recorder->size * COPYING_NANOSECONDS_PER_BYTE);
}

int64_t latest_possible_time(const struct recorder *recorder, uint64_t time)
{
    int64_t by_clock = time_in_this_boot(recorder, time ?: recorder->first_time);
    if (by_clock)
        return recorder->modified ? MIN(by_clock, recorder->modified) : by_clock;
    return keeps_its_time(recorder) ? recorder->modified : 0;
}

double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}
