/* An int8 convolution that takes every number from an exported header. */
#include <stdio.h>
#include "conv.h"

static int64_t floor_shift(int64_t x, int bits) {
    int64_t unit = (int64_t)1 << bits;
    return x / unit - (x % unit < 0);
}

static int32_t rescale(int32_t sum, int32_t multiplier, int shift) {
    int64_t raised = sum * ((int64_t)1 << (shift > 0 ? shift : 0));
    int64_t high = floor_shift(raised * multiplier + (1 << 30), 31);
    if (shift >= 0) return (int32_t)high;
    return (int32_t)floor_shift(high + ((int64_t)1 << (-shift - 1)) - (high < 0), -shift);
}

int main(void) {
    const int32_t *in = conv_input_shape, *out = conv_output_shape;
    int agreeing = 0;
    for (int i = 0; i < CONV_OUTPUT_SIZE; i++) {
        int channel = i % out[3], column = i / out[3] % out[2], row = i / out[3] / out[2];
        const int8_t *weight = conv_weights + channel * (CONV_WEIGHTS_SIZE / out[3]);
        int32_t sum = conv_bias[channel];
        for (int r = 0; r < CONV_FILTER_HEIGHT; r++)
            for (int c = 0; c < CONV_FILTER_WIDTH; c++, weight += in[3]) {
                int y = row * CONV_STRIDE_H + r * CONV_DILATION_H_FACTOR - CONV_PAD_TOP;
                int x = column * CONV_STRIDE_W + c * CONV_DILATION_W_FACTOR - CONV_PAD_LEFT;
                if (y < 0 || y >= in[1] || x < 0 || x >= in[2]) continue;
                for (int k = 0; k < in[3]; k++)
                    sum += (conv_input[(y * in[2] + x) * in[3] + k] + CONV_INPUT_OFFSET) * weight[k];
            }
        int32_t code = rescale(sum, conv_multiplier[channel], conv_shift[channel]) + CONV_OUTPUT_OFFSET;
        if (code < CONV_ACTIVATION_MIN) code = CONV_ACTIVATION_MIN;
        if (code > CONV_ACTIVATION_MAX) code = CONV_ACTIVATION_MAX;
        agreeing += sum == conv_accumulators[i] && code == conv_output[i];
    }
    printf("%d of %d, %.4s\n", agreeing, CONV_OUTPUT_SIZE, (const char *)conv_model + 4);
    return 0;
}
