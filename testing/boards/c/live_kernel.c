/* This file is yours: a later export leaves it alone. oneop_case.h lists the fields of a case. */
#include "oneop_runner.h"

int oneop_kernel(const oneop_case *c) {
    (void)c;
    return oneop_decline("kernel.c is not filled in");
}
