#include "ingest/traces/guarded_map.h"

#include <signal.h>
#include <sys/mman.h>

enum { MAX_MAPS = 256 };

static volatile struct guarded {
    uint8_t *data;
    size_t size;
    bool has_holes;
} maps[MAX_MAPS];

static struct sigaction earlier_action;

/* On return the access is repeated. */
static void on_bus_error(int number, siginfo_t *info, void *context)
{
    (void)context;
    for (size_t i = 0; i < MAX_MAPS; i++) {
        if ((uintptr_t)info->si_addr - (uintptr_t)maps[i].data >= maps[i].size)
            continue;
        maps[i].has_holes = true;
        if (mmap(maps[i].data, maps[i].size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
                 0) != MAP_FAILED)
            return;
    }
    sigaction(number, &earlier_action, NULL);
    raise(number);
}

static volatile struct guarded *find(const uint8_t *data)
{
    for (size_t i = 0; i < MAX_MAPS; i++)
        if (maps[i].data == data)
            return &maps[i];
    return NULL;
}

uint8_t *guarded_map(int descriptor, size_t size)
{
    static bool is_handled;
    struct sigaction action = {.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO};
    is_handled = is_handled || !sigaction(SIGBUS, &action, &earlier_action);
    volatile struct guarded *map = find(NULL);
    if (!is_handled || !map)
        return NULL;
    uint8_t *data = mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (data == MAP_FAILED)
        return NULL;
    *map = (struct guarded){data, size, false};
    return data;
}

bool guarded_map_has_holes(const uint8_t *data)
{
    return find(data)->has_holes;
}

void guarded_unmap(uint8_t *data)
{
    volatile struct guarded *map = find(data);
    munmap(data, map->size);
    *map = (struct guarded){0};
}
