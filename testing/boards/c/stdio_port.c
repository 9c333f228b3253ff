/* Written by oneop. Serves cases on standard input and output: on the host, or through semihosting. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#endif

#include "oneop_runner.h"

#ifndef ONEOP_MEMORY_BYTES
#define ONEOP_MEMORY_BYTES (512ul << 20) /* or as much of it as the heap has */
#endif

static size_t read_input(uint8_t *data, size_t size) {
    long count = (long)read(0, data, size);
    if (count <= 0) _exit(0);
    return (size_t)count;
}

static void write_output(const uint8_t *data, size_t size) {
    for (long count; size; data += count, size -= (size_t)count)
        if ((count = (long)write(1, data, size)) <= 0) _exit(0);
}

/* A main() that was written for a table does its setting up, and then comes here. */
int oneop_run_stamped(int (*print)(const char *format, ...), uint32_t first, const char *stamp) {
    size_t size = ONEOP_MEMORY_BYTES;
    void *memory;
    (void)print, (void)first, (void)stamp;
#ifdef _WIN32
    _setmode(0, _O_BINARY);
    _setmode(1, _O_BINARY);
#endif
    setvbuf(stdout, NULL, _IONBF, 0); /* so that the kernel's last words come before its crash */
    while (!(memory = malloc(size)) && size) size /= 2;
    oneop_serve(read_input, write_output, memory, size);
    return 1;
}

int(oneop_run)(int (*print)(const char *format, ...), uint32_t first) { return oneop_run(print, first); }

__attribute__((weak)) int main(void) { return oneop_run(printf, 0); }
