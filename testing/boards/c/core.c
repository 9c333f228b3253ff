/* Written by oneop. See oneop_runner.h. */
#include "oneop_runner.h"

#include <string.h>

/* The core: guard bytes, scratch memory, and the call of the kernel. */

/* Under AddressSanitizer a live runner poisons all but the operands, so that reading too far is seen too. */
#if defined(__has_feature)
#if __has_feature(address_sanitizer) && !defined(__SANITIZE_ADDRESS__)
#define __SANITIZE_ADDRESS__ 1
#endif
#endif
#if defined(ONEOP_FIELDS) && defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
#define POISON ASAN_POISON_MEMORY_REGION
#define UNPOISON ASAN_UNPOISON_MEMORY_REGION
#else
#define POISON(data, size) ((void)(data), (void)(size))
#define UNPOISON POISON
#endif

#define SCRATCH_BLOCKS 16

volatile uint32_t oneop_current;

static size_t guard_bytes = ONEOP_GUARD_BYTES;
static const char *decline_reason;
static uint8_t *scratch;
static struct { size_t offset, size; } blocks[SCRATCH_BLOCKS];
static size_t block_count, scratch_used, scratch_room;
static void (*on_scratch_refused)(size_t size);

/* CRC-32, as in zlib. */
static uint32_t crc32(uint32_t crc, const void *data, size_t size) {
    static const uint32_t nibbles[16] = {
        0x00000000, 0x1db71064, 0x3b6e20c8, 0x26d930ac, 0x76dc4190, 0x6b6b51f4, 0x4db26158, 0x5005713c,
        0xedb88320, 0xf00f9344, 0xd6d6a3e8, 0xcb61b38c, 0x9b64c2b0, 0x86d3d2d4, 0xa00ae278, 0xbdbdf21c,
    };
    crc = ~crc;
    for (size_t i = 0; i < size; i++) {
        crc ^= ((const uint8_t *)data)[i];
        crc = (crc >> 4) ^ nibbles[crc & 15];
        crc = (crc >> 4) ^ nibbles[crc & 15];
    }
    return ~crc;
}

/* Guard bytes vary, so that no run of equal values can pass for them. Each buffer has a number, and other
 * guards, so that a copy from past one's end to past another's is seen. */
static uint8_t junk(size_t index) { return (uint8_t)(0xa5 + 29 * index); }

static size_t scratch_number(size_t block) { return 200 + block; }

static void set_guards(uint8_t *data, size_t size, size_t number) {
    for (size_t i = 0; i < guard_bytes; i++) *(data - 1 - i) = data[size + i] = junk(number + i);
}

/* Whether a guard has changed. If so, `offset` is that of the changed byte nearest to the data. */
static int is_overrun(const uint8_t *data, size_t size, size_t number, int32_t *offset) {
    for (size_t i = 0; i < guard_bytes; i++) {
        int is_after = data[size + i] != junk(number + i);
        if (is_after || *(data - 1 - i) != junk(number + i)) {
            *offset = is_after ? (int32_t)(size + i) : -1 - (int32_t)i;
            return 1;
        }
    }
    return 0;
}

static int is_scratch_overrun(int32_t *offset, uint32_t *size) {
    for (size_t k = 0; k < block_count; k++) {
        *size = (uint32_t)blocks[k].size;
        if (is_overrun(scratch + blocks[k].offset, blocks[k].size, scratch_number(k), offset)) return 1;
    }
    return 0;
}

static int call_kernel(const oneop_case *operands, uint8_t *free_memory, size_t room) {
    scratch = free_memory;
    scratch_room = room;
    block_count = scratch_used = 0;
    decline_reason = NULL;
    return oneop_kernel(operands);
}

int oneop_decline(const char *reason) {
    decline_reason = reason;
    return ONEOP_DECLINED;
}

void *oneop_scratch(size_t size) {
    size_t offset = (scratch_used + 15) / 16 * 16 + guard_bytes;
    if (block_count == SCRATCH_BLOCKS || size > scratch_room || offset + size + guard_bytes > scratch_room) {
        if (on_scratch_refused) on_scratch_refused(size);
        return NULL;
    }
    uint8_t *data = scratch + offset;
    UNPOISON(data - guard_bytes, size + 2 * guard_bytes);
    for (size_t i = 0; i < size; i++) data[i] = junk(i);
    set_guards(data, size, scratch_number(block_count));
    POISON(data - guard_bytes, guard_bytes);
    POISON(data + size, guard_bytes);
    blocks[block_count].offset = offset;
    blocks[block_count++].size = size;
    scratch_used = offset + size + guard_bytes;
    return data;
}

int oneop_is(const char *field, const char *text) { return field && !strcmp(field, text); }
