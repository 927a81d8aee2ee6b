/* The modules of a process, as `stack --modules` lists them. */
#pragma once

#include "ext/include/symlite_unwind.h"
#include "schema/base/build_id.h"
#include "tools/output/json.h"

/* As rows of `json`, or if that is NULL as text. */
void put_modules(struct symlite_map *map, struct buffer *out, struct json *json);

/* NULL if there is no module, or it has no id. */
const char *module_id_format(const struct symlite_module *module, char ret[BUILD_ID_HEX_SIZE]);
