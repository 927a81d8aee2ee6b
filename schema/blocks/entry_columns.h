/* The function and file blocks of format 1, which are columns. docs/format-blocks.md specifies
 * them. `number` is the block's, among those of its kind. */
#pragma once

#include "schema/blocks/function_block.h"

enum fault function_columns_decode(struct reader *columns, uint32_t number, void **ret,
                                   size_t *ret_size);
enum fault file_columns_decode(struct reader *columns, uint32_t number, void **ret,
                               size_t *ret_size);
