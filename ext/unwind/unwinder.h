/* The one unwinder: it follows the archive's rules, else frame pointers, and checks every step. */
#pragma once

#include "ext/engine/engine.h"
#include "ext/unwind/state.h"
#include "schema/blocks/unwind_block.h"

/* A build, and the engine that has it. */
struct known_build {
    struct engine *engine; /* NULL if none does */
    const struct build_key *key;
};

enum code_kind {
    CODE_NONE,   /* nothing executable is mapped there */
    CODE_UNSURE, /* the map cannot say */
    CODE_ANONYMOUS,
    CODE_MODULE,
};

/* What is at a run-time address. All but the kind is for CODE_MODULE. */
struct code_location {
    enum code_kind kind;
    struct known_build rules, names;
    uint64_t address;   /* ELF's */
    const void *module; /* the caller's own */
    /* If the caller knows the rule already, and it is for the registers' architecture. */
    const struct unwind_rule *rule;
};

struct walked_frame {
    uint64_t pc, sp;               /* sp is 0 if it is not known */
    uint64_t address;              /* run-time: the pc, or in a caller an address inside the call */
    struct code_location location; /* of that */
    enum symlite_method method;
    uint32_t flags; /* SYMLITE_SIGNAL_FRAME, SYMLITE_OUTERMOST */
};

struct unwind_target {
    void *context;
    /* With `kind_only`, the rest of the location is not needed. */
    bool (*locate)(void *context, uint64_t address, bool kind_only, struct code_location *ret,
                   struct error *error);
    bool (*visit)(void *context, const struct walked_frame *frame, struct error *error);
    struct memory memory;
    size_t limit; /* of frames */
};

struct walk_end {
    enum symlite_end reason;
    /* The memory that could not be read, or 0 for a register; the pc or sp that made no sense. */
    uint64_t address;
};

/* Visit each frame, innermost first. Fails only as the callbacks or the archives do. */
bool unwind(const struct symlite_registers *registers, struct unwind_target *target,
            struct walk_end *ret, struct error *error);
