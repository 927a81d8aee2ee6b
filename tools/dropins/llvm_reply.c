/* llvm-symbolizer's replies, in its three styles. */
#include <inttypes.h>

#include "schema/names/demangle.h"
#include "tools/dropins/llvm.h"
#include "tools/output/frames.h"
#include "tools/output/text.h"

/* A frame as it is printed. What is unknown is NULL. */
struct shown_frame {
    const struct symlite_frame *source;
    const char *name, *file, *start_file;
    bool has_start;
    uint64_t start;
};

/* The function's own name, without its scopes and parameters. The caller frees *ret_memory. */
static const char *own_name(const char *linkage_name, char **ret_memory)
{
    need_memory(!demangle(linkage_name, DEMANGLE_NAME_ONLY, ret_memory));
    const char *name = *ret_memory;
    int depth = 0;
    for (const char *at = name; at && *at && (at != name || strncmp(at, "operator", 8) != 0);
         at++) {
        depth += (strchr("<({", *at) != NULL) - (strchr(">)}", *at) != NULL);
        if (!depth && at[0] == ':' && at[1] == ':')
            name = ++at + 1;
    }
    return name ?: linkage_name;
}

static void put_json_frame(struct json *json, const struct shown_frame *frame)
{
    json_open_object(json, NULL);
    json_unsigned(json, "Column", frame->source->column);
    json_unsigned(json, "Discriminator", frame->source->discriminator);
    json_string(json, "FileName", frame->file ?: "");
    json_string(json, "FunctionName", frame->name ?: "");
    json_unsigned(json, "Line", frame->source->line);
    if (frame->has_start)
        json_hex(json, "StartAddress", frame->start);
    else
        json_string(json, "StartAddress", "");
    json_string(json, "StartFileName", frame->start_file ?: "");
    json_unsigned(json, "StartLine", frame->source->decl_line);
    json_close_object(json);
}

static void put_verbose_frame(struct buffer *out, const struct shown_frame *frame)
{
    const struct symlite_frame *source = frame->source;
    put_text(out, "  Filename: ");
    put_name_or_unknown(out, frame->file);
    if (source->decl_line) {
        put_text(out, "\n  Function start filename: ");
        put_name_or_unknown(out, frame->start_file);
        put_format(out, "\n  Function start line: %" PRIu32, source->decl_line);
    }
    if (frame->has_start)
        put_format(out, "\n  Function start address: 0x%" PRIx64, frame->start);
    put_format(out, "\n  Line: %" PRIu32 "\n  Column: %" PRIu32 "\n", source->line, source->column);
    if (source->discriminator)
        put_format(out, "  Discriminator: %" PRIu32 "\n", source->discriminator);
}

static void put_text_frame(struct symbolizer *tool, const struct shown_frame *frame, bool is_caller)
{
    struct buffer *out = &tool->session.out;
    if (tool->names != NAMES_NONE) {
        put_text(out, tool->pretty && is_caller ? " (inlined by) " : "");
        put_name_or_unknown(out, frame->name);
        put_text(out, tool->pretty ? " at " : "\n");
    }
    if (tool->verbose) {
        put_verbose_frame(out, frame);
        return;
    }
    put_name_or_unknown(out, frame->file);
    put_u8(out, ':');
    put_decimal(out, frame->source->line);
    if (tool->style == STYLE_LLVM) {
        put_u8(out, ':');
        put_decimal(out, frame->source->column);
    } else if (frame->source->discriminator) {
        put_format(out, " (discriminator %" PRIu32 ")", frame->source->discriminator);
    }
    put_u8(out, '\n');
}

