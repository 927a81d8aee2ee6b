/* Unwind rules from Go's own table, which has the size of each function's frame at every address.
 * Its .debug_frame says less: nothing of where stacks end, switch or are interrupted. */
#pragma once

#include "ingest/go/table.h"
#include "ingest/unwind/program.h"

/* Append the functions, each with no section and with its index as `common_offset`. False when
 * memory runs out. */
bool go_frames_list(const struct go_table *table, function_entries *ret);

/* Like frame_machine_run(), for one of those. It gives no rows where no rule can be told. */
enum fault go_frames_run(const struct go_table *table, const struct function_entry *entry,
                         struct frame_machine *machine);
