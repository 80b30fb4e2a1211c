/* Prints the nanoseconds that one ROCTx range takes, over a million of them. */
#include <rocprofiler-sdk-roctx/roctx.h>
#include <stdio.h>
#include <time.h>

static double now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e9 + now.tv_nsec;
}

int main(void) {
    enum { kRanges = 1000000 };
    const char *names[] = {"assemble", "exchange halos", "solve", "update the velocity field"};
    const double start = now_ns();
    for (int i = 0; i < kRanges; ++i) {
        roctxRangePush(names[i % 4]);
        roctxRangePop();
    }
    const double middle = now_ns();
    /* The peer: the two readings of the system clock that the simplest timer needs. */
    for (int i = 0; i < 2 * kRanges; ++i)
        now_ns();
    const double end = now_ns();
    printf("%f %f %f\n", (middle - start) / kRanges, (end - middle) / kRanges, end / 1e9);
}
