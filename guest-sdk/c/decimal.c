// Exact conversions between doubles and decimal text. libc's emulate 128-bit floats, which would
// spend a call's whole CPU budget on a few megabytes of numbers, so they get only the extreme ones.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "skillcell_internal.h"

__extension__ typedef unsigned __int128 u128;

// 10^n is 5^n * 2^n, and 5^27 is the last power to fit 63 bits.
enum { MAX_EXPONENT = 27 };

static uint64_t power_of_five(int exponent) {
    uint64_t power = 1;
    for (uint64_t base = 5; exponent; exponent >>= 1, base *= base) {
        if (exponent & 1) power *= base;
    }
    return power;
}

bool sc_decimal_to_double(uint64_t digits, int exponent, double *real) {
    if (abs(exponent) > MAX_EXPONENT) return false;
    uint64_t power = power_of_five(abs(exponent));
    if (exponent >= 0 || digits == 0) {
        *real = ldexp((double)((u128)digits * power), exponent);
    } else if (digits >> 53 == 0 && power >> 53 == 0) {
        // Both are exact as doubles, so the division rounds once.
        *real = ldexp((double)digits / (double)power, exponent);
    } else {
        // The quotient has over 64 bits, so its last one can stand for the remainder in rounding.
        int shift = 64 + __builtin_clzll(digits);
        u128 scaled = (u128)digits << shift, quotient = scaled / power;
        *real = ldexp((double)(quotient | (quotient * power != scaled)), exponent - shift);
    }
    return true;
}

char *sc_put_integer(char *out, uint64_t number) {
    char reversed[20];
    int count = 0;
    do reversed[count++] = (char)('0' + number % 10);
    while (number /= 10);
    while (count) *out++ = reversed[--count];
    return out;
}

// Writes digits / 10^places, with a point even if it is whole so that it reads back as a double.
static char *put_fixed(char *out, uint64_t digits, int places) {
    for (; places > 1 && digits % 10 == 0; places--) digits /= 10;
    char text[20];
    int count = (int)(sc_put_integer(text, digits) - text);
    for (int i = count > places ? 0 : count - places - 1; i < count; i++) {
        if (i == count - places) *out++ = '.';
        *out++ = i < 0 ? '0' : text[i];
    }
    return out;
}

static char *put_with_libc(char *out, double real) {
    char text[SC_NUMBER_SIZE];
    int length = 0;
    for (int digits = 15; digits <= 17; digits++) {
        length = snprintf(text, sizeof text, "%.*g", digits, real);
        if (digits == 17 || strtod(text, NULL) == real) break;
    }
    if (!strpbrk(text, ".e")) length += snprintf(text + length, 3, ".0");
    memcpy(out, text, (size_t)length);
    return out + length;
}

char *sc_put_double(char *out, double real) {
    if (signbit(real)) *out++ = '-';
    real = fabs(real);
    if (real == 0) return put_fixed(out, 0, 1);
    if (real < 1e-9 || real >= 1e14) return put_with_libc(out, real);

    int binary_exponent;
    uint64_t mantissa = (uint64_t)ldexp(frexp(real, &binary_exponent), 53);
    // Start with at most 15 significant digits, and add more until they read back as this double.
    for (int places = 14 - (int)floor(binary_exponent * 0.30103);; places++) {
        if (places < 1) continue;
        int shift = 53 - binary_exponent - places;
        uint64_t digits = (uint64_t)((((u128)mantissa * power_of_five(places) >> (shift - 1)) + 1) >> 1);
        double read;
        if (!sc_decimal_to_double(digits, -places, &read)) return put_with_libc(out, real);
        if (read == real) return put_fixed(out, digits, places);
    }
}
