
/* The table's runner: it compares the outputs by itself, and prints a log for `oneop replay`. */

#ifndef ONEOP_SCRATCH_BYTES
#define ONEOP_SCRATCH_BYTES 32768 /* for all of one case's calls to oneop_scratch, with their guards */
#endif
#ifndef ONEOP_LOGGED_ROWS
#define ONEOP_LOGGED_ROWS 64 /* of one case's wrong output, apart from the last wrong row */
#endif

#define ROW_BYTES 16
#define LINE_BYTES 160

typedef enum { PASSED, DECLINED, FAILED } outcome;

static int (*print_line)(const char *format, ...);
static char line[LINE_BYTES];
static size_t line_size;
static uint32_t build;

ONEOP_ALIGNED static uint8_t scratch_memory[ONEOP_SCRATCH_BYTES + 1];

/* The log. A line is "<oneop WORDS #CHECKSUM>", so that it can be told from other output and from noise. */

static void put_text(const char *text) {
    while (*text) line[line_size++] = *text++;
}

static void put_hex(uint32_t value, int digits) {
    while (digits--) line[line_size++] = "0123456789abcdef"[(value >> (4 * digits)) & 15];
}

static void put_word(const char *word) {
    line[line_size++] = ' ';
    for (; *word && line_size < LINE_BYTES - 32; word++) {
        int is_plain = *word >= ' ' && *word <= '~' && *word != '<' && *word != '>';
        line[line_size++] = is_plain ? *word : '?';
    }
}

static void put_number(int32_t value) {
    char digits[12], *first = digits + sizeof digits;
    uint32_t rest = value < 0 ? 0u - (uint32_t)value : (uint32_t)value;
    *--first = 0;
    do *--first = (char)('0' + rest % 10);
    while (rest /= 10);
    if (value < 0) *--first = '-';
    put_word(first);
}

static void open_line(const char *verb, const oneop_entry *entry) {
    line_size = 0;
    put_text("<oneop");
    put_word(verb);
    if (entry) {
        put_word(entry->digest);
        put_number(entry->operands->run);
    }
}

static void send_line(void) {
    uint32_t crc = crc32(0, line, line_size);
    put_text(" #");
    put_hex(crc, 8);
    put_text(">");
    line[line_size] = 0;
    print_line("%s\n", line);
}

static outcome log_overrun(const oneop_entry *entry, const char *name, int32_t offset, uint32_t size) {
    open_line("overrun", entry);
    put_number(offset);
    put_number((int32_t)size);
    put_word(name);
    send_line();
    return FAILED;
}

/* The build's stamp. Two builds may share a second, so it covers the code too where the linker says where that
 * is, and elsewhere the distance from the kernel to the table. */

#if defined(__GNUC__) && defined(__ELF__)
extern const uint8_t __executable_start[] __attribute__((weak)), __etext[] __attribute__((weak));

__attribute__((no_sanitize_address)) static uint32_t add_code(uint32_t crc) {
    const volatile uint8_t *code = __executable_start;
    while (code && (uintptr_t)code < (uintptr_t)__etext) {
        uint8_t byte = *code++;
        crc = (crc ^ byte) * 16777619u;
    }
    return crc;
}
#else
#define add_code(crc) (crc)
#endif

static void put_build(void) {
    put_text(" @");
    put_hex(build, 8);
}

static void log_begin(const char *stamp) {
    uintptr_t distance = (uintptr_t)oneop_entries - (uintptr_t)oneop_kernel;
    build = add_code(crc32(0, &distance, sizeof distance));
    for (const char *each = stamp; *each; each++) build = crc32(build, each, 1);
    open_line("begin", NULL);
    put_build();
    put_word(stamp);
    send_line();
}

/* Comparing */

