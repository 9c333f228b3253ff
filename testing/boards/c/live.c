
/* The live runner: it takes cases from `oneop check` at run time. The host does all the thinking. It writes a
 * case into the runner's memory, has it run, and reads the outputs back.
 *
 * A frame lies between two FLAG bytes. Inside it, FLAG, ESCAPE and the bytes that terminals act on are sent as
 * ESCAPE and the byte xor 0x20. Words have 32 bits, little-endian.
 *
 *     request: verb | REQUEST | serial << 8, a, b, CRC; for WRITE then b bytes, CRC
 *     reply:   verb | serial << 8, any bytes, CRC
 *
 * Whatever fails its CRC is ignored, and the host asks again. oneop's testing/boards/live/ is the other side. */

#define PROTOCOL_VERSION 1
#define FLAG 0x7e
#define ESCAPE 0x7d
#define REQUEST 0x20 /* set in a request's verb, so that neither side takes an echo for the other */
#define REASON_BYTES 120
#define POISONED_TAIL (4ul << 20)
#ifndef ONEOP_BUFFER_BYTES
#define ONEOP_BUFFER_BYTES 64 /* for each direction */
#endif

enum { HELLO = 'H', WRITE = 'W', READ = 'R', RUN = 'X' }; /* requests; a reply has its request's verb, or: */
enum { DAMAGED = 'N', RESTARTED = 'F', STARTED = 'S', NO_SCRATCH = 'M' };
enum { NO_FAULT, OVERRUN, CHANGED_INPUT, SCRATCH_OVERRUN, WILD_WRITE };

/* The case's memory starts with a table of these. The first is the oneop_case, and all are packed behind the
 * table, which spares the line their guards. */
typedef struct {
    uint32_t offset, size;
    uint16_t is_input, slack; /* the bytes past its end that the kernel may read */
    uint32_t crc;
} region;

uint32_t (*oneop_cycles)(void);

static oneop_reader read_bytes;
static oneop_writer write_bytes;
static uint8_t received[ONEOP_BUFFER_BYTES], unsent[ONEOP_BUFFER_BYTES], *memory;
static size_t received_size, received_used, unsent_size, memory_size;
static uint32_t sent_crc, serial;
static struct { uint32_t fault, status, region, offset, size, cycles, has_cycles, refused; } result;
static char reason[REASON_BYTES + 1];

/* Frames */

static uint8_t next_byte(void) {
    if (received_used == received_size) {
        do received_size = read_bytes(received, sizeof received);
        while (!received_size || received_size > sizeof received); /* as when a driver returns -1 */
        received_used = 0;
    }
    return received[received_used++];
}

/* Gives 0 if the frame ends first. */
static int receive(void *data, size_t size) {
    for (size_t i = 0; i < size; i++) {
        size_t used = received_used, end = received_size; /* most bytes are plain, and an emulator is slow */
        while (used + 1 < end && i + 1 < size && received[used] != FLAG && received[used] != ESCAPE)
            ((uint8_t *)data)[i++] = received[used++];
        received_used = used;
        uint8_t byte = next_byte(), flip = byte == ESCAPE ? 0x20 : 0;
        if (flip) byte = next_byte();
        if (byte == FLAG) return 0;
        ((uint8_t *)data)[i] = byte ^ flip;
    }
    return 1;
}

static void flush(void) {
    write_bytes(unsent, unsent_size);
    unsent_size = 0;
}

static void put_byte(uint8_t byte) {
    if (unsent_size == sizeof unsent) flush();
    unsent[unsent_size++] = byte;
}

static void put(const void *data, size_t size) {
    sent_crc = crc32(sent_crc, data, size);
    for (size_t i = 0; i < size; i++) {
        uint8_t byte = ((const uint8_t *)data)[i];
        int is_special = byte == FLAG || byte == ESCAPE || byte == '\n' || byte == '\r' || (byte | 2) == 0x13;
        if (is_special) put_byte(ESCAPE);
        put_byte(is_special ? byte ^ 0x20 : byte);
    }
}

