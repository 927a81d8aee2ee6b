/* The ABI of libllvm_symbolizer_wrapper.so, which Perfetto loads with dlopen(). The names and the
 * order of the fields are Perfetto's, and cannot change. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct LlvmSymbolizer LlvmSymbolizer;

typedef struct {
    const char *binary_path;
    uint32_t binary_path_len; /* UINT32_MAX if the path is NUL-terminated */
    uint64_t address;
} SymbolizationRequest;

typedef struct {
    const char *function_name;
    const char *file_name;
    uint32_t line_number;
} LlvmSymbolizedFrame;

typedef struct {
    uint32_t offset;
    uint32_t num_frames;
} SymbolizationResultRange;

typedef struct {
    size_t request_index;
    const char *message;
} SymbolizationError;

/* One allocation, which starts at `ranges`. All zeros for no requests, or no memory. */
typedef struct {
    LlvmSymbolizedFrame *frames;
    uint32_t total_frames;
    SymbolizationResultRange *ranges;
    uint32_t num_ranges;
    SymbolizationError *errors;
    uint32_t num_errors;
} BatchSymbolizationResult;

#pragma GCC visibility push(default)

LlvmSymbolizer *LlvmSymbolizer_Create(void);
void LlvmSymbolizer_Destroy(LlvmSymbolizer *symbolizer);
BatchSymbolizationResult LlvmSymbolizer_Symbolize(LlvmSymbolizer *symbolizer,
                                                  const SymbolizationRequest *requests,
                                                  uint32_t count);
void LlvmSymbolizer_FreeBatchSymbolizationResult(BatchSymbolizationResult result);

#pragma GCC visibility pop
