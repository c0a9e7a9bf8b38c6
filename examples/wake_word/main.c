/* Runs a streaming wake-word model on one stream of audio features, and prints each score. */
#include "board.h"
#include "wake_word.h"

/* The word counts as heard while the mean of the last few scores is above the threshold. */
#define WINDOW 5
#define THRESHOLD 247 /* Of 255. */

static _Alignas(WAKE_WORD_ARENA_ALIGNMENT) char arena[WAKE_WORD_ARENA_BYTES];
static _Alignas(WAKE_WORD_STATE_ALIGNMENT) char state[WAKE_WORD_STATE_BYTES];
static int8_t features[WAKE_WORD_INPUT0_ELEMENTS];
static uint8_t scores[WINDOW];

int main(void) {
  wake_word_reset(state);
  for (unsigned step = 0; read_features(features, sizeof features); step++) {
    uint8_t *score = &scores[step % WINDOW];
    if (wake_word(features, score, state, arena) != 0) return 1;
    unsigned total = 0;
    for (unsigned i = 0; i < WINDOW; i++) total += scores[i];
    print_number(*score);
    print(total > WINDOW * THRESHOLD ? " heard\n" : "\n");
  }
  return 0;
}
