/* What /proc says of threads. */
#pragma once

#include "schema/base/error.h"
#include "schema/base/vec.h"
#include "tools/live/symlite_live.h"

/* Append the threads of a running process, the main one first. */
typedef VEC(struct symlite_thread) thread_list;
bool threads_list(pid_t pid, thread_list *ret, struct error *error);

/* The start of /proc/PID/task/TID/NAME; "" if it cannot be read. Gives `ret`. */
enum { TASK_TEXT_SIZE = 4096 };
const char *task_text(pid_t pid, pid_t tid, const char *name, char ret[TASK_TEXT_SIZE]);

/* A field of a thread's status file, as a number in that base; 0 if it is not there. */
uint64_t status_number(pid_t pid, pid_t tid, const char *key, int base);

bool thread_has_exited(pid_t pid, pid_t tid);

/* Say so, and yield false. */
bool fail_exited(pid_t pid, pid_t tid, struct error *error);

/* Sleep a little longer each time. False once two seconds are over. Zero it first. */
bool wait_a_little(uint64_t *waited_us);
