/* Classifies pictures with ResNet-18, and needs no Python. run.py exports the library and builds this.

   Usage: classify PICTURE.ppm... */
#include <stdio.h>
#include <stdlib.h>

#include "resnet.h"

enum { SIDE = 224, LARGEST_SIDE = 20000, SHOWN = 5 };

/* ImageNet's statistics, which the model was trained with. */
static const float MEAN[] = {0.485f, 0.456f, 0.406f}, DEVIATION[] = {0.229f, 0.224f, 0.225f};

typedef struct {
  int width, height;
  unsigned char *pixels; /* Red, green and blue. It is NULL if the file could not be read. */
} Picture;

/* Skips white space and comments, and returns the number after them, or 0. */
static int read_number(FILE *file) {
  int number;
  for (char mark[2]; fscanf(file, " %1[#]", mark) == 1;)
    if (fscanf(file, "%*[^\n]") == EOF) return 0;
  return fscanf(file, "%5d", &number) == 1 && number > 0 && number <= LARGEST_SIDE ? number : 0;
}

static Picture read_ppm(FILE *file) {
  Picture picture = {0};
  if (fgetc(file) != 'P' || fgetc(file) != '6') return picture;
  picture.width = read_number(file);
  picture.height = read_number(file);
  const size_t size = (size_t)3 * picture.width * picture.height;
  if (!size || read_number(file) != 255 || fgetc(file) == EOF) return picture;
  picture.pixels = malloc(size);
  if (picture.pixels && fread(picture.pixels, 1, size, file) != size) {
    free(picture.pixels);
    picture.pixels = NULL;
  }
  return picture;
}

/* Returns the mean of the pixels that fall on one place, as the central square is scaled to the model's size. */
static float sample(Picture picture, int colour, int y, int x) {
  const int side = picture.width < picture.height ? picture.width : picture.height;
  const int top = (picture.height - side) / 2 + y * side / SIDE, left = (picture.width - side) / 2 + x * side / SIDE;
  const int span = side < SIDE ? 1 : side / SIDE;
  float sum = 0;
  for (int row = top; row < top + span; ++row)
    for (int column = left; column < left + span; ++column)
      sum += picture.pixels[3 * (row * picture.width + column) + colour];
  return sum / (span * span);
}

static int read_input(const char *path, float *input) {
  FILE *file = fopen(path, "rb");
  const Picture picture = file ? read_ppm(file) : (Picture){0};
  if (file) fclose(file);
  if (!picture.pixels) return 0;
  for (int colour = 0; colour < 3; ++colour)
    for (int y = 0; y < SIDE; ++y)
      for (int x = 0; x < SIDE; ++x)
        *input++ = (sample(picture, colour, y, x) / 255 - MEAN[colour]) / DEVIATION[colour];
  free(picture.pixels);
  return 1;
}

static void print_likeliest(const char *path, float *logits, int64_t classes) {
  printf("%s: ImageNet classes", path);
  for (int shown = 0; shown < SHOWN && shown < classes; ++shown) {
    int best = 0;
    for (int other = 1; other < classes; ++other)
      if (logits[other] > logits[best]) best = other;
    printf(" %d", best);
    logits[best] = -1e30f;
  }
  printf("\n");
}

static int classify(char **paths, int count, float *batch) {
  for (int i = 0; i < count; ++i) {
    if (!read_input(paths[i], batch + (size_t)i * 3 * SIDE * SIDE)) {
      fprintf(stderr, "cannot read %s as a binary PPM file with 8 bits for each colour\n", paths[i]);
      return EXIT_FAILURE;
    }
  }
  const resnet_tensor images = {batch, {count, 3, SIDE, SIDE}};
  resnet_tensor logits;
  if (resnet_run(&images, &logits)) {
    fprintf(stderr, "%s\n", resnet_error());
    return EXIT_FAILURE;
  }
  const int64_t classes = logits.shape[1];
  for (int i = 0; i < count; ++i) print_likeliest(paths[i], (float *)logits.data + i * classes, classes);
  resnet_free(logits.data);
  return EXIT_SUCCESS;
}

int main(int argc, char **argv) {
  float *batch = argc > 1 ? calloc(argc - 1, sizeof(float[3][SIDE][SIDE])) : NULL;
  if (!batch) {
    fprintf(stderr, "usage: %s PICTURE.ppm...\n", argv[0]);
    return EXIT_FAILURE;
  }
  const int status = classify(argv + 1, argc - 1, batch);
  free(batch);
  return status;
}
