// The program of docs/guide.md: it multiplies two matrices a few times.

#include <stdio.h>

#define N 512
#define ROUNDS 5

static double a[N][N], b[N][N], c[N][N];

// c += a * b
__attribute__((noinline)) static void multiply(void) {
    for (int i = 0; i < N; i++)
        for (int j = 0; j < N; j++)
            for (int k = 0; k < N; k++)
                c[i][j] += a[i][k] * b[k][j];
}

int main(void) {
    for (int i = 0; i < N; i++)
        for (int j = 0; j < N; j++) {
            a[i][j] = (i + j) % 7;
            b[i][j] = (i * j) % 5;
        }
    for (int round = 0; round < ROUNDS; round++)
        multiply();
    double sum = 0;
    for (int i = 0; i < N; i++)
        for (int j = 0; j < N; j++)
            sum += c[i][j];
    printf("checksum %.0f\n", sum);
}