static void reply(uint32_t verb, const void *data, size_t size, const char *text) {
    uint32_t word = verb | serial << 8;
    put_byte(FLAG);
    sent_crc = 0;
    put(&word, sizeof word);
    put(data, size);
    put(text, strlen(text));
    word = sent_crc;
    put(&word, sizeof word);
    put_byte(FLAG);
    flush();
}

/* What this build is */

#define TEXT(macro) QUOTED(macro)
#define QUOTED(text) #text

static const char instruction_set[] =
#if defined(__aarch64__) || defined(_M_ARM64)
    "AArch64"
#elif defined(__ARM_ARCH_PROFILE) && __ARM_ARCH_PROFILE == 'M'
    "Arm M-profile v" TEXT(__ARM_ARCH)
#elif defined(__arm__)
    "Arm"
#elif defined(__x86_64__) || defined(_M_X64)
    "x86-64"
#elif defined(__i386__) || defined(_M_IX86)
    "x86"
#elif defined(__riscv)
    "RISC-V " TEXT(__riscv_xlen)
#elif defined(__XTENSA__)
    "Xtensa"
#else
    "a processor that oneop cannot name"
#endif
#if defined(__ARM_FEATURE_DSP)
    ", DSP"
#endif
#if defined(__ARM_FEATURE_MVE) && __ARM_FEATURE_MVE > 1
    ", Helium"
#elif defined(__ARM_FEATURE_MVE)
    ", Helium for integers"
#elif defined(__ARM_ARCH_8M_MAIN__) || defined(__ARM_ARCH_8_1M_MAIN__)
    ", no Helium"
#endif
#if defined(__ARM_FP)
    ", FPU"
#elif defined(__arm__)
    ", no FPU"
#endif
#if defined(__ARM_NEON)
    ", Neon"
#endif
#if defined(__ARM_FEATURE_DOTPROD)
    ", dot products"
#endif
#if defined(__ARM_FEATURE_SVE)
    ", SVE"
#endif
#if defined(__AVX512F__)
    ", AVX-512"
#elif defined(__AVX2__)
    ", AVX2"
#elif defined(__SSE4_1__)
    ", SSE4.1"
#endif
#if defined(__riscv_vector)
    ", vectors"
#endif
#if defined(__SANITIZE_ADDRESS__)
    ", AddressSanitizer"
#endif
    ;

#define FIELD_OFFSET(name, code) (uint16_t)offsetof(oneop_case, name),
#define FIELD_NAME(name, code) code #name " "
static const uint16_t field_offsets[] = {ONEOP_FIELDS(FIELD_OFFSET)};
static const char field_names[] = ONEOP_OPERATORS "\n" ONEOP_FIELDS(FIELD_NAME);

/* The fields are too many for one frame on a bad line, so the host reads them from memory. */
static void greet(void) {
    uint64_t address = (uintptr_t)memory;
    uint32_t words[] = {
        PROTOCOL_VERSION, (uint32_t)address, (uint32_t)(address >> 32), (uint32_t)memory_size,
        sizeof(void *),   sizeof(oneop_case), sizeof field_offsets,     sizeof field_names - 1,
    };
    if (sizeof field_offsets + sizeof field_names <= memory_size) {
        memcpy(memory, field_offsets, sizeof field_offsets);
        memcpy(memory + sizeof field_offsets, field_names, sizeof field_names);
    }
    reply(HELLO, words, sizeof words, instruction_set);
}

/* Running */

static region region_at(uint32_t k) {
    region found;
    memcpy(&found, memory + k * sizeof found, sizeof found);
    return found;
}

/* The kernel may well crash next, so the host is told at once. */
static void refuse_scratch(size_t size) {
    if (result.refused++) return;
    result.size = (uint32_t)size;
    reply(NO_SCRATCH, &result.size, sizeof result.size, "");
}

