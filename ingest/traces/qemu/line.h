/* The lines of a QEMU log, each by itself. */
#pragma once

#include "schema/base/bytes.h"

enum qemu_line_kind {
    QEMU_OTHER,
    QEMU_BLANK,
    QEMU_DAMAGED,     /* starts as an execution does */
    QEMU_EXECUTION,   /* Trace CPU: HOST [BASE/ADDRESS/FLAGS/CFLAGS] SYMBOL */
    QEMU_STOPPED,     /* Stopped execution of TB chain before HOST [ADDRESS] SYMBOL */
    QEMU_LINK,        /* Linking TBs ... */
    QEMU_LISTING,     /* IN: SYMBOL */
    QEMU_INSTRUCTION, /* 0xADDRESS:  BYTES  TEXT, where either of the last two may be missing */
    QEMU_DUMP,        /* OBJD-T: BYTES, which QEMU prints when it has no disassembler */
    QEMU_START_CODE,  /* start_code 0xADDRESS */
    QEMU_END_CODE,    /* end_code 0xADDRESS */
    QEMU_PAGES,       /* what else `-d page` begins with */
};

struct qemu_line {
    enum qemu_line_kind kind;
    uint64_t cpu, host, address;
    size_t size; /* how many bytes of code it shows */
    struct bytes symbol;
};

/* `text` has no line feed. */
struct qemu_line qemu_line_parse(struct bytes text);
