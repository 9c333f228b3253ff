/* Written by oneop. Runs the table on the host, if kernel.c has no main(). Firmware does not need this file. */
#include <stdio.h>

#include "oneop_runner.h"

#ifdef __GNUC__
__attribute__((weak)) int main(void) {
    setvbuf(stdout, NULL, _IONBF, 0); /* a crash would lose the buffered end of the log */
    return oneop_run(printf, 0);
}
#endif
