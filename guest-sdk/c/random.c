// libc's generators start from a fixed seed, so every call would draw the same numbers. These seed
// themselves on first use, which costs a skill that draws none nothing. A skill may define its own.
// The SDK's stdlib.h gives them names that libc does not have.
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

#define REPLACEABLE __attribute__((weak))

static uint64_t state;
static bool seeded;

static void seed(uint64_t value) {
    state = value;
    seeded = true;
}

// The top 31 bits of SplitMix64.
static int draw(void) {
    if (!seeded && getentropy(&state, sizeof state) != 0) abort();
    seeded = true;
    uint64_t mixed = state += 0x9E3779B97F4A7C15;
    mixed = (mixed ^ mixed >> 30) * 0xBF58476D1CE4E5B9;
    mixed = (mixed ^ mixed >> 27) * 0x94D049BB133111EB;
    return (int)(mixed >> 33);
}

REPLACEABLE int rand(void) { return draw(); }
REPLACEABLE long random(void) { return draw(); }
REPLACEABLE void srand(unsigned value) { seed(value); }
REPLACEABLE void srandom(unsigned value) { seed(value); }
