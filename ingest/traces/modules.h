/* A recording's modules, and the builds that they stand for. They are numbered from 1, and asking
 * for the same one again gives the same number. */
#pragma once

#include "ingest/traces/builds.h"

struct trace;

/* A file that was mapped, or a pseudo-file such as "[vdso]". It is matched to a build only when
 * that is first needed. The clues' recorder is set here. */
bool trace_module(struct trace *trace, const struct module_clues *clues, uint32_t *ret,
                  struct error *error);

/* Say that the recording itself has this function at a file offset of a module, before the module
 * is matched. The name must last as long as the reading. */
bool trace_module_name(struct trace *trace, uint32_t module, struct named_offset named,
                       struct error *error);

/* Valid until the next new module. */
const struct module_clues *trace_module_clues(const struct trace *trace, uint32_t module);

/* For the reader to fill in, before the modules are matched. */
struct recorder *trace_recorder(struct trace *trace);

/* Code that no file holds, such as a JIT's. It is never matched to a build or reported missing. */
bool trace_anonymous_module(struct trace *trace, const char *name, uint32_t *ret,
                            struct error *error);

/* The module of the build that --exe names; 0 if that was not given. */
bool trace_exe_module(struct trace *trace, uint32_t *ret, struct error *error);

/* Match a module now. *ret is NULL if the archive has no build for it, and else valid until the
 * next new module. */
bool trace_module_build(struct trace *trace, uint32_t module, const struct build_id **ret,
                        struct error *error);

const struct trace_builds *trace_archive(const struct trace *trace);

/* Once the reading is over: match a module, unless that was done, and give its matched_by. */
bool trace_module_finish(struct trace *trace, uint32_t module, const char **ret_evidence,
                         struct error *error);
