// Calls a function that does next to nothing, as often as the argument says.
#include <stdio.h>
#include <stdlib.h>

static volatile long sink;

// uftrace patches only functions that begin with instructions it can move.
__attribute__((noinline)) void tiny(long value) { sink = (value * 3 + 1) ^ (value >> 2); }

int main(int argc, char **argv) {
    long calls = argc > 1 ? atol(argv[1]) : 0;
    for (long i = 0; i < calls; i++)
        tiny(i);
    printf("%ld\n", sink);
}
