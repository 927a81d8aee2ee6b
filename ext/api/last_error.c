#include "ext/api/last_error.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>

#include "schema/base/error.h"

enum { MESSAGE_SIZE = sizeof(((struct error *)0)->message) };

static pthread_key_t key;
static bool has_key;
/* Some thread has had no room for its message, and it may be any that has none. */
static atomic_bool has_lost_one;

static void drop_buffer(void *buffer)
{
    if (buffer)
        munmap(buffer, MESSAGE_SIZE);
}

__attribute__((constructor)) static void create_key(void)
{
    has_key = !pthread_key_create(&key, drop_buffer);
}

__attribute__((destructor)) static void delete_key(void)
{
    if (!has_key)
        return;
    has_key = false;
    drop_buffer(pthread_getspecific(key));
    pthread_key_delete(key);
}

/* Not from the heap, whose failure is often what there is to tell. NULL if none can be had. */
static char *own_buffer(void)
{
    if (!has_key)
        return NULL;
    char *buffer = pthread_getspecific(key);
    if (buffer)
        return buffer;
    buffer = mmap(NULL, MESSAGE_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (buffer == MAP_FAILED)
        return NULL;
    if (!pthread_setspecific(key, buffer))
        return buffer;
    drop_buffer(buffer);
    return NULL;
}

void last_error_set(const char *message)
{
    char *buffer = own_buffer();
    if (buffer)
        snprintf(buffer, MESSAGE_SIZE, "%s", message);
    else
        has_lost_one = true;
}

const char *last_error_get(void)
{
    const char *buffer = has_key ? pthread_getspecific(key) : NULL;
    if (buffer)
        return buffer;
    return has_lost_one ? "out of memory" : "";
}