static void put_frames(struct symbolizer *tool, const struct request *request)
{
    static const struct symlite_frame unknown;
    const struct symlite_frame *frames = request->frame_count ? request->frames : &unknown;
    size_t count = MAX(request->frame_count, 1);
    bool inlines = tool->inlines && !request->symbol;
    strings start_files = {0};
    if (tool->style == STYLE_JSON || tool->verbose)
        find_declaring_files(&tool->session, request, &start_files);
    for (size_t i = 0; i < (inlines ? count : 1); i++) {
        /* Without inlines, all styles but GNU put the outermost name on the innermost line. */
        bool outermost_name = !inlines && tool->style != STYLE_GNU && tool->names == NAMES_LINKAGE;
        const struct symlite_frame *named = &frames[outermost_name ? count - 1 : i];
        /* Only linkage names come from the symbol table. */
        bool known = tool->names == NAMES_LINKAGE || named->file || named->decl_line;
        struct shown_frame frame = {
            .source = &frames[i],
            .name = known && tool->names != NAMES_NONE ? frame_name(named) : NULL,
            .file = shown_path(frames[i].file, tool->basenames),
            .start_file =
                i < start_files.count ? shown_path(start_files.items[i], tool->basenames) : NULL,
            .has_start = known && frame_name(named) && !named->inlined,
            .start = request->address - named->function_offset,
        };
        char *memory = NULL;
        if (frame.name && tool->names == NAMES_SHORT)
            frame.name = own_name(frame.name, &memory);
        if (tool->style == STYLE_JSON)
            put_json_frame(&tool->json, &frame);
        else
            put_text_frame(tool, &frame, i > 0);
        free(memory);
    }
    strings_clear(&start_files);
}

static void put_variable(struct symbolizer *tool, const struct request *request)
{
    struct buffer *out = &tool->session.out;
    struct variable variable = find_variable(&tool->session, request);
    if (tool->style == STYLE_JSON) {
        json_open_object(&tool->json, "Data");
        json_string(&tool->json, "Name", variable.name ?: "");
        json_hex(&tool->json, "Size", variable.size);
        json_hex(&tool->json, "Start", variable.address);
        json_close_object(&tool->json);
    } else {
        put_name_or_unknown(out, variable.name);
        put_format(out, "\n%" PRIu64 " %" PRIu64 "\n", variable.address, variable.size);
        put_name_or_unknown(out, variable.file);
        if (variable.file)
            put_format(out, ":%" PRIu32 "\n", variable.line);
        else
            put_text(out, ":?\n");
    }
    free(variable.name);
    free(variable.file);
}

static void put_json_frames(struct symbolizer *tool, const char *key, const struct request *request)
{
    json_open_array(&tool->json, key);
    put_frames(tool, request);
    json_close_array(&tool->json);
}

/* The keys are in alphabetical order. */
static void put_json_reply(struct symbolizer *tool, const struct request *request)
{
    struct json *json = &tool->json;
    const struct module *module = request->module;
    bool is_code = request->kind == REQUEST_CODE, failed = module && !module->id.size;
    json_open_object(json, NULL);
    if (request->has_address && !request->symbol)
        json_hex(json, "Address", request->given);
    if (failed) {
        json_open_object(json, "Error");
        json_string(json, "Message", module->failure);
        json_close_object(json);
    } else if (request->kind == REQUEST_DATA) {
        put_variable(tool, request);
    } else if (request->kind == REQUEST_FRAME) {
        json_empty_array(json, "Frame");
    } else if (request->symbol && request->frame_count) {
        put_json_frames(tool, "Loc", request);
    } else if (request->symbol) {
        json_empty_array(json, "Loc");
    }
    json_string(json, "ModuleName", module ? module->name : "");
    if (request->symbol)
        json_string(json, "SymName", request->symbol);
    else if (is_code && !failed)
        put_json_frames(tool, "Symbol", request);
    json_close_object(json);
}

void llvm_begin_json(struct symbolizer *tool)
{
    json_begin(&tool->json, &tool->session.out, tool->pretty ? JSON_INDENTED : JSON_COMPACT);
}

void llvm_reply(struct session *session, const struct request *request)
{
    struct symbolizer *tool = (struct symbolizer *)session;
    struct buffer *out = &session->out;
    if (tool->style == STYLE_JSON) {
        if (!session->holds_output)
            llvm_begin_json(tool);
        put_json_reply(tool, request);
        if (!session->holds_output)
            json_end(&tool->json);
        return;
    }
    if (tool->addresses && request->has_address && !request->symbol) {
        put_hex(out, request->given);
        put_text(out, tool->pretty ? ": " : "\n");
    }
    if (request->kind == REQUEST_CODE)
        put_frames(tool, request);
    else if (request->kind == REQUEST_DATA)
        put_variable(tool, request);
    else
        put_text(out, "??\n");
    put_text(out, tool->style == STYLE_LLVM ? "\n" : "");
}
