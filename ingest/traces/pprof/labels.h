/* The labels of a pprof sample. */
#pragma once

#include "ingest/traces/pprof/file.h"

/* Give a sample the thread, time and CPU that its labels tell by their usual keys. */
bool pprof_labels_describe(const struct pprof_file *file, const Pprof__Sample *sample,
                           struct trace *trace, struct trace_sample *row, struct error *error);

/* Store them all, for the trace's latest sample. */
bool pprof_labels_store(const struct pprof_file *file, const Pprof__Sample *sample,
                        struct trace *trace, struct error *error);
