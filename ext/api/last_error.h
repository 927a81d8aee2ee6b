/* Each thread's last message. It is not _Thread_local: in a library that was loaded by dlopen(),
 * that is allocated at its first use, and the process is aborted if there is no memory then. */
#pragma once

void last_error_set(const char *message);

/* Valid until the thread's next last_error_set(). */
const char *last_error_get(void);
