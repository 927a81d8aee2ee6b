/* The code blocks of format 1, which are columns. docs/format-blocks.md specifies them. */
#pragma once

#include "schema/blocks/code_block.h"

enum fault code_columns_decode(struct reader *columns, struct code_builder *builder, void **ret,
                               size_t *ret_size);
