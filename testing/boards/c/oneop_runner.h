/* Written by oneop. Runs cases on a kernel: those of a table, or those that `oneop check` sends.
 * It is C99 for little-endian processors, with no heap. Of the C library it needs only <string.h>. */
#ifndef ONEOP_RUNNER_H
#define ONEOP_RUNNER_H

#include <stddef.h>
#include <stdint.h>

#include "oneop_case.h"

#ifdef __cplusplus
extern "C" {
#endif

#define ONEOP_DECLINED 77

/* The function that you write. It fills the case's outputs and returns 0, or returns oneop_decline().
 * Any other value is logged as an error. */
int oneop_kernel(const oneop_case *c);

/* Notes why the kernel does not take this case, and returns ONEOP_DECLINED. */
int oneop_decline(const char *reason);

/* Memory for this case alone: aligned to 16, full of junk, between guard bytes. NULL if it does not fit. */
void *oneop_scratch(size_t size);

/* Compares text, as in oneop_is(c->weights_type, "INT4"). A field that the case lacks equals nothing. */
int oneop_is(const char *field, const char *text);

/* For a table. Runs the cases from number `first` on, and logs each line as print("%s\n", line).
 * Returns 0 if some case passed and none failed. */
int oneop_run(int (*print)(const char *format, ...), uint32_t first);

/* The log names its build by this text, as it is where oneop_run() is called. Define it as your revision. */
#ifndef ONEOP_BUILD
#define ONEOP_BUILD __DATE__ " " __TIME__
#endif
int oneop_run_stamped(int (*print)(const char *format, ...), uint32_t first, const char *stamp);
#define oneop_run(print, first) oneop_run_stamped(print, first, ONEOP_BUILD)

/* For a live board. A reader stores up to `size` bytes and returns their number, which may be 0.
 * A writer sends all of its bytes. `ram` holds one case at a time, with its scratch. It never returns. */
typedef size_t (*oneop_reader)(uint8_t *data, size_t size);
typedef void (*oneop_writer)(const uint8_t *data, size_t size);
void oneop_serve(oneop_reader reader, oneop_writer writer, void *ram, size_t size);

/* For a live board. Point it at a function that reads a cycle counter, and the kernel's cycles are reported. */
extern uint32_t (*oneop_cycles)(void);

/* The number of the case that is running, for a fault handler or a debugger. */
extern volatile uint32_t oneop_current;

/* The rest is between the runner and the table. */

typedef const void *oneop_input;
typedef void *oneop_output;
typedef enum {
    ONEOP_EXACT, ONEOP_FLOAT16, ONEOP_BFLOAT16, ONEOP_FLOAT32, ONEOP_FLOAT64, ONEOP_SIGNED, ONEOP_UNSIGNED
} oneop_format;

/* A tensor that the kernel writes: an output, or state. */
typedef struct {
    const char *name;
    const void *golden;  /* NULL for state */
    const void *allowed; /* each value's error or NULL: a float, a double for ONEOP_FLOAT64, or uint32_t steps */
    const void *initial; /* NULL for an output, and for state that carries over from the run before */
    uint32_t offset, size; /* in oneop_memory */
    uint32_t count, bits;  /* of its values */
    oneop_format format;
} oneop_buffer;

/* One run of a saved case. */
typedef struct {
    const oneop_case *operands;
    const oneop_buffer *buffers; /* the outputs come first */
    const char *digest;
    uint32_t buffer_count, number;
} oneop_entry;

extern const oneop_entry oneop_entries[];
extern const uint32_t oneop_entry_count;
extern uint8_t oneop_memory[];

#ifdef __cplusplus
}
#endif

#endif
