/* The operands of ingest that hold no binaries, but name builds: recordings, core dumps and lists
 * of kernel symbols. */
#pragma once

#include "tools/cli/recordings.h"

enum operand_kind { OPERAND_FILES, OPERAND_KALLSYMS, OPERAND_RECORDING, OPERAND_CORE };

enum operand_kind operand_kind_of(const char *path);

/* Store the builds that it names through the finder, and say which are missing. `kernel_id` is that
 * of a list of kernel symbols, and may be empty. */
bool ingest_named_builds(struct recordings *recordings, const char *path, enum operand_kind kind,
                         const struct build_id *kernel_id, struct error *error);
