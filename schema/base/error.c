#include "schema/base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void error_set(struct error *error, enum fault fault, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof(error->message), format, arguments);
    va_end(arguments);
    error->fault = fault;
}

void error_prefix(struct error *error, const char *format, ...)
{
    char context[sizeof(error->message) / 2], cause[sizeof(error->message)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context, sizeof(context), format, arguments);
    va_end(arguments);
    memcpy(cause, error->message, strlen(error->message) + 1);
    error_set(error, error->fault, "%s: %s", context, cause);
}
