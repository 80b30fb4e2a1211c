// Runs 6 tasks that each wait for 2 more, and 2 target regions.
static int total;

static void leaf(void) {
#pragma omp task
    __atomic_fetch_add(&total, 1, __ATOMIC_RELAXED);
}

int main(void) {
#ifdef TARGET
    for (int turn = 0; turn < 2; ++turn) {
#pragma omp target map(turn)
        __asm__ volatile("" : : "r"(turn));
    }
#endif
#pragma omp parallel num_threads(2)
#pragma omp single
    for (int turn = 0; turn < 6; ++turn) {
#pragma omp task
        {
            leaf();
            leaf();
#pragma omp taskwait
        }
    }
    return total != 12;
}
