/* Lets numbered tasks work side by side, but end in order. A task that waits for its turn makes
 * room for a later one to work, so there should be more threads than places. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

enum task_state { TASK_NEW, TASK_WORKING, TASK_WAITING, TASK_DONE };

struct turns {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    unsigned free_places;
    enum task_state *states;
    size_t count;
    size_t next_to_begin, turn;
};

/* False when memory runs out. */
bool turns_init(struct turns *turns, size_t count, unsigned places);
void turns_clear(struct turns *turns);

/* Wait until all earlier tasks have begun, and there is a place. */
void turns_begin(struct turns *turns, size_t task);

/* Give up the place, and wait until all earlier tasks have ended. */
void turns_wait(struct turns *turns, size_t task);

void turns_end(struct turns *turns, size_t task);
