#include "tools/report/report.h"

#include <errno.h>

#include "tools/output/text.h"

enum { WRITE_SIZE = 60 << 10 };

bool report_flush(struct report *report, struct error *error)
{
    if (report->out.failed)
        return fail_nomem(error);
    return report->out.size < WRITE_SIZE || buffer_write(&report->out, report->stream) ||
           fail(error, FAULT_IO, "cannot write the report: %s", strerror(errno));
}
