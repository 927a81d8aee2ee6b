#include "ingest/inputs/turns.h"

#include "schema/base/vec.h"

bool turns_init(struct turns *turns, size_t count, unsigned places)
{
    *turns = (struct turns){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, places,
                            array_create(count, sizeof(*turns->states)), .count = count};
    return turns->states;
}

void turns_clear(struct turns *turns)
{
    free(turns->states);
}

void turns_begin(struct turns *turns, size_t task)
{
    pthread_mutex_lock(&turns->lock);
    while (turns->next_to_begin != task || !turns->free_places)
        pthread_cond_wait(&turns->changed, &turns->lock);
    turns->next_to_begin++;
    turns->free_places--;
    turns->states[task] = TASK_WORKING;
    pthread_cond_broadcast(&turns->changed);
    pthread_mutex_unlock(&turns->lock);
}

/* Under the lock. */
static void leave_place(struct turns *turns, size_t task, enum task_state state)
{
    turns->free_places += turns->states[task] == TASK_WORKING;
    turns->states[task] = state;
    while (turns->turn < turns->count && turns->states[turns->turn] == TASK_DONE)
        turns->turn++;
    pthread_cond_broadcast(&turns->changed);
}

void turns_wait(struct turns *turns, size_t task)
{
    pthread_mutex_lock(&turns->lock);
    leave_place(turns, task, TASK_WAITING);
    while (turns->turn != task)
        pthread_cond_wait(&turns->changed, &turns->lock);
    pthread_mutex_unlock(&turns->lock);
}

void turns_end(struct turns *turns, size_t task)
{
    pthread_mutex_lock(&turns->lock);
    leave_place(turns, task, TASK_DONE);
    pthread_mutex_unlock(&turns->lock);
}
