/* Linux's oopses, warnings and stack dumps:
 *
 *     CPU: 0 PID: 7 Comm: sh Not tainted RELEASE #1 ID
 *     RIP: 0010:FUNCTION+0x9/0x110 [MODULE ID]
 *      ? FUNCTION+0x9/0x110 [MODULE ID]
 *
 * The program counter is exact. All else is a return address, printed as it was found. */
#include <ctype.h>
#include <stdio.h>

#include "schema/base/hash.h"
#include "tools/filter/formats/formats.h"

enum { ID_DIGITS = 40, BPF_TAG_DIGITS = 16 };

static bool set_release(struct log *log, struct bytes release)
{
    if (!release.size || release.size >= sizeof(log->kernel.release) || !isdigit(release.data[0]))
        return false;
    snprintf(log->kernel.release, sizeof(log->kernel.release), "%.*s", (int)release.size,
             release.data);
    log->kernel.id.size = 0;
    return true;
}

static bool read_identity(struct log *log, struct bytes line)
{
    struct bytes release, version;
    if (take_through(&line, "Linux version ", NULL))
        return take_through(&line, " ", &release) && set_release(log, release);
    if (!take_through(&line, "PID: ", NULL) || !take_through(&line, "Comm: ", NULL) ||
        !take_from_last(&line, " #", &version) || !set_release(log, last_part(line, ' ')))
        return false;
    struct bytes id = last_part(version, ' ');
    if (id.size == ID_DIGITS)
        parse_hex_id(id, &log->kernel.id);
    return true;
}

/* Whether the text before a frame says that it is the program counter. */
static bool names_pc(struct bytes before)
{
    static const char *const labels[] = {"RIP:",  "RIP ",      "EIP:", "EIP is at ", "IP: [<",
                                         "pc : ", "PC is at ", "NIP ", "NIP:"};
    for (size_t i = 0; i < COUNT_OF(labels); i++)
        if (text_has(before, labels[i]))
            return true;
    return take_suffix(&before, "IP: ");
}

static bool is_name_byte(uint8_t byte)
{
    return isalnum(byte) || byte == '_' || byte == '.' || byte == '$';
}

/* " [MODULE]" or " [MODULE ID]", if it is there. False if it is cut off or garbled. */
static bool take_module(struct bytes *after, struct log_frame *frame)
{
    struct bytes rest = *after, inside;
    if (!take_prefix(&rest, " [") || take_prefix(&rest, "<"))
        return true;
    if (!take_through(&rest, "]", &inside))
        return false;
    *after = rest;
    frame->kind = MODULE_OF_KERNEL;
    frame->id.size = 0;
    frame->module = inside;
    return !take_through(&inside, " ", &frame->module) || parse_hex_id(inside, &frame->id);
}

/* BPF programs and trampolines are in no file. */
static bool is_generated(const struct log_frame *frame)
{
    struct bytes name = frame->function, module = frame->module;
    uint64_t number;
    if (text_is(module, "bpf") || take_prefix(&module, "__builtin__"))
        return true;
    if (take_prefix(&name, "bpf_prog_")) {
        size_t size = name.size;
        return take_hex(&name, &number) && size - name.size == BPF_TAG_DIGITS;
    }
    if (take_prefix(&name, "bpf_trampoline_"))
        return name.size && isdigit(name.data[0]);
    return take_prefix(&name, "bpf__") || text_is(name, "bpf_dispatcher_xdp");
}

/* Of 32-bit Arm's "CALLEE from CALLER" this takes the last, which is the line's own frame. */
static bool read_frame(struct log *log, struct bytes line)
{
    struct log_frame frame = {.origin = FROM_FUNCTION, .kind = MODULE_KERNEL};
    struct bytes after;
    if (!take_from_last(&line, "+0x", &after) || !take_hex(&after, &frame.value) ||
        !take_prefix(&after, "/0x") || !take_hex(&after, &frame.function_size) ||
        !frame.function_size || frame.value > frame.function_size)
        return false;
    size_t start = line.size;
    while (start && is_name_byte(line.data[start - 1]))
        start--;
    struct bytes before = text_before(line, start);
    frame.function = text_from(line, start);
    frame.module = bytes_of_string("vmlinux");
    frame.id = log->kernel.id;
    frame.release = log->kernel.release;
    /* A warning's headline has its source line, and comes before the kernel says which it is. */
    if (!frame.function.size || !take_module(&after, &frame) || text_has(before, "WARNING: "))
        return true;

    /* Arm64 and RISC-V begin the trace with the program counter again. x86 does not. */
    uint64_t frame_hash = hash64(frame.function.data, frame.function.size, frame.value);
    bool is_pc = names_pc(before);
    bool is_exact = is_pc || frame_hash == log->kernel.pc || take_prefix(&after, " (P");
    if (is_pc)
        log->kernel.pc = frame_hash;
    else if (!text_has(before, "lr : ") && !text_has(before, "ra : ") && !text_has(before, "LR "))
        log->kernel.pc = 0;
    frame.is_return = !is_exact && frame.value;
    log->annotator->has_seen_frame = true;
    if (!is_generated(&frame))
        annotate(log->annotator, &frame);
    return true;
}

bool read_kernel(struct log *log, struct bytes line)
{
    return read_frame(log, line) || read_identity(log, line);
}
