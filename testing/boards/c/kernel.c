/* This file is yours: a later export leaves it alone. oneop_case.h lists the fields of a case. */
#include <stdio.h>

#include "oneop_runner.h"

int oneop_kernel(const oneop_case *c) {
    (void)c;
    return oneop_decline("kernel.c is not filled in");
}

/* In firmware that has its own main(), call oneop_run() from there. */
int main(void) {
    setvbuf(stdout, NULL, _IONBF, 0); /* a crash would lose the buffered end of the log */
    return oneop_run(printf, 0);
}
