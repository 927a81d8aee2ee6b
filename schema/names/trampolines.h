/* The code to which a signal handler returns. */
#pragma once

#include "schema/base/vec.h"
#include "schema/base/words.h"

static inline bool is_trampoline_name(struct bytes name)
{
    static const char *const names[] = {"__kernel_rt_sigreturn", "__kernel_sigreturn",
                                        "__restore_rt", "runtime.sigreturn",
                                        "runtime.sigreturn__sigaction"};
    take_suffix(&name, ".abi0");
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (text_is(name, names[i]))
            return true;
    return false;
}
