// kernels marked|plain LENGTH ORDER CALLS: a triad over LENGTH numbers, and a stencil and a product
// of ORDER by ORDER, each CALLS times.
#include "marks.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifndef REAL
#define REAL double
#endif
#ifdef _OPENMP
#define PARALLEL _Pragma("omp parallel for")
#else
#define PARALLEL
#endif
#define TILE 48

// 2 FLOPs for each number.
KERNEL void triad(REAL *restrict a, const REAL *b, const REAL *c, REAL scale, long length) {
    PARALLEL
    for (long i = 0; i < length; i++)
        a[i] = b[i] + scale * c[i];
}

// 5 FLOPs for each inner point.
KERNEL void stencil(REAL *restrict to, const REAL *from, REAL weight, long n) {
    PARALLEL
    for (long i = 1; i < n - 1; i++)
        for (long at = i * n + 1; at < (i + 1) * n - 1; at++)
            to[at] =
                weight * (from[at] + from[at - 1] + from[at + 1] + from[at - n] + from[at + n]);
}

static inline __attribute__((always_inline)) long end(long start, long n) {
    return start + TILE < n ? start + TILE : n;
}

// 2 n³ FLOPs, tile by tile.
KERNEL void product(REAL *restrict c, const REAL *a, const REAL *b, long n) {
    PARALLEL
    for (long ii = 0; ii < n; ii += TILE)
        for (long kk = 0; kk < n; kk += TILE)
            for (long jj = 0; jj < n; jj += TILE)
                for (long i = ii; i < end(ii, n); i++)
                    for (long k = kk; k < end(kk, n); k++)
                        for (long j = jj, last = end(jj, n); j < last; j++)
                            c[i * n + j] += a[i * n + k] * b[k * n + j];
}

int main(int count, char **words) {
    if (count != 5)
        return 2;
    long length = atol(words[2]), n = atol(words[3]), size = length > n * n ? length : n * n;
    REAL *a = malloc(3 * size * sizeof(REAL)), *b = a + size, *c = b + size;
    for (long i = 0; i < 3 * size; i++)
        a[i] = i & 7;
    for (int call = atoi(words[4]); call > 0; call--) {
        if (strcmp(words[1], "marked") == 0) {
            RANGE("triad", triad(a, b, c, count, length));
            RANGE("stencil", stencil(a, b, count, n));
            RANGE("product", product(a, b, c, n));
        } else {
            triad(a, b, c, count, length);
            stencil(a, b, count, n);
            product(a, b, c, n);
        }
    }
    printf("%g\n", (double)a[size / 2]);
}
