#include "tools/report/report.h"

#include <errno.h>

#include "schema/names/demangle.h"
#include "schema/names/short_name.h"
#include "schema/traces/trace_tables.h"
#include "tools/output/text.h"

enum { WRITE_SIZE = 60 << 10 };

bool report_flush(struct report *report, struct error *error)
{
    if (report->out.failed)
        return fail_nomem(error);
    return report->out.size < WRITE_SIZE || buffer_write(&report->out, report->stream) ||
           fail(error, FAULT_IO, "cannot write the report: %s", strerror(errno));
}

bool report_is_timed(const struct report *report)
{
    return report->unit && !strcmp(report->unit, UNIT_TIME);
}

void report_put_weight(struct report *report, int width, int64_t weight)
{
    static const char *const units[] = {"ns", "us", "ms", "s"};
    double amount = (double)weight;
    size_t unit = 0;
    for (; report_is_timed(report) && amount >= 999.995 && unit + 1 < COUNT_OF(units); unit++)
        amount /= 1000;
    if (report_is_timed(report))
        put_format(&report->out, "%*.*f %-*s", MAX(width - 3, 0), unit ? 2 : 0, amount,
                   width ? 2 : 0, units[unit]);
    else
        put_format(&report->out, "%*lld", width, (long long)weight);
}

/* A name that only the recording has may be of any language, unless it looks like one of C++. */
char *report_short_name(const struct report *report, const struct profile_function *function)
{
    bool may_shorten = function->linkage_name
                           ? is_mangled(function->linkage_name) || strchr(function->name, '[')
                           : strstr(function->name, "::") != NULL;
    return may_shorten && !report->full_names && !function->slice ? short_name(function->name)
                                                                  : strdup(function->name);
}