#if ONEOP_HAS_FLOATS
static double value_at(const uint8_t *data, oneop_format format) {
    double wide;
    float single;
    uint32_t bits = (uint32_t)data[1] << 8 | data[0], exponent = (bits >> 10) & 31, fraction = bits & 1023;
    switch (format) {
    case ONEOP_FLOAT64: memcpy(&wide, data, sizeof wide); return wide;
    case ONEOP_FLOAT32: memcpy(&bits, data, sizeof bits); break;
    case ONEOP_BFLOAT16: bits <<= 16; break;
    default:
        if (!exponent) return (bits >> 15 ? -1.0 : 1.0) * fraction / 16777216.0;
        bits = (bits >> 15) << 31 | (exponent == 31 ? 255 : exponent + 112) << 23 | fraction << 13;
    }
    memcpy(&single, &bits, sizeof single);
    return (double)single;
}

/* For each oneop_format: its largest finite value, and the step from there to infinity. */
static const double largest[] = {0, 65504.0, 3.3895313892515355e38, 3.4028234663852886e38, 1.7976931348623157e308};
static const double last_step[] = {0, 32.0, 1.329227995784916e36, 2.028240960365167e31, 1.99584030953472e292};

/* NaN and infinity are told by their bits, since -ffast-math assumes that there are none. */
static int is_near(double got, double golden, const oneop_buffer *buffer, uint32_t index) {
    const uint64_t infinity = (uint64_t)0x7ff << 53; /* with the sign shifted out */
    const double top = largest[buffer->format];
    const uint8_t *allowances = (const uint8_t *)buffer->allowed;
    double allowed = 0;
    uint64_t a, b;
    memcpy(&a, &got, sizeof a);
    memcpy(&b, &golden, sizeof b);
    if (a << 1 > infinity || b << 1 > infinity) return a << 1 > infinity && b << 1 > infinity;
    if (allowances && buffer->format == ONEOP_FLOAT64) allowed = value_at(allowances + 8 * index, ONEOP_FLOAT64);
    else if (allowances) allowed = value_at(allowances + 4 * index, ONEOP_FLOAT32);
    if (a << 1 == infinity) got = a >> 63 ? -top : top;
    if (b << 1 == infinity) golden = b >> 63 ? -top : top;
    if (a << 1 == infinity || b << 1 == infinity) allowed -= last_step[buffer->format];
    return got - golden <= allowed && golden - got <= allowed;
}
#endif

/* As an unsigned number, with the sign bit flipped, which keeps the order and the distances. */
static uint64_t code_at(const uint8_t *data, const oneop_buffer *buffer, uint32_t index) {
    uint64_t code = 0, sign = (uint64_t)1 << (buffer->bits - 1);
    if (buffer->bits < 8) code = (*data >> (index * buffer->bits % 8)) & (2 * sign - 1);
    else memcpy(&code, data, buffer->bits / 8);
    return buffer->format == ONEOP_SIGNED ? code ^ sign : code;
}

static int is_right(const oneop_buffer *buffer, uint32_t index) {
    uint32_t bits = buffer->bits, at = bits < 8 ? index / (8 / bits) : index * (bits / 8);
    const uint8_t *got = oneop_memory + buffer->offset + at, *golden = (const uint8_t *)buffer->golden + at;
    if (buffer->format >= ONEOP_SIGNED || bits < 8) {
        uint64_t a = code_at(got, buffer, index), b = code_at(golden, buffer, index);
        uint32_t steps = 0;
        if (buffer->allowed) memcpy(&steps, (const uint8_t *)buffer->allowed + 4 * index, sizeof steps);
        return (a > b ? a - b : b - a) <= steps;
    }
    if (!memcmp(got, golden, bits / 8)) return 1;
#if ONEOP_HAS_FLOATS
    if (buffer->format != ONEOP_EXACT)
        return is_near(value_at(got, buffer->format), value_at(golden, buffer->format), buffer, index);
#endif
    return 0;
}

static void log_row(uint32_t position, const oneop_buffer *buffer, uint32_t start) {
    open_line("row", NULL);
    put_number((int32_t)position);
    put_number((int32_t)start);
    put_text(" ");
    for (uint32_t i = start; i < start + ROW_BYTES && i < buffer->size; i++)
        put_hex(oneop_memory[buffer->offset + i], 2);
    send_line();
}

