/* One input with its companions, and the layer that they make. */
#pragma once

#include "ingest/elf/file.h"
#include "ingest/model/contents.h"
#include "schema/archive/record.h"

/* Raise it with every change that makes stored answers better: ingest then redoes older builds. */
enum { INGESTER_VERSION = 2 };

struct binary {
    const struct elf_file *image; /* has the loaded bytes; NULL if the input is debug-only */
    const struct elf_file *debug; /* the input, or its debug file; the same as `image` if neither */
    struct elf_file *found;       /* the debug file, if it is not the input */
    struct error absence;         /* what to say if its DWARF is nowhere; may be empty */
    struct directory outline;     /* segments, sections and fingerprint, once it is described */
};

/* Look for the input's debug file if it needs one. The input must outlive the binary. */
bool binary_open(const struct job *job, const struct elf_file *input, struct binary *ret,
                 struct error *error);
void binary_close(struct binary *binary);

/* What its layer will hold if nothing turns out to be missing. Reads little but headers. */
struct layer_record binary_survey(const struct job *job, const struct binary *binary);

/* Set its outline. That reads its code and symbol tables once, but decodes no DWARF. */
bool binary_describe(struct binary *binary, bool id_is_hashed, struct error *error);

/* Read and encode it, once it is described. `layer` comes from binary_survey(), and is corrected.
 */
bool binary_encode(struct job *job, struct binary *binary, struct layer_record *layer,
                   struct encoded_layer *ret, struct error *error);
