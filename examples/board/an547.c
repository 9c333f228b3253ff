/* Start-up code for QEMU's mps3-an547, a Cortex-M55, with printf through semihosting.
 * docs/board-tables.md has the commands. After a fault, the runner goes on from the next case. */
#include <stdio.h>
#include <stdlib.h>

#include "oneop_runner.h"

#define CPACR (*(volatile uint32_t *)0xe000ed88)
#define STACK_TOP 0x20080000

void _start(void); /* newlib's, which calls main() */

static void reset(void) {
    CPACR |= 0xfu << 20; /* turns on floats and Helium */
    __asm__ volatile("dsb\n isb");
    _start();
}

__attribute__((used)) static void resume(void) {
    __asm__ volatile("lctp"); /* the fault may have come from a tail-predicated loop */
    oneop_run(printf, oneop_current + 1);
    exit(1);
}

/* Returns to resume(), by rewriting the program counter and the status that the fault stacked. */
__attribute__((naked)) static void hard_fault(void) {
    __asm__("movw r0, #:lower16:resume\n movt r0, #:upper16:resume\n bic r0, #1\n str r0, [sp, #24]\n"
            "mov r0, #0x01000000\n str r0, [sp, #28]\n bx lr");
}

__attribute__((section(".vectors"), used)) static void (*const vectors[])(void) = {
    (void (*)(void))STACK_TOP, reset, NULL, hard_fault,
};