static outcome compare(const oneop_entry *entry) {
    int32_t wrong = 0, wrong_rows = 0;
    uint32_t last_output = 0, last_row = 0;
    for (uint32_t k = 0; k < entry->buffer_count && entry->buffers[k].golden; k++) {
        const oneop_buffer *buffer = &entry->buffers[k];
        uint32_t per_row = 8 * ROW_BYTES / buffer->bits;
        for (uint32_t first = 0; first < buffer->count; first += per_row) {
            int32_t before = wrong;
            for (uint32_t i = first; i < first + per_row && i < buffer->count; i++) wrong += !is_right(buffer, i);
            if (wrong == before) continue;
            last_output = k;
            last_row = first / per_row * ROW_BYTES;
            if (wrong_rows++ < ONEOP_LOGGED_ROWS) log_row(k, buffer, last_row);
        }
    }
    int is_cut = wrong_rows > ONEOP_LOGGED_ROWS;
    if (is_cut) log_row(last_output, &entry->buffers[last_output], last_row);
    open_line(wrong ? "differs" : "equal", entry);
    if (wrong) {
        put_number(wrong);
        put_number(wrong_rows);
        put_number(is_cut ? ONEOP_LOGGED_ROWS + 1 : wrong_rows);
    }
    send_line();
    return wrong ? FAILED : PASSED;
}

/* Running */

static void prepare(const oneop_buffer *buffer, uint32_t number) {
    uint8_t *data = oneop_memory + buffer->offset;
    const uint8_t *golden = (const uint8_t *)buffer->golden;
    set_guards(data, buffer->size, number);
    if (buffer->initial) memcpy(data, buffer->initial, buffer->size);
    /* An output starts with every bit wrong, so a value that is never written cannot pass. */
    for (uint32_t i = 0; golden && i < buffer->size; i++) data[i] = (uint8_t)~golden[i];
}

static outcome run_entry(const oneop_entry *entry) {
    const oneop_buffer *buffers = entry->buffers;
    open_line("start", entry);
    put_number((int32_t)entry->number);
    put_build();
    put_word(entry->operands->name);
    send_line();

    for (uint32_t k = 0; k < entry->buffer_count; k++) prepare(&buffers[k], k);
    int status = call_kernel(entry->operands, scratch_memory, ONEOP_SCRATCH_BYTES);

    int32_t offset;
    uint32_t size;
    for (uint32_t k = 0; k < entry->buffer_count; k++)
        if (is_overrun(oneop_memory + buffers[k].offset, buffers[k].size, k, &offset))
            return log_overrun(entry, buffers[k].name, offset, buffers[k].size);
    if (is_scratch_overrun(&offset, &size)) return log_overrun(entry, "scratch", offset, size);
    if (status == 0) return compare(entry);

    open_line(status == ONEOP_DECLINED ? "declined" : "error", entry);
    if (status == ONEOP_DECLINED) put_word(decline_reason ? decline_reason : "");
    else put_number(status);
    send_line();
    return status == ONEOP_DECLINED ? DECLINED : FAILED;
}

int oneop_run_stamped(int (*print)(const char *format, ...), uint32_t first, const char *stamp) {
    int32_t totals[3] = {0, 0, 0};
    print_line = print;
    log_begin(stamp);
    for (uint32_t i = 0; i < oneop_entry_count; i++) {
        if (oneop_entries[i].number < first) continue;
        oneop_current = oneop_entries[i].number;
        totals[run_entry(&oneop_entries[i])]++;
    }
    open_line("end", NULL);
    put_number(totals[PASSED]);
    put_word("passed");
    put_number(totals[FAILED]);
    put_word("failed");
    put_number(totals[DECLINED]);
    put_word("declined");
    send_line();
    return totals[FAILED] || !totals[PASSED];
}

int(oneop_run)(int (*print)(const char *format, ...), uint32_t first) { return oneop_run(print, first); }
