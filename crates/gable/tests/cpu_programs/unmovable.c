// A hot function that reads its own address, and so gets no probes.
static volatile double value;

__attribute__((noinline)) void unmovable(void) {
    __asm__ volatile("sub $128, %%rsp; call 1f; 1: add $136, %%rsp" ::: "cc");
    for (int round = 0; round < 1000000; round++)
        value = value / 2 + 1;
}

int main(void) {
    for (int call = 0; call < 40; call++)
        unmovable();
}
