// Two threads meet after each round. `longest` is the longest function, but the other thread's
// `first` and `second` together take longer, and so set the pace.
// Arguments: the rounds, and the work of those three in units of 100,000 steps.
#include <pthread.h>
#include <rocprofiler-systems/causal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static pthread_barrier_t meeting;
static long rounds, work[3];

#define WORKER(name, index)                                                                        \
    __attribute__((noinline)) static void name(void) {                                             \
        unsigned long value = index;                                                               \
        for (long step = 100000 * work[index]; step > 0; --step) {                                 \
            value *= value;                                                                        \
            __asm__ volatile("" : "+r"(value));                                                    \
        }                                                                                          \
    }

WORKER(longest, 0)
WORKER(first, 1)
WORKER(second, 2)

static void *beside(void *unused) {
    for (long round = 0; round < rounds; ++round) {
        longest();
        pthread_barrier_wait(&meeting);
    }
    return unused;
}

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + 1e-9 * now.tv_nsec;
}

int main(int count, char **words) {
    if (count != 5)
        return 2;
    rounds = atol(words[1]);
    for (int index = 0; index < 3; ++index)
        work[index] = atol(words[2 + index]);
    pthread_t thread;
    pthread_barrier_init(&meeting, NULL, 2);
    const double start = seconds();
    pthread_create(&thread, NULL, beside, NULL);
    for (long round = 0; round < rounds; ++round) {
        first();
        second();
        pthread_barrier_wait(&meeting);
        ROCPROFSYS_CAUSAL_PROGRESS_NAMED("round")
    }
    pthread_join(thread, NULL);
    printf("%f seconds\n", seconds() - start);
}
