// Each way in which a compiler starts a team, a known number of times.
#include <omp.h>
#include <stdio.h>
#include <unistd.h>

#define SEPARATE __attribute__((noinline))

static int total;

static void add(int amount) {
#pragma omp atomic
    total += amount;
}

SEPARATE void plain(void) {
#pragma omp parallel num_threads(3)
    {
#pragma omp for
        for (int i = 0; i < 30; i++)
            add(1);
        add(omp_get_thread_num());
    }
}

SEPARATE void chunked(void) {
#pragma omp parallel for num_threads(3) schedule(dynamic, 2)
    for (int i = 0; i < 100; i += 3)
        add(i);
}

SEPARATE void scheduled(void) {
#pragma omp parallel for num_threads(3) schedule(runtime)
    for (int i = 0; i < 10; i++)
        add(i);
}

SEPARATE void sections(void) {
#pragma omp parallel sections num_threads(3)
    {
#pragma omp section
        add(1000);
#pragma omp section
        add(2000);
    }
}

#ifndef WITHOUT_TASK_REDUCTIONS
SEPARATE void reduced(void) {
    int sum = 0;
#pragma omp parallel num_threads(3) reduction(task, + : sum)
#pragma omp task in_reduction(+ : sum)
    sum += 10000;
    add(sum);
}
#endif

int run(void) {
    for (int i = 0; i < 4; i++)
        plain();
    // Workers are idle here, which must not count as part of a region.
    usleep(300000);
    chunked();
    scheduled();
    sections();
#ifndef WITHOUT_TASK_REDUCTIONS
    reduced();
#endif
    return total;
}

int main(void) { printf("total %d\n", run()); }
