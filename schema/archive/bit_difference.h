/* One packed block as edits of another. Their codes are static, so after a change the two streams
 * agree again, at any offset in bits. docs/format.md specifies the edits. */
#pragma once

#include "schema/base/bytes.h"
#include "schema/base/error.h"

/* Append the edits that turn `base` into `block`, which is not empty. Neither is larger than
 * BLOCK_MAX_SIZE. False when memory runs out. */
bool bit_difference_make(struct bytes base, struct bytes block, struct buffer *ret);

/* Replace the contents of `ret` with the block. The edits are untrusted. */
enum fault bit_difference_apply(struct bytes base, struct bytes edits, struct buffer *ret);
