/* Written by oneop. Start-up code for QEMU's Cortex-M boards, with cortex_m.ld and newlib's semihosting. */
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define CFSR REGISTER(0xe000ed28)
#define HFSR REGISTER(0xe000ed2c)
#define MMFAR REGISTER(0xe000ed34)
#define BFAR REGISTER(0xe000ed38)
#define CPACR REGISTER(0xe000ed88)
#define MPU_CTRL REGISTER(0xe000ed94)
#define MPU_RNR REGISTER(0xe000ed98)
#define MPU_RBAR REGISTER(0xe000ed9c)
#define MPU_RLAR REGISTER(0xe000eda0) /* RASR before Armv8 */
#define STACKING_ERRORS 0x1010u
#define FAULT_STATUS 70

extern char oneop_code[], oneop_code_bytes[], oneop_ram[], oneop_ram_bytes[], oneop_stack_top[];
extern char __bss_start__[], __bss_end__[], end[];
extern void (*const __init_array_start[])(void), (*const __init_array_end[])(void);
void initialise_monitor_handles(void), oneop_reset(void);
int main(int count, char **words);

/* All that lies in no region faults: a null pointer, most wild ones, and the end of the stack. */
static void allow(uint32_t number, uintptr_t start, uintptr_t size, int is_writable) {
    MPU_RNR = number;
#if __ARM_ARCH >= 8
    MPU_RBAR = start | (is_writable ? 1u : 3u) << 1;
    MPU_RLAR = (start + size - 32) | 1;
#else
    MPU_RBAR = start;
    MPU_RLAR = (is_writable ? 3u : 6u) << 24 | (uint32_t)(__builtin_ctz(size) - 1) << 1 | 1;
#endif
}

void oneop_reset(void) {
    static char *no_words[] = {NULL};
    CPACR |= 0xfu << 20; /* turns on floats and Helium */
    allow(0, (uintptr_t)oneop_code, (uintptr_t)oneop_code_bytes, 0);
    allow(1, (uintptr_t)oneop_ram, (uintptr_t)oneop_ram_bytes, 1);
    allow(2, 0x40000000, 0x20000000, 1); /* peripherals */
    MPU_CTRL = 1;
    __asm__ volatile("dsb\n isb" ::: "memory");
    memset(__bss_start__, 0, (size_t)(__bss_end__ - __bss_start__));
    initialise_monitor_handles();
    for (void (*const *each)(void) = __init_array_start; each < __init_array_end; each++) (*each)();
    _exit(main(0, no_words));
}

void *_sbrk(ptrdiff_t size) {
    static uintptr_t top;
    uintptr_t old = top ? top : (uintptr_t)end, limit = (uintptr_t)oneop_ram + (uintptr_t)oneop_ram_bytes;
    if (size > 0 && (uintptr_t)size > limit - old) return (void *)-1;
    top = old + (uintptr_t)size;
    return (void *)old;
}

void _fini(void) {}

/* A bare semihosting call needs no state that the kernel may have ruined. */
static void print(const char *text) {
    register uint32_t call __asm__("r0") = 4; /* SYS_WRITE0 */
    register const char *argument __asm__("r1") = text;
    __asm__ volatile("bkpt 0xab" : "+r"(call) : "r"(argument) : "memory");
}

static void print_register(const char *name, uint32_t value) {
    char digits[] = "=0x00000000 ";
    for (int k = 10; k > 2; k--, value >>= 4) digits[k] = "0123456789abcdef"[value & 15];
    print(name);
    print(digits);
}

__attribute__((used)) static void report_fault(const uint32_t *stacked) {
    static const char *const names[] = {"r0", "r1", "r2", "r3", "r12", "lr", "pc", "xpsr"};
    print("\nhard fault: ");
    print_register("CFSR", CFSR);
    print_register("HFSR", HFSR);
    if (CFSR & 0x8080) print_register("address", CFSR & 0x80 ? MMFAR : BFAR);
    print_register("sp", (uintptr_t)stacked);
    print("\n");
    if (CFSR & STACKING_ERRORS) print("the stack overflowed, or sp is wild");
    for (int k = 0; k < 8 && !(CFSR & STACKING_ERRORS); k++) print_register(names[k], stacked[k]);
    print("\n");
    _exit(FAULT_STATUS);
}

/* The stack may be what failed, so the report has its own. */
__attribute__((naked)) static void on_fault(void) {
    __asm__(
#if defined(__ARM_FEATURE_MVE)
        "lctp\n" /* the fault may have come from a tail-predicated loop */
#endif
        "mov r0, sp\n ldr r1, =oneop_fault_stack_top\n mov sp, r1\n b report_fault\n .ltorg");
}

__attribute__((section(".vectors"), used)) static const struct {
    char *stack;
    void (*handlers[15])(void);
} vectors = {oneop_stack_top, {oneop_reset, on_fault, on_fault, on_fault, on_fault, on_fault, on_fault}};
