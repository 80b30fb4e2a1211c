// Programs that are hard to profile, one for each first argument.
#include "marks.h"
#include <immintrin.h>
#include <math.h>
#include <omp.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile double sink = 1;

// One FLOP for each step.
KERNEL void add(long steps) {
    double sum = 0, term = sink;
    for (long step = 0; step < steps; step++)
        sum += term;
    sink = sum > 0;
}

static pthread_barrier_t turn;

static void *pool_member(void *steps) {
    for (;;) {
        pthread_barrier_wait(&turn);
        add((long)steps);
        pthread_barrier_wait(&turn);
    }
    return 0;
}

static void *one_job(void *steps) {
    add((long)steps);
    return 0;
}

static void start_and_join(void) {
    pthread_t threads[3];
    for (int i = 0; i < 3; i++)
        pthread_create(&threads[i], 0, one_job, (void *)300000);
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], 0);
}

static void share_with_pool(void) {
    pthread_barrier_wait(&turn);
    add(200000);
    pthread_barrier_wait(&turn);
}

static void lopsided(void) {
#pragma omp parallel num_threads(2)
    add(omp_get_thread_num() == 0 ? 100000 : 900000);
}

static void tasks(void) {
#pragma omp parallel num_threads(2)
#pragma omp single nowait
    for (int i = 0; i < 10; i++) {
#pragma omp task
        add(50000);
    }
}

static void threads(void) {
    pthread_t member;
    pthread_barrier_init(&turn, 0, 2);
    pthread_create(&member, 0, pool_member, (void *)200000);
    for (int call = 0; call < 2; call++) {
        RANGE("pool", share_with_pool());
        share_with_pool();
        RANGE("fresh", start_and_join());
        RANGE("lopsided", lopsided());
        RANGE("tasks", tasks());
    }
}

static void inner_and_child(void) {
    add(1000);
    RANGE("inner", add(20000));
    if (fork() == 0) {
        RANGE("child", add(300000));
        _exit(0);
    }
    wait(0);
}

static void nested(void) {
    RANGE("outer", inner_and_child());
    RANGE("libm", for (int i = 1; i <= 1000; i++) sink = exp(sink > 0));
    roctxRangePushA("never closed");
    add(4000);
}

// Runs a loop that is in no file.
static void generated(void) {
    static const unsigned char spin[] = {0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3};
    void *code =
        mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, spin, sizeof spin);
    RANGE("generated", ((void (*)(long))code)(300000000));
}

// How often this has run before, by the size of a file.
static long earlier_runs(void) {
    FILE *log = fopen("runs", "a");
    long runs = ftell(log);
    fputc('.', log);
    fclose(log);
    return runs;
}

static void changing(void) {
    long runs = earlier_runs();
    RANGE("steady", add(1000));
    RANGE("more work", add(1000 * (1 + runs)));
    for (long call = 0; call <= runs; call++)
        RANGE("more calls", add(1000));
}

static jmp_buf back;

KERNEL void jump_out(long steps) {
    double product = 1, factor = sink;
    for (long step = 0; step < steps; step++)
        product *= factor;
    sink = product;
    longjmp(back, 1);
}

static void short_calls(void) {
    for (long call = 0; call < 3000000; call++)
        add(20);
    for (volatile int call = 0; call < 4; call++)
        if (!setjmp(back))
            jump_out(20000000);
}

KERNEL void read_lines(const volatile char *bytes, long size, int passes) {
    while (passes--)
        for (long at = 0; at < size; at += 32)
            (void)bytes[at];
}

KERNEL void write_lines(volatile char *bytes, long size) {
    for (long at = 0; at < size; at += 32)
        bytes[at] = 1;
}

KERNEL void copy_string(char *to, const char *from, long size) {
    __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
}

// `size` is past every cache, and 128 KiB is between L1 and L2.
static void traffic(long size) {
    char *bytes = mmap(0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(bytes, size, MADV_NOHUGEPAGE);
    RANGE("write", write_lines(bytes, size));
    RANGE("read", read_lines(bytes, size, 1));
    RANGE("copy", copy_string(bytes, bytes + size / 2, size / 2));
    RANGE("in L2", read_lines(bytes, 128 << 10, 100));
    RANGE("in L1", read_lines(bytes, 16 << 10, 100));
}

// Two FLOPs and 16 bytes for each number, with the remainder under a mask.
KERNEL __attribute__((target("avx512f"))) void masked(double *numbers, long length) {
    for (long at = 0; at < length; at += 8) {
        __mmask8 lanes = length - at >= 8 ? 0xff : (1 << (length - at)) - 1;
        __m512d some = _mm512_maskz_loadu_pd(lanes, numbers + at);
        _mm512_mask_storeu_pd(numbers + at, lanes, _mm512_maskz_fmadd_pd(lanes, some, some, some));
    }
}

// The same kernels inside two ranges, one of which has three times the work.
static void phases(int rounds, long steps) {
    for (int round = 0; round < rounds; round++) {
        RANGE("small", RANGE("kernel", add(steps)));
        RANGE("large", RANGE("kernel", add(3 * steps)));
    }
}

int main(int count, char **words) {
    const char *name = count > 1 ? words[1] : "";
    long steps = 0;
    if (strcmp(name, "threads") == 0)
        threads();
    else if (strcmp(name, "nested") == 0)
        nested();
    else if (strcmp(name, "generated") == 0)
        generated();
    else if (strcmp(name, "changing") == 0)
        changing();
    else if (strcmp(name, "short-calls") == 0)
        short_calls();
    else if (strcmp(name, "traffic") == 0)
        traffic(atol(words[2]));
    else if (strcmp(name, "phases") == 0)
        phases(atoi(words[2]), atol(words[3]));
    else if (strcmp(name, "masked") == 0)
        RANGE("masked", masked(calloc(1003, sizeof(double)), 1003));
    else if (strcmp(name, "many") == 0)
        for (int call = 0; call < 25000; call++)
            RANGE("many", add(100));
    else if (strcmp(name, "input") == 0 && scanf("%ld", &steps) == 1)
        RANGE("input", add(steps));
    else if (strcmp(name, "fails-again") == 0) {
        RANGE("once", add(1000));
        return earlier_runs() ? puts("not twice"), 7 : 0;
    } else
        return 3;
    return 0;
}
