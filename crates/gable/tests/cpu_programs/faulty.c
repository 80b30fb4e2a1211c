// Cases that are easy to misjudge. The argument names one.
#include <dlfcn.h>
#include <immintrin.h>
#include <omp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { SIDE = 2048, ITEMS = SIDE * SIDE, PICKS = 1 << 20 };

static double *values;
static int places[PICKS];
static volatile double sink;

static void late(void) { usleep(1000); }

__attribute__((noinline)) static void turns(void) {
#pragma omp parallel num_threads(2)
    for (int turn = 0; turn < 10; turn++) {
        for (int i = 0; i < 10000000 * (turn % 2 == omp_get_thread_num()); i++)
            sink = sink * 0.5 + 1;
#pragma omp barrier
    }
}

static void touch(void) {
    for (int i = 0; i < ITEMS; i++)
        values[i] = 1;
}

__attribute__((noinline)) static void pick(void) {
#pragma omp parallel for num_threads(1)
    for (int i = 0; i < PICKS; i += 4) {
#ifdef GATHER
        __m256d four = _mm256_i32gather_pd(values, _mm_loadu_si128((__m128i *)&places[i]), 8);
        sink = four[0] + four[1] + four[2] + four[3];
#else
        const int *at = &places[i];
        sink = values[at[0]] + values[at[1]] + values[at[2]] + values[at[3]];
#endif
    }
}

static void smooth(void) {
    for (int i = 1; i < ITEMS; i++)
        values[i] = values[i - 1] * 0.5 + values[i];
}

static void columns(void) {
    for (int column = 0; column < SIDE; column += 4) {
        double sum = 0;
        for (int row = 0; row < SIDE; row++)
            sum += values[row * SIDE + column];
        sink = sum;
    }
}

int main(int count, char **words) {
    static const struct {
        const char *name;
        void (*body)(void);
        int calls;
    } cases[] = {
        {"late", late, 3}, {"touch", touch, 12}, {"smooth", smooth, 3}, {"columns", columns, 3}};
    if (count != 2)
        return 1;
    if (strcmp(words[1], "turns") == 0)
        return turns(), 0;
    values =
        mmap(0, ITEMS * sizeof *values, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(values, ITEMS * sizeof *values, MADV_NOHUGEPAGE);
    for (int i = 0; i < PICKS; i++)
        places[i] = rand() % ITEMS;
    if (strcmp(words[1], "pick") == 0)
        return pick(), 0;
    void *roctx = dlopen("libroctx64.so", RTLD_NOW);
    if (!roctx)
        return 1;
    int (*push)(const char *) = dlsym(roctx, "roctxRangePushA");
    int (*pop)(void) = dlsym(roctx, "roctxRangePop");
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        for (int call = 0; call < cases[i].calls && strcmp(words[1], cases[i].name) == 0; call++) {
            push(cases[i].name);
            cases[i].body();
            pop();
        }
    return 0;
}
