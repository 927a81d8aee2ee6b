/* llvm-symbolizer's replies, in its three styles. */
#include <inttypes.h>

#include "schema/names/demangle.h"
#include "tools/dropins/llvm.h"
#include "tools/output/text.h"

/* A frame as it is printed. What is unknown is NULL. */
struct shown_frame {
    const struct symlite_frame *source;
    const char *name, *file, *start_file;
    bool has_start;
    uint64_t start;
};

/* The function's own name, without its scopes and parameters. The caller frees *ret_memory. */
static const char *short_name(const char *linkage_name, char **ret_memory)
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

static void put_json_frame(struct buffer *out, const struct shown_frame *frame)
{
    put_format(out, "{\"Column\":%" PRIu32 ",\"Discriminator\":%" PRIu32 ",\"FileName\":",
               frame->source->column, frame->source->discriminator);
    put_json_string(out, frame->file ?: "");
    put_text(out, ",\"FunctionName\":");
    put_json_string(out, frame->name ?: "");
    put_format(out, ",\"Line\":%" PRIu32 ",\"StartAddress\":\"", frame->source->line);
    if (frame->has_start)
        put_hex(out, frame->start);
    put_text(out, "\",\"StartFileName\":");
    put_json_string(out, frame->start_file ?: "");
    put_format(out, ",\"StartLine\":%" PRIu32 "}", frame->source->decl_line);
}

static void put_verbose_frame(struct buffer *out, const struct shown_frame *frame)
{
    const struct symlite_frame *source = frame->source;
    put_text(out, "  Filename: ");
    put_field(out, frame->file);
    if (source->decl_line) {
        put_text(out, "\n  Function start filename: ");
        put_field(out, frame->start_file);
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
        put_field(out, frame->name);
        put_text(out, tool->pretty ? " at " : "\n");
    }
    if (tool->verbose) {
        put_verbose_frame(out, frame);
        return;
    }
    put_field(out, frame->file);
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
            frame.name = short_name(frame.name, &memory);
        if (tool->style == STYLE_JSON) {
            put_text(&tool->session.out, i ? "," : "");
            put_json_frame(&tool->session.out, &frame);
        } else {
            put_text_frame(tool, &frame, i > 0);
        }
        free(memory);
    }
    strings_clear(&start_files);
}

static void put_variable(struct symbolizer *tool, const struct request *request)
{
    struct buffer *out = &tool->session.out;
    struct variable variable = find_variable(&tool->session, request);
    if (tool->style == STYLE_JSON) {
        put_text(out, "\"Data\":{\"Name\":");
        put_json_string(out, variable.name ?: "");
        put_format(out, ",\"Size\":\"0x%" PRIx64 "\",\"Start\":\"0x%" PRIx64 "\"},", variable.size,
                   variable.address);
    } else {
        put_field(out, variable.name);
        put_format(out, "\n%" PRIu64 " %" PRIu64 "\n", variable.address, variable.size);
        put_field(out, variable.file);
        if (variable.file)
            put_format(out, ":%" PRIu32 "\n", variable.line);
        else
            put_text(out, ":?\n");
    }
    free(variable.name);
    free(variable.file);
}

/* The keys are in alphabetical order. */
static void put_json_reply(struct symbolizer *tool, const struct request *request)
{
    struct buffer *out = &tool->session.out;
    const struct module *module = request->module;
    bool is_code = request->kind == REQUEST_CODE, failed = module && !module->id.size;
    put_u8(out, '{');
    if (request->has_address && !request->symbol)
        put_format(out, "\"Address\":\"0x%" PRIx64 "\",", request->given);
    if (failed) {
        put_text(out, "\"Error\":{\"Message\":");
        put_json_string(out, module->failure);
        put_text(out, "},");
    } else if (request->kind == REQUEST_DATA) {
        put_variable(tool, request);
    } else if (request->kind == REQUEST_FRAME) {
        put_text(out, "\"Frame\":[],");
    } else if (request->symbol) {
        put_text(out, "\"Loc\":[");
        if (request->frame_count)
            put_frames(tool, request);
        put_text(out, "],");
    }
    put_text(out, "\"ModuleName\":");
    put_json_string(out, module ? module->name : "");
    if (request->symbol) {
        put_format(out, ",\"SymName\":");
        put_json_string(out, request->symbol);
    } else if (is_code && !failed) {
        put_text(out, ",\"Symbol\":[");
        put_frames(tool, request);
        put_u8(out, ']');
    }
    put_u8(out, '}');
}

static void put_indented(struct buffer *out, const char *json)
{
    int depth = 0;
    bool quoted = false;
    for (const char *at = json; *at; at++) {
        if (!quoted && strchr("]}", *at) && at[-1] != '[')
            put_format(out, "\n%*s", 2 * --depth, "");
        put_u8(out, (uint8_t)*at);
        if (*at == '\\')
            put_u8(out, (uint8_t) * ++at);
        else if (*at == '"')
            quoted = !quoted;
        else if (!quoted && *at == ':')
            put_u8(out, ' ');
        else if (!quoted && strchr("[{,", *at) && at[1] != ']')
            put_format(out, "\n%*s", 2 * (depth += *at != ','), "");
    }
}

void llvm_finish_json(struct symbolizer *tool, size_t start)
{
    struct buffer *out = &tool->session.out;
    if (tool->pretty && !out->failed) {
        char *compact = strndup((char *)out->data + start, out->size - start);
        need_memory(compact);
        out->size = start;
        put_indented(out, compact);
        free(compact);
    }
    put_u8(out, '\n');
}

void llvm_reply(struct session *session, const struct request *request)
{
    struct symbolizer *tool = (struct symbolizer *)session;
    struct buffer *out = &session->out;
    size_t start = out->size;
    if (tool->style == STYLE_JSON) {
        if (session->holds_output)
            put_u8(out, start ? ',' : '[');
        put_json_reply(tool, request);
        if (!session->holds_output)
            llvm_finish_json(tool, start);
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
