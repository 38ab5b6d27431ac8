// A driver as UMA's users write one: C in a .cc file, with plain pointers, that pads by itself.
#include <stdlib.h>

#ifdef __cplusplus
extern "C"
#endif
    int same_conv2d(float* image, float* filters, float* result, int co, int w, int h, int ci, int kh, int kw) {
  int rows = h + kh - 1, columns = w + kw - 1;
  float* padded = (float*)malloc(ci * rows * columns * sizeof(float));
  if (padded == NULL) return -1;
  for (int c = 0; c < ci; ++c)
    for (int y = -(kh / 2); y < h + kh / 2; ++y)
      for (int x = -(kw / 2); x < w + kw / 2; ++x) {
        int inside = y >= 0 && y < h && x >= 0 && x < w;
        padded[(c * rows + y + kh / 2) * columns + x + kw / 2] = inside ? image[(c * h + y) * w + x] : 0;
      }
  for (int f = 0; f < co; ++f)
    for (int y = 0; y < h; ++y)
      for (int x = 0; x < w; ++x) {
        float sum = 0;
        for (int c = 0; c < ci; ++c)
          for (int i = 0; i < kh; ++i)
            for (int j = 0; j < kw; ++j)
              sum += padded[(c * rows + y + i) * columns + x + j] * filters[((f * ci + c) * kh + i) * kw + j];
        result[(f * h + y) * w + x] = sum;
      }
  free(padded);
  return 0;
}
