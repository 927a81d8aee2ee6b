#include "tools/cli/module_table.h"

#include "tools/output/text.h"

const char *module_id_format(const struct symlite_module *module, char ret[BUILD_ID_HEX_SIZE])
{
    if (!module || !module->build_id_size)
        return NULL;
    hex_format((struct bytes){module->build_id, module->build_id_size}, ret);
    return ret;
}

static void put_text_module(struct buffer *out, const struct symlite_module *module)
{
    unsigned long long start = module->start, end = module->end, offset = module->file_offset;
    char bias[24] = "-", hex[BUILD_ID_HEX_SIZE];
    if (!(module->flags & SYMLITE_NO_BIAS))
        snprintf(bias, sizeof(bias), "0x%llx", (unsigned long long)module->load_bias);
    put_format(out, "0x%012llx 0x%012llx %#8llx %14s %-40s ", start, end, offset, bias,
               module_id_format(module, hex) ?: "-");
    put_terminal_text(out, module->path);
    put_text(out, module->flags & SYMLITE_DELETED ? " (deleted)\n" : "\n");
}

static void put_json_module(struct json *json, const struct symlite_module *module)
{
    char hex[BUILD_ID_HEX_SIZE];
    json_open_row(json);
    json_string(json, "path", module->path);
    json_hex(json, "start", module->start);
    json_hex(json, "end", module->end);
    json_hex(json, "file_offset", module->file_offset);
    if (module->flags & SYMLITE_NO_BIAS)
        json_null(json, "load_bias");
    else
        json_hex(json, "load_bias", module->load_bias);
    json_string(json, "build_id", module_id_format(module, hex));
    json_bool(json, "deleted", module->flags & SYMLITE_DELETED);
    json_close_object(json);
}

void put_modules(struct symlite_map *map, struct buffer *out, struct json *json)
{
    if (!json)
        put_format(out, "%-14s %-14s %8s %14s %-40s %s\n", "START", "END", "OFFSET", "BIAS",
                   "BUILD ID", "PATH");
    const struct symlite_module *module;
    for (size_t i = 0; (module = symlite_map_module(map, i)); i++) {
        if (json)
            put_json_module(json, module);
        else
            put_text_module(out, module);
    }
}
