/* The function that an offloaded net.c calls. A real driver would hand the arrays to the chip. */
#include "net.h"

int net_call_npu_conv(const int8_t *input, const int32_t *input_shape,
                      const int8_t *weights, const int32_t *weights_shape,
                      const int32_t *start, const int32_t *start_shape,
                      const int32_t *strides, const int32_t *padding, const int8_t *padding_code,
                      int32_t *sums, const int32_t *sums_shape) {
  const int32_t height = input_shape[1], width = input_shape[2], depth = input_shape[3];
  if (weights_shape[3] != depth || start_shape[0] != sums_shape[3]) return 1;

  for (int32_t n = 0; n < sums_shape[0]; n++)
    for (int32_t y = 0; y < sums_shape[1]; y++)
      for (int32_t x = 0; x < sums_shape[2]; x++) {
        const int8_t *weight = weights;
        for (int32_t o = 0; o < sums_shape[3]; o++) {
          int32_t sum = start[o];
          for (int32_t h = 0; h < weights_shape[1]; h++)
            for (int32_t w = 0; w < weights_shape[2]; w++) {
              const int32_t row = y * strides[0] + h - padding[0];
              const int32_t column = x * strides[1] + w - padding[2];
              const int is_inside = row >= 0 && row < height && column >= 0 && column < width;
              const int32_t pixel = ((n * height + row) * width + column) * depth;
              for (int32_t i = 0; i < depth; i++)
                sum += *weight++ * (is_inside ? input[pixel + i] : *padding_code);
            }
          *sums++ = sum;
        }
      }
  return 0;
}
