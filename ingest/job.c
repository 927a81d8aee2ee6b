#include "ingest/job.h"

#include <stdarg.h>
#include <stdio.h>

enum { MAX_WARNINGS = 20 };

static void say(const struct job *job, const char *text)
{
    struct error message;
    error_set(&message, FAULT_NONE, "%s: %s", job->name, text);
    if (job->options->warn)
        job->options->warn(job->options->context, message.message);
}

void job_warn(struct job *job, const char *format, ...)
{
    if (job->warnings++ >= MAX_WARNINGS)
        return;
    char text[1536];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    say(job, text);
}

void job_finish(struct job *job)
{
    unsigned count = atomic_exchange(&job->warnings, 0);
    if (count <= MAX_WARNINGS)
        return;
    char text[64];
    snprintf(text, sizeof(text), "%u more warnings", count - MAX_WARNINGS);
    say(job, text);
}

void job_progress(const struct job *job, const char *stage, uint64_t done, uint64_t total)
{
    if (job->options->progress)
        job->options->progress(job->options->context, stage, done, total);
}