static uint32_t find_fault(uint32_t count) {
    int32_t offset = 0;
    uint32_t fault = NO_FAULT;
    for (uint32_t k = 0; k < count && !fault; k++) {
        region r = region_at(result.region = k);
        result.size = r.size;
        if (is_overrun(memory + r.offset, r.size, k, &offset)) fault = OVERRUN;
    }
    if (!fault && is_scratch_overrun(&offset, &result.size)) fault = SCRATCH_OVERRUN;
    for (uint32_t k = 0; k < count && !fault; k++) {
        region r = region_at(result.region = k);
        if (r.is_input && crc32(0, memory + r.offset, r.size) != r.crc) fault = CHANGED_INPUT;
    }
    result.offset = (uint32_t)offset;
    return fault;
}

static void run_case(uint32_t count) {
    size_t table_bytes = count * sizeof(region), packed = table_bytes;
    for (uint32_t k = 0; k < count; k++) packed += region_at(k).size;
    for (uint32_t k = count; k--;) {
        region r = region_at(k);
        memmove(memory + r.offset, memory + (packed -= r.size), r.size);
    }
    region last = region_at(count - 1);
    size_t used = (last.offset + last.size + guard_bytes + 15) / 16 * 16, room = memory_size - used;
    size_t poisoned = used + (room < POISONED_TAIL ? room : POISONED_TAIL);
    uint32_t table_crc = crc32(0, memory, table_bytes);
    const oneop_case *operands = (const oneop_case *)(void *)(memory + region_at(0).offset);
    for (uint32_t k = 0; k < count; k++) set_guards(memory + region_at(k).offset, region_at(k).size, k);
    POISON(memory + table_bytes, poisoned - table_bytes);
    for (uint32_t k = 0; k < count; k++) {
        region r = region_at(k);
        UNPOISON(memory + r.offset, r.size + r.slack);
    }

    memset(&result, 0, sizeof result);
    reply(STARTED, "", 0, "");
    uint32_t start = oneop_cycles ? oneop_cycles() : 0;
    result.status = (uint32_t)call_kernel(operands, memory + used, room);
    result.cycles = oneop_cycles ? oneop_cycles() - start : 0;
    result.has_cycles = oneop_cycles != NULL;
    oneop_current++;

    UNPOISON(memory, poisoned);
    UNPOISON(memory + used, scratch_used);
    size_t length = 0;
    for (; decline_reason && decline_reason[length] && length < REASON_BYTES; length++)
        reason[length] = decline_reason[length];
    reason[length] = 0;
    if (!result.refused) result.fault = crc32(0, memory, table_bytes) == table_crc ? find_fault(count) : WILD_WRITE;
}

void oneop_serve(oneop_reader reader, oneop_writer writer, void *ram, size_t size) {
    size_t skipped = (0u - (uintptr_t)ram) % 16;
    uint32_t last_run = 0, request[4], crc;
    int is_greeted = 0;
    read_bytes = reader;
    write_bytes = writer;
    memory = (uint8_t *)ram + skipped;
    memory_size = size > skipped ? (size - skipped) / 16 * 16 : 0;
    on_scratch_refused = refuse_scratch;
    for (;;) {
        if (!receive(request, sizeof request) || crc32(0, request, 12) != request[3]) continue;
        if (!(request[0] & REQUEST)) continue;
        uint32_t verb = (request[0] & 255) ^ REQUEST, a = request[1], b = request[2];
        int is_in_memory = a <= memory_size && b <= memory_size - a;
        serial = request[0] >> 8;
        if (verb == HELLO) {
            is_greeted = 1;
            last_run = 0;
            greet();
        } else if (!is_greeted) {
            reply(RESTARTED, "", 0, "");
        } else if (verb == WRITE && is_in_memory) {
            int is_whole = receive(memory + a, b) && receive(&crc, sizeof crc) && crc32(0, memory + a, b) == crc;
            reply(is_whole ? WRITE : DAMAGED, "", 0, "");
        } else if (verb == READ && is_in_memory) {
            reply(READ, memory + a, b, "");
        } else if (verb == RUN) {
            guard_bytes = b;
            if (request[0] != last_run) run_case(a); /* otherwise only its result was lost */
            last_run = request[0];
            reply(RUN, &result, sizeof result, reason);
        }
    }
}
