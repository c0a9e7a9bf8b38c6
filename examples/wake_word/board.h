/* What the program needs of its board. */
#include <stdbool.h>
#include <stddef.h>

/* Waits for the next slices of the spectrogram. False means that the stream has ended. */
bool read_features(void *features, size_t bytes);
void print(const char *text);
void print_number(unsigned number);
